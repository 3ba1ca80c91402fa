// Phones have no 64-bit integers. An int64 tensor whose range provably fits in 32 bits becomes an
// int32 one. Any other is computed exactly, as a tensor of low words and one of high words; the
// second is dead code where only low bits are used. An output has one word, so the run checks that
// a wide one fits.
#include "compiler/ir/core/combiner.h"
#include "compiler/ir/core/evaluate_scalar.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/wide_expression.h"
#include "compiler/passes/helpers/wide_primitives.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// Bounds through larger weights are too loose to be worth reading them for.
constexpr int64_t kMostBoundedWeights = 1 << 16;

/// For each state that needs two words, the state that holds its high words.
using HighStates = llvm::DenseMap<unsigned, unsigned>;

bool needsTwoWords(const Tensor& data) {
  return data && data.dtype() == DType::I64 && !ValueRange::of(data).fitsInt32();
}

Tensor wordsOf(const Tensor& data, int firstBit) {
  if (!data) return {};
  Tensor words(DType::I32, data.shape().vec());
  for (int64_t i = 0, count = data.elementCount(); i < count; ++i) {
    words.setInteger(i, data.getInteger(i) >> firstBit);
  }
  return words;
}

ValueRanges rangesOf(const Function& function, const HighStates& highStates) {
  ValueRanges ranges;
  for (const Node* node : function.nodes()) {
    if (node->primitive == Primitive::State && highStates.count(node->index) != 0) {
      ranges.assume(*node, ValueRange::of(DType::I64));
    } else if (node->data && node->data.elementCount() > kMostBoundedWeights &&
               scalarTypeOf(node->dtype) == ScalarType::Float) {
      ranges.assume(*node, ValueRange::of(DType::F32));
    }
  }
  return ranges;
}

/// Splits each state that may come to hold a wide value, as a counter or a running total does.
HighStates splitStates(Module& module) {
  HighStates highStates;
  const auto split = [&](unsigned index) {
    State high = module.states[index];
    high.name += ".high";
    high.dtype = module.states[index].dtype = DType::I32;
    module.states[index].initial = wordsOf(high.initial, 0);
    high.initial = wordsOf(high.initial, 32);
    highStates[index] = module.states.size();
    module.states.push_back(std::move(high));
  };
  for (unsigned index = 0, count = module.states.size(); index < count; ++index) {
    if (needsTwoWords(module.states[index].initial)) split(index);
  }
  for (size_t known = 0; std::exchange(known, module.states.size()) != module.states.size();) {
    for (const Function& function : module.functions) {
      ValueRanges ranges = rangesOf(function, highStates);
      for (const StateUpdate& update : function.stateUpdates) {
        if (module.states[update.state].dtype == DType::I64 &&
            !ranges.of(*update.value).fitsInt32()) {
          split(update.state);
        }
      }
    }
  }
  return highStates;
}

class FunctionNarrower {
 public:
  FunctionNarrower(Function& function, const HighStates& highStates)
      : function_(function), highStates_(highStates), ranges_(rangesOf(function, highStates)) {}

  Error run() {
    // Ranges are found on demand, so no node changes until all have been looked at.
    const std::vector<Node*> originals = function_.nodes().vec();
    std::vector<Node> narrowed;
    narrowed.reserve(originals.size());
    for (Node* node : originals) {
      Node& low = narrowed.emplace_back(*node);
      if (!node->isComputed()) {
        splitGiven(*node, low);
      } else if (Error error = narrowComputed(*node, low)) {
        return error;
      }
    }
    for (auto [node, low] : llvm::zip(originals, narrowed)) *node = std::move(low);
    checkOutputs();
    updateHighStates();
    function_.sortNodes();
    return Error::success();
  }

 private:
  void splitGiven(const Node& node, Node& low) {
    const bool isWideState =
        node.primitive == Primitive::State && highStates_.count(node.index) != 0;
    if (!isWideState && !needsTwoWords(node.data)) return;
    low.dtype = DType::I32;
    Node high = low;
    low.data = wordsOf(node.data, 0);
    high.data = wordsOf(node.data, 32);
    if (isWideState) high.index = highStates_.lookup(node.index);
    highWords_[&node] = function_.add(std::move(high));
  }

