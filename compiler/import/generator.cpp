#include "compiler/import/generator.h"

#include "compiler/import/builder.h"
#include "compiler/ir/core/generator.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::lowering {
namespace {

Expr word(uint32_t bits) { return intLiteral(static_cast<int32_t>(bits)); }

RandomWords philox(RandomWords counter, const Expr& keyLow, const Expr& keyHigh) {
  const auto mixed = [](const Expr& x, const Expr& factor, const Expr& other, const Expr& key) {
    return binary(ExprKind::Xor, binary(ExprKind::MulHigh, x, factor),
                  binary(ExprKind::Xor, other, key));
  };
  const Expr first = word(0xd2511f53);
  const Expr second = word(0xcd9e8d57);
  for (uint32_t round = 0; round < 10; ++round) {
    counter = {mixed(counter[2], second, counter[1], keyLow + word(round * 0x9e3779b9)),
               counter[2] * second,
               mixed(counter[0], first, counter[3], keyHigh + word(round * 0xbb67ae85)),
               counter[0] * first};
  }
  return counter;
}

}  // namespace

RandomWords Draw::at(const Indices& indices, const Shape& shape) const {
  const auto stored = [&](GeneratorWord which) { return state.at({IntExpr(which)}); };
  return philox({indexValue(flatten(indices, shape)), word(number), stored(RunCount), trip},
                stored(SeedLow), stored(SeedHigh));
}

Draw Generator::next(Builder& b) {
  if (!state_) {
    const State state = makeGeneratorState();
    Node node{.primitive = Primitive::State, .dtype = state.dtype, .shape = state.shape};
    state_ = {b.function().add(std::move(node)), state.dtype};
  }
  Expr trip = word(0);
  for (const Expr& number : b.regions().trips()) trip = trip * word(0x9e3779b1) + number;
  return {state_, draws_++, trip};
}

void Generator::finish(Builder& b, Module& module) const {
  if (!state_) return;
  const unsigned index = llvm::find_if(module.states, isGenerator) - module.states.begin();
  if (index == module.states.size()) module.states.push_back(makeGeneratorState());
  state_.node->index = index;
  // As the state's last reader, a scatter needs no copy of it.
  Node count = makeNode(Primitive::Scatter, ScalarType::Int, state_.shape(), {1},
                        {state_.at({IntExpr(RunCount)}), accumulator(ScalarType::Int) + 1});
  count.unique = true;
  b.function().stateUpdates.push_back({index, b.add(std::move(count), DType::I32).node});
}

}  // namespace vkc::lowering
