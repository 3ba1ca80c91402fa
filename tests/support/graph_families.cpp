#include "tests/support/graph_families.h"

#include "compiler/ir/core/random_tensor.h"
#include "compiler/support/error.h"

namespace vkc {

Module graphOf(Family family, unsigned nodes) {
  constexpr int64_t kSide = 64;
  const Shape shape = {6, kSide, kSide};
  const Indices at = coordinatesOf(shape);
  const IntExpr depth = IntExpr::coordinate(3, kSide);

  Module module;
  Function& function = module.functions.emplace_back();
  function.name = "forward";
  Node* x = function.add({.primitive = Primitive::Input, .shape = shape});
  function.inputs.push_back({"x", DType::F32, x});
  Node* weight = function.add(makeConstant(randomTensor(DType::F32, {kSide, kSide}, 1)));

  unsigned turn = 0;
  auto map = [&](const Expr& value) { return function.add(makeMap(shape, value)); };
  auto step = [&](Node* from) {
    switch (turn++ % 3) {
      case 0:
        return map(apply(ExprKind::Tanh, {load(from, at)}));
      case 1:
        return map(load(from, {at[0], at[2], at[1]}));
      default:
        return function.add(
            makeNode(Primitive::Contract, ScalarType::Float, shape, {kSide},
                     {load(from, {at[0], at[1], depth}), load(weight, {depth, at[2]})}));
    }
  };
  auto output = [&](Node* node) {
    function.outputs.push_back({concat("output", function.outputs.size()), DType::F32, node});
  };

  x = step(x);
  while (function.nodes().size() < nodes) {
    if (family == Family::FanOut) {
      output(step(x));
    } else if (family == Family::Chain) {
      x = step(x);
    } else {
      Node* left = step(x);
      Node* right = family == Family::StackedDiamonds ? step(x) : x;
      x = map(load(left, at) + load(right, at));
    }
  }
  output(x);
  return module;
}

}  // namespace vkc