  Error narrowComputed(const Node& node, Node& low) {
    ExpressionNarrower expressions(node, ranges_, highWords_);
    const bool isWide = node.dtype == DType::I64 && !ranges_.of(node).fitsInt32();
    if (node.dtype == DType::I64) low.dtype = DType::I32;

    Wide accumulator;
    if (node.primitive == Primitive::Scatter && isWide) {
      const std::optional<ScatterUpdate> update = matchScatterUpdate(node);
      if (!update) {
        return fail("scatter ", describe(node), ": an update of 64-bit integers must replace, ",
                    "add, multiply, or take a maximum or a minimum");
      }
      accumulator = scatterWide(node, *update, expressions);
    } else if (node.primitive != Primitive::Map) {
      accumulator = accumulate(node, low, isWide, expressions);
    }

    const Wide result = expressions.narrow(node.result, accumulator);
    if (accumulator.low) low.becomeMap(result.low);
    low.result = result.low;
    if (isWide && result.high)
      highWords_[&node] = WidePrimitives(function_, node).store(result.high);
    return Error::success();
  }

  /// Narrows the operands. Gives the accumulator, unless `low` can go on computing it itself.
  Wide accumulate(const Node& node, Node& low, bool isWide, ExpressionNarrower& expressions) {
    const Wide term = expressions.narrow(node.operands[0]);
    for (Expr& operand : low.operands) {
      operand =
          operand.get() == node.operands[0].get() ? term.low : expressions.narrow(operand).low;
    }
    if (node.primitive == Primitive::Scatter) return {};
    WidePrimitives primitives(function_, node);
    if (node.primitive == Primitive::Sort && term.high) {
      return {primitives.sort(term, node.descending)};
    }
    const bool combinesInts =
        term.low->type == ScalarType::Int && node.primitive != Primitive::Sort;
    if (combinesInts) {
      const bool grows = node.combiner == Combiner::Sum || node.combiner == Combiner::Product;
      if (grows ? !ranges_.of(accumulator(ScalarType::Int), node).fitsInt32()
                : static_cast<bool>(term.high)) {
        return primitives.combine(node.combiner, term, ranges_.of(node.operands[0], node));
      }
    }
    if (!isWide) return {};
    // Both words of the result read the accumulator.
    Node bare = low;
    bare.dtype = dtypeOf(node.accumulatorType());
    bare.result = accumulator(node.accumulatorType());
    return {loadInPlace(function_.add(std::move(bare)))};
  }

  Wide scatterWide(const Node& node, const ScatterUpdate& update, ExpressionNarrower& expressions) {
    const Expr& target = node.operands[0];
    WidePrimitives primitives(function_, node, expressions.narrow(target).low);
    const Wide start = expressions.narrow(loadInPlace(target->source));
    const Wide incoming = expressions.narrow(update.incoming);
    if (!update.combiner) {
      return {primitives.scatter(start.low, incoming.low),
              primitives.scatter(start.highWord(), incoming.highWord())};
    }
    const Wide combined =
        primitives.combine(*update.combiner, incoming, ranges_.of(update.incoming, node));
    return applyWide(operatorOf(*update.combiner), start, combined);
  }

  Wide wordsAt(Node* node) const {
    Node* high = highWords_.lookup(node);
    return {loadInPlace(node), high != nullptr ? loadInPlace(high) : Expr()};
  }

  void checkOutputs() {
    for (const Port& output : function_.outputs) {
      const Wide value = wordsAt(output.node);
      if (!value.high) continue;
      WidePrimitives(function_, *output.node)
          .check(apply(ExprKind::Not, {value.fits()}),
                 concat("an int64 result does not fit in the 32 bits that an output has; clamp '",
                        output.name, "' or convert it to a float in the model"));
    }
  }

  void updateHighStates() {
    for (const StateUpdate& update : std::vector(function_.stateUpdates)) {
      const auto high = highStates_.find(update.state);
      if (high == highStates_.end()) continue;
      Node* words =
          WidePrimitives(function_, *update.value).store(wordsAt(update.value).highWord());
      function_.stateUpdates.push_back({high->second, words, update.loop, update.beforeLoop});
    }
  }

  Function& function_;
  const HighStates& highStates_;
  ValueRanges ranges_;
  HighWords highWords_;
};

}  // namespace

Error narrowIntegers(Module& module, const PassOptions& options) {
  const HighStates highStates = splitStates(module);
  for (Function& function : module.functions) {
    if (Error error = FunctionNarrower(function, highStates).run()) return error;
  }
  return eliminateDeadCode(module, options);
}

}  // namespace vkc
