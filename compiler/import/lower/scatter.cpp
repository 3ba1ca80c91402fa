// Operators that write at positions which come from data.

#include "compiler/import/lower/indexing.h"
#include "compiler/import/lower/selection.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::lowering {
namespace {

/// The new value of an element, from its current one and the one that is scattered to it.
using Update = Expr (*)(const Term& current, const Term& incoming);

Expr overwrite(const Term& current, const Term& incoming) { return incoming.beside(current); }

/// `target` is a load of `x` over the inner coordinates of `space`.
Value scatterInto(Builder& b, const Value& x, const Space& space, const Expr& target,
                  const Expr& incoming, Update update, bool unique) {
  if (isEmpty(space.innerShape) || isEmpty(x.shape())) return x;
  const ScalarType type = update == overwrite ? x.type() : arithmeticType(x.dtype);
  const Expr value = update(convert(accumulator(x.type()), type), convert(incoming, type));
  Node node = makeNode(Primitive::Scatter, x.type(), x.shape(), space.innerShape,
                       {target, wrapTo(value, x.dtype)});
  node.unique = unique;
  return b.add(std::move(node), x.dtype);
}

/// The arguments that all of PyTorch's scatters share: the tensor, an axis, an index and a source.
class AxisScatter {
 public:
  AxisScatter(Builder& b, const Arguments& args, const Value& index)
      : b_(b),
        shape_(args.tensor(0).shape()),
        x_(b.withAnAxis(args.tensor(0))),
        axis_(args.axis(1, x_.rank())),
        index_(b, b.withAnAxis(index), x_.extent(axis_), IndexTensor::NonNegative),
        source_(args.isTensor(3) ? Item(b.withAnAxis(args.tensor(3))) : args.item(3)),
        space_(x_.shape(), index_.shape()) {
    for (unsigned axis = 0; axis < index_.shape().size() && !isEmpty(index_.shape()); ++axis) {
      const IntExpr extent = index_.shape()[axis];
      if (axis != axis_) b.require(x_.extent(axis) - extent, "the index is larger than the tensor");
      if (!source_.tensor) continue;
      b.require(source_.tensor.extent(axis) - extent, "the index is larger than the source");
    }
  }

  const Value& tensor() const { return x_; }
  Value withGivenShape(const Value& result) const { return b_.reshape(result, shape_); }

  Value write(const Value& into, const Expr& incoming, Update update) const {
    if (isEmpty(index_.shape())) return into;
    return scatterInto(b_, into, space_, gatherElement(into, axis_, index_, space_.inner), incoming,
                       update, index_.shape()[axis_].max() <= 1 || index_.isUnique());
  }

  Value writeSource(const Value& into, Update update) const {
    if (isEmpty(index_.shape())) return into;
    return write(into,
                 source_.tensor ? source_.tensor.at(space_.inner) : source_.number->as(x_.type()),
                 update);
  }

