// Arithmetic, comparison, logic, activations and casts.

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

Value folded(const Operation& n, StringRef op) {
  Value result;
  for (const Value& x : n.tensors()) result = result ? result.call(op, {x}) : x;
  return result;
}

Value power(const Operation& n) {
  const DType dtype = n[0].dtype();
  return cast(n[0].call("aten.pow.Tensor_Tensor", {n[1]},
                        !n[0].isFloat() && n[1].isFloat() ? DType::F32 : dtype),
              dtype);
}

Value clip(const Operation& n) {
  if (n.opset >= 11) return clamp(n[0], n.optional(1), n.optional(2));
  return clamp(n[0], n.real("min", -kInfinity), n.real("max", kInfinity));
}

Value isInfinite(const Operation& n) {
  Value found = n[0].call("aten.isinf", {}, DType::Bool);
  if (!n.flag("detect_negative", true)) found = both(found, n[0] > 0);
  return n.flag("detect_positive", true) ? found : both(found, n[0] < 0);
}

Value shrink(const Operation& n) {
  const Value x = cast(n[0], DType::F32);
  const double edge = n.real("lambd", 0.5);
  const double bias = n.real("bias", 0);
  return cast(where(x < -edge, x + bias, where(x > edge, x - bias, 0)), n[0].dtype());
}

Value swish(const Operation& n) { return n[0] * (n[0] * n.real("alpha", 1)).call("aten.sigmoid"); }
Value gelu(const Operation& n) {
  return n[0].call("aten.gelu", {n.choice("approximate", {"none", "tanh"})});
}

Values dropout(const Operation& n) {
  const bool isTraining = n.has(2) && n.integer(2) != 0;
  refuseUnless(!isTraining || (n.has(1) && n.real(1) == 0),
               "dropout is random in training mode; export the model for inference");
  return {n[0], n.b.full(n[0].shape(), 1, n.opset >= 10 ? DType::Bool : n[0].dtype())};
}

void addArithmetic(OperatorTable& table) {
  for (const auto& [name, op] : std::initializer_list<std::pair<StringRef, StringRef>>{
           {"Abs", "aten.abs"},        {"Acos", "aten.acos"},
           {"Acosh", "aten.acosh"},    {"Asin", "aten.asin"},
           {"Asinh", "aten.asinh"},    {"Atan", "aten.atan"},
           {"Atanh", "aten.atanh"},    {"Ceil", "aten.ceil"},
           {"Cos", "aten.cos"},        {"Cosh", "aten.cosh"},
           {"Erf", "aten.erf"},        {"Exp", "aten.exp"},
           {"Expm1", "aten.expm1"},    {"Floor", "aten.floor"},
           {"Log", "aten.log"},        {"Log1p", "aten.log1p"},
           {"Neg", "aten.neg"},        {"Reciprocal", "aten.reciprocal"},
           {"Round", "aten.round"},    {"Sin", "aten.sin"},
           {"Sinh", "aten.sinh"},      {"Sqrt", "aten.sqrt"},
           {"Tan", "aten.tan"},        {"Add", "aten.add.Tensor"},
           {"Sub", "aten.sub.Tensor"}, {"Mul", "aten.mul.Tensor"},
           {"Div", "aten.div.Tensor"}}) {
    table.rename(name, op);
  }
  table.add("Pow", power);
  table.add("Mod", [](const Operation& n) {
    return n[0].call(n.flag("fmod") ? "aten.fmod.Tensor" : "aten.remainder.Tensor", {n[1]});
  });
  table.add("Sign", [](const Operation& n) {
    return where(equal(n[0], n[0]), n[0].call("aten.sign"), n[0]);
  });
  table.add("Max", [](const Operation& n) { return folded(n, "aten.maximum"); });
  table.add("Min", [](const Operation& n) { return folded(n, "aten.minimum"); });
  table.add("Sum", [](const Operation& n) { return folded(n, "aten.add.Tensor"); });
  table.add("Mean",
            [](const Operation& n) { return folded(n, "aten.add.Tensor") / n.tensors().size(); });
  table.add("Clip", clip);
}

