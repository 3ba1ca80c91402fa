// Tensors made from attributes, shapes and numbers.

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

Value constant(const Operation& n) {
  if (n.has("value")) {
    const std::optional<TensorProto>& tensor = n.attribute("value").tensor;
    if (!tensor) refuse("its value should be a tensor");
    return constantValue(n.b, *tensor);
  }
  for (const StringRef name : {"value_int", "value_ints", "value_float", "value_floats"}) {
    if (!n.has(name)) continue;
    const AttributeProto& given = n.attribute(name);
    const bool isFloat = name.contains("float");
    const int64_t count = isFloat ? std::ssize(given.reals) : std::ssize(given.integers);
    Tensor data(isFloat ? DType::F32 : DType::I64, {count});
    for (int64_t i = 0; i < count; ++i) {
      if (isFloat)
        data.set(i, given.reals[i]);
      else
        data.setInteger(i, given.integers[i]);
    }
    return n.b.constant(name.back() == 's' ? data : reshaped(data, {}));
  }
  refuse("only a dense constant of numbers is supported");
}

Value constantOfShape(const Operation& n) {
  if (!n.has("value")) return n.b.full(n.sizes(0), 0, DType::F32);
  const std::optional<TensorProto>& value = n.attribute("value").tensor;
  if (!value) refuse("its value should be a tensor");
  const DType dtype = computableType(*value->type);
  return n.b.full(n.sizes(0), numberIn(value->data), dtype);
}

Value shape(const Operation& n) {
  const int64_t rank = n[0].rank();
  const auto position = [&](int64_t given) {
    return std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  const int64_t start = position(n.integer("start", 0));
  const int64_t end = std::max(position(n.integer("end", rank)), start);
  return n.b.vectorOf(ArrayRef(n[0].shape()).slice(start, end - start).vec());
}

Value range(const Operation& n) {
  const DType dtype = n[0].dtype();
  const DType working = n[0].isFloat() ? DType::F32 : dtype;
  const Value start = reshape(cast(n[0], working), {});
  const Value limit = reshape(cast(n[1], working), {});
  const Value step = reshape(cast(n[2], working), {});
  const std::optional<IntExpr> first = n.b.elementOf(start, 0);
  const std::optional<IntExpr> stride = n.b.elementOf(step, 0);
  if (first && stride && stride->isConstant() && *stride != 0 &&
      (!n[0].isFloat() || n.b.elementOf(limit, 0))) {
    // Reading the limit itself lets its other readers see the same size.
    const IntExpr count = max(
        ceilDiv((n.size(1) - *first) * (stride->offset() > 0 ? 1 : -1), max(*stride, -*stride)), 0);
    if (lowering::fitsInt(first->range()) && lowering::fitsInt(stride->range())) {
      return n.b.call("prims.iota", {count, *first, *stride}, dtype);
    }
  }
  const Value down = (start - limit).call("aten.div.Tensor_mode", {step, "floor"});
  const Value count =
      working == DType::F32 ? ((limit - start) / step).call("aten.ceil") : down * -1;
  return cast(n.b.arange(n.sizeOf(clamp(count, 0, std::nullopt)), working) * step + start, dtype);
}

Value eyeLike(const Operation& n) {
  refuseUnless(n[0].rank() == 2, "it needs a matrix");
  const Value above = n.b.arange(n[0].size(1)) - unsqueeze(n.b.arange(n[0].size(0)), 1);
  return cast(equal(above, n.integer("k", 0)), n.type("dtype", n[0].dtype()));
}

Value oneHot(const Operation& n) {
  const IntExpr depth = n.size(1);
  const Value given = unsqueeze(cast(n[0], DType::I64), n.integer("axis", -1));
  const Value indices = n.opset >= 11 ? where(given < 0, given + depth, given) : given;
  const Value classes = along(n.b.arange(depth), given.axis(n.integer("axis", -1)), given.rank());
  return where(equal(indices, classes), pick(n[2], 0, 1), pick(n[2], 0, 0));
}

}  // namespace

void addCreation(OperatorTable& table) {
  table.add("Constant", constant, "Dense numbers.");
  table.add("ConstantOfShape", constantOfShape);
  table.add("Shape", shape).storage = OperatorTable::Reads;
  table
      .add("Size",
           [](const Operation& n) { return n.b.full({}, elementCount(n[0].shape()), DType::I64); })
      .storage = OperatorTable::Reads;
  table.add("Range", range);
  table.add("EyeLike", eyeLike);
  table.add("OneHot", oneHot);
}

}  // namespace vkc::onnx