 private:
  Builder& b_;
  Shape shape_;
  Value x_;
  unsigned axis_;
  IndexTensor index_;
  Item source_;
  Space space_;
};

struct Combination {
  Update update;
  /// What leaves the other operand as it is.
  Expr identity;
};

Combination combinationNamed(llvm::StringRef name, DType dtype) {
  const ScalarType type = arithmeticType(dtype);
  if (name == "sum" || name == "add" || name == "mean") return {operator+, literal(type, 0)};
  if (name == "prod" || name == "multiply") return {operator*, literal(type, 1)};
  refuseUnless(name == "amax" || name == "amin", "there is no reduction '", name, "'");
  return name == "amax" ? Combination{maximum, lowest(dtype)}
                        : Combination{minimum, highest(dtype)};
}

Results scatterCombining(Builder& b, const Arguments& args, const Value& index,
                         llvm::StringRef name, bool includeSelf) {
  const AxisScatter scatter(b, args, index);
  const Value x = scatter.tensor();
  if (name.empty()) return {scatter.withGivenShape(scatter.writeSource(x, overwrite))};
  const Combination how = combinationNamed(name, x.dtype);
  Value result =
      scatter.writeSource(includeSelf ? x : scatter.write(x, how.identity, overwrite), how.update);
  if (name == "mean") {
    const Value counts = scatter.write(
        b.full(DType::I32, x.shape(), intLiteral(includeSelf ? 1 : 0)), intLiteral(1), operator+);
    const ScalarType type = arithmeticType(x.dtype);
    result = b.map(x.dtype, x.shape(), [&](const Indices& at) {
      return binary(type == ScalarType::Float ? ExprKind::Div : ExprKind::FloorDiv,
                    convert(result.at(at), type), convert(maximum(counts.at(at), 1), type));
    });
  }
  return {scatter.withGivenShape(result)};
}

Results indexReduce(Builder& b, const Arguments& args) {
  const Value positions = b.withAnAxis(args.tensor(2));
  const Shape shape = b.withAnAxis(args.tensor(3)).shape();
  const unsigned axis = args.axis(1, shape.size());
  b.requireShape(positions, {shape[axis]});
  const Value index =
      b.map(positions.dtype, shape, [&](const Indices& at) { return positions.at({at[axis]}); });
  return scatterCombining(b, args, index, args.text(4), args.flag(5));
}

Results maskedScatter(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Value mask = args.tensor(1);
  const Value source = args.tensor(2);
  const Shape shape = b.broadcast(x.shape(), mask.shape());
  if (isEmpty(shape)) return {b.full(x.dtype, shape, intLiteral(0))};
  const IntExpr available = elementCount(source.shape());
  const Value counts = countTrue(b, shape, mask);
  b.check(
      {},
      [&](const Indices&) { return counts.at({elementCount(shape) - 1}) > indexValue(available); },
      "the source has fewer elements than the mask selects");
  const Value spread = b.map(x.dtype, shape, [&](const Indices& at) {
    Lookups lookups;
    const IntExpr position = lookups.index(counts.at({flatten(at, shape)}) - 1, available);
    return source.at(unflatten(position, source.shape()), lookups.operands);
  });
  return {b.map(x.dtype, shape, [&](const Indices& at) {
    return where(mask.broadcastAt(at), spread.at(at), x.broadcastAt(at));
  })};
}

/// `x[:, mask] = values`, where the mask starts at `axis`.
Value putWhere(Builder& b, const Value& x, unsigned axis, const Value& mask, Value values,
               Update update) {
  const Shape around = removed(x.shape(), axis, mask.rank());
  b.requireShape(x, inserted(around, axis, mask.shape()));
  if (isEmpty(x.shape())) return x;
  const unsigned rank = around.size() + 1;
  refuseUnless(values.rank() <= rank, "the values have too many dimensions");
  values = b.reshape(values, joined(Shape(rank - values.rank(), 1), values.shape()));
  const IntExpr rows = values.extent(axis);
  b.requireBroadcastsTo(values.shape(), inserted(around, axis, rows));
  const Value counts = countTrue(b, mask.shape(), mask);
  if (rows != 1) {
    b.check(
        {},
        [&](const Indices&) {
          return notEqual(counts.at({counts.extent(0) - 1}), indexValue(rows));
        },
        "the number of values differs from the number of elements that the mask selects");
  }
  const auto maskedPart = [&](const Indices& at) -> Indices {
    return ArrayRef<IntExpr>(at).slice(axis, mask.rank());
  };
  const Value spread = b.map(x.dtype, x.shape(), [&](const Indices& at) {
    Lookups lookups;
    const IntExpr row = lookups.index(counts.at({flatten(maskedPart(at), mask.shape())}) - 1, rows);
    const Indices source = inserted(removed(at, axis, mask.rank()), axis, row);
    return values.at(broadcastIndices(source, values.shape()), lookups.operands);
  });
  const ScalarType type = arithmeticType(x.dtype);
  return b.map(x.dtype, x.shape(), [&](const Indices& at) {
    const Expr updated = update(convert(x.at(at), type), convert(spread.at(at), type));
    return where(mask.at(maskedPart(at)), wrapTo(updated, x.dtype), x.at(at));
  });
}

Value putAt(Builder& b, const Value& x, ArrayRef<Value> indices, Value values, Update update) {
  const AdvancedIndex selection(b, x, indices);
  // PyTorch drops the values' extra leading axes of size 1.
  if (values.rank() > selection.shape().size()) {
    values =
        b.reshape(values, removed(values.shape(), 0, values.rank() - selection.shape().size()));
  }
  b.requireBroadcastsTo(values.shape(), selection.shape());
  const Space space(x.shape(), selection.shape());
  return scatterInto(b, x, space, selection.elementAt(space.inner), values.broadcastAt(space.inner),
                     update, selection.isUnique());
}

Results indexPut(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const std::vector<Value> indices = args.optionalTensors(1);
  const Update update = args.flag(3) ? Update(operator+) : overwrite;
  const auto mask = llvm::find_if(indices, isMask);
  if (mask == indices.end() ||
      llvm::count_if(indices, [](const Value& each) { return each.node; }) > 1) {
    return {putAt(b, x, withoutMasks(b, x, indices), args.tensor(2), update)};
  }
  return {putWhere(b, x, mask - indices.begin(), *mask, args.tensor(2), update)};
}

/// Positions count the elements in row-major order.
Results put(Builder& b, const Arguments& args) {
  const auto flat = [&](unsigned i) {
    return b.reshape(args.tensor(i), {elementCount(args.tensor(i).shape())});
  };
  const Update update = args.flag(3) ? Update(operator+) : overwrite;
  return {b.reshape(putAt(b, flat(0), flat(1), flat(2), update), args.tensor(0).shape())};
}

Results countValues(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  refuseUnless(!args.has(1) || scalarTypeOf(args.resultType()) == ScalarType::Float,
               "this version of PyTorch traces a sum of weights as integers; use 2.13 or later, ",
               "or index_add");
  const Space all({}, x.shape());
  const Value largest = b.reduce(Combiner::Max, x.dtype, all, x.at(all.inner));
  const IntExpr least = args.has(2) ? args.size(2) : 0;
  const Expr length = maximum(maximum(largest.at({}), -1) + 1, indexValue(least));
  const Value zeros =
      b.full(args.resultType(), {b.sizeFrom(length, args.result().bounds)}, intLiteral(0));
  const Value positions = b.map(DType::I64, x.shape(), [&](const Indices& at) { return x.at(at); });
  const IndexTensor bins(b, positions, zeros.extent(0), IndexTensor::NonNegative);
  const Space space(zeros.shape(), x.shape());
  return {scatterInto(b, zeros, space, gatherElement(zeros, 0, bins, space.inner),
                      args.has(1) ? args.tensor(1).at(space.inner) : intLiteral(1), operator+,
                      /*unique=*/false)};
}

/// (x, axis, start, part): `x` with `part` written along the axis, as into a cache. The start is a
/// size, or a tensor with one for each position of axis 0, which is clamped so that the part fits.
Results writeAt(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const unsigned axis = args.axis(1, x.rank());
  const Value part = args.tensor(3);
  refuseUnless(part.rank() == x.rank(), "the new rows and the cache differ in rank");
  b.requireShape(part, replaced(x.shape(), axis, part.extent(axis)));
  const IntExpr room = x.extent(axis) - part.extent(axis);
  const Space space(x.shape(), part.shape());
  Lookups lookups;
  IntExpr start;
  if (args.isTensor(2)) {
    b.requireShape(args.tensor(2), {x.extent(0)});
    b.require(room, "the tokens must fit in the cache");
    start = lookups.index(args.tensor(2).at({space.inner[0]}), room + 1);
  } else {
    start = args.size(2);
    b.require(start, "the position must not be negative");
    b.require(room - start, "the tokens must fit in the cache");
  }
  const Expr target =
      x.at(replaced(space.inner, axis, start + space.inner[axis]), lookups.operands);
  return {scatterInto(b, x, space, target, part.at(space.inner), overwrite, true)};
}

}  // namespace

void addScatter(OperatorTable& table) {
  table.add({"vkc.write_at"}, writeAt,
            "What a write to a cache in a .pte or an ONNX file becomes.");
  table.add({"aten.scatter.src", "aten.scatter.value", "aten.scatter.reduce",
             "aten.scatter.value_reduce"},
            [](Builder& b, const Arguments& args) {
              return scatterCombining(b, args, args.tensor(2), args.text(4), true);
            });
  table.add({"aten.scatter_add"}, [](Builder& b, const Arguments& args) {
    return scatterCombining(b, args, args.tensor(2), "sum", true);
  });
  table.add({"aten.scatter_reduce.two"}, [](Builder& b, const Arguments& args) {
    return scatterCombining(b, args, args.tensor(2), args.text(4), !args.has(5) || args.flag(5));
  });
  table.add({"aten.index_reduce"}, indexReduce);
  table.add({"aten.put"}, put);
  table.add({"aten.masked_scatter"}, maskedScatter);
  table.add({"aten.index_put", "aten._unsafe_index_put"}, indexPut);
  table.add({"aten.bincount"}, countValues, "It needs a bound on its result from torch._check.");
}

}  // namespace vkc::lowering