void addLogic(OperatorTable& table) {
  for (const auto& [name, op] :
       std::initializer_list<std::pair<StringRef, StringRef>>{{"Equal", "aten.eq.Tensor"},
                                                              {"Greater", "aten.gt.Tensor"},
                                                              {"GreaterOrEqual", "aten.ge.Tensor"},
                                                              {"Less", "aten.lt.Tensor"},
                                                              {"LessOrEqual", "aten.le.Tensor"},
                                                              {"IsNaN", "aten.isnan"},
                                                              {"And", "aten.logical_and"},
                                                              {"Or", "aten.logical_or"},
                                                              {"Xor", "aten.logical_xor"},
                                                              {"Not", "aten.logical_not"}}) {
    table.rename(name, op, DType::Bool);
  }
  table.add("IsInf", isInfinite);
  table.add("Where", [](const Operation& n) { return where(n[0], n[1], n[2]); });
  table.rename("BitwiseAnd", "aten.bitwise_and.Tensor");
  table.rename("BitwiseOr", "aten.bitwise_or.Tensor");
  table.rename("BitwiseXor", "aten.bitwise_xor.Tensor");
  table.rename("BitwiseNot", "aten.bitwise_not");
  table.add("BitShift", [](const Operation& n) {
    const bool isLeft = n.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
    return n[0].call(isLeft ? "aten.bitwise_left_shift.Tensor" : "aten.bitwise_right_shift.Tensor",
                     {n[1]});
  });
}

void addActivations(OperatorTable& table) {
  table.rename("Relu", "aten.relu");
  table.rename("PRelu", "aten._prelu_kernel");
  table.rename("Sigmoid", "aten.sigmoid");
  table.rename("Tanh", "aten.tanh");
  table.rename("Softplus", "aten.softplus");
  table.rename("HardSwish", "aten.hardswish");
  table.add("LeakyRelu", [](const Operation& n) {
    return n[0].call("aten.leaky_relu", {n.real("alpha", 0.01)});
  });
  table.add("ThresholdedRelu",
            [](const Operation& n) { return where(n[0] > n.real("alpha", 1), n[0], 0); });
  table.add("Elu", [](const Operation& n) { return n[0].call("aten.elu", {n.real("alpha", 1)}); });
  table.add("Celu", [](const Operation& n) {
    return n[0].call("aten.elu", {n.real("alpha", 1), 1, 1 / n.real("alpha", 1)});
  });
  table.add("Selu", [](const Operation& n) {
    return n[0].call("aten.elu", {n.real("alpha", 1.6732632), n.real("gamma", 1.050701)});
  });
  table.add("HardSigmoid", [](const Operation& n) {
    return clamp(n[0] * n.real("alpha", 0.2) + n.real("beta", 0.5), 0, 1);
  });
  table.add("Softsign", [](const Operation& n) { return n[0] / (n[0].call("aten.abs") + 1); });
  table.add("Mish",
            [](const Operation& n) { return n[0] * n[0].call("aten.softplus").call("aten.tanh"); });
  table.add("Shrink", shrink);
  table.add("Swish", swish);
  table.add("Gelu", gelu);
  table.add("SwiGLU", [](const Operation& n) { return swish(n) * n[1]; });
  table.add("GeGLU", [](const Operation& n) { return gelu(n) * n[1]; });
}

}  // namespace

void addElementwise(OperatorTable& table) {
  addArithmetic(table);
  addLogic(table);
  addActivations(table);
  table.add("Identity", [](const Operation& n) { return n.values(); }).storage =
      OperatorTable::Reads;
  table.add("Dropout", dropout, "Not in training mode.");
  table.add("Cast", [](const Operation& n) { return cast(n[0], n.type("to")); }).storage =
      OperatorTable::Reads;
  table.add("CastLike", [](const Operation& n) { return cast(n[0], computableType(n[1].type())); })
      .storage = OperatorTable::Reads;
  table.add(
      "BitCast", [](const Operation& n) { return n[0].call("aten.view.dtype", {}, n.type("to")); },
      "Not float64.");
}

}  // namespace vkc::onnx
