// Fusion is substitution, in two directions.
//
// A Map is inlined into the loads of a user if recomputing it there costs less than storing it. And
// a Map that is the only user of a primitive, and reads each of its elements once, is absorbed into
// that primitive's epilogue; what stays behind is a view, which is then inlined in its turn.
#include <algorithm>

#include "compiler/ir/core/dequantization.h"
#include "compiler/ir/core/queries.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/core/stages.h"
#include "compiler/passes/helpers/demand.h"
#include "compiler/passes/helpers/scatters.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

// Bounds on one node, which keep shaders small and the pass linear.
constexpr unsigned kMostSubexpressions = 160;
/// Each is a call for each lane, and SPIR-V's inliner takes time quadratic in a block's calls.
constexpr unsigned kMostSlowOps = 24;
constexpr unsigned kMostIndexAtoms = 96;
constexpr unsigned kMostTensors = 8;

/// The arithmetic, in operations, that takes as long as storing an element and fetching it again.
constexpr double kElementCost = 8;
constexpr double kSmallMask = 512 * 512;

/// What an element costs beyond the one load that its user would make anyway.
double recomputeCost(const Expr& root) {
  constexpr double kLoadCost = 2;
  double cost = -kLoadCost;
  walk(root, [&](const Expr& expr) {
    if (expr->kind == ExprKind::Load) {
      cost += kLoadCost;
    } else if (isScalarOp(expr->kind) || expr->kind == ExprKind::Select) {
      cost += hasTrait(expr->kind, OpTrait::Slow) ? 8 : 1;
    }
  });
  return std::max(cost, 0.0);
}

/// How many times `user` evaluates a load of `source`.
double readsBy(const Node& user, const Node& source) {
  auto loadsIn = [&](const Expr& root) {
    return static_cast<double>(
        llvm::count_if(loadsOf(root), [&](const Expr& load) { return load->source == &source; }));
  };
  double reads = loadsIn(user.result) * pointsOf(user.shape);
  Shape space = user.primitive == Primitive::Scatter ? user.inner : user.iterationSpace();
  for (const Expr& operand : user.operands) {
    // Along the axes on which an operand does not depend, a tile shares each fetch about 8 ways.
    double distinct = 1;
    double repeats = 1;
    for (const auto& extent : llvm::enumerate(space)) {
      bool varies = user.primitive == Primitive::Scatter || dependsOn(operand, extent.index());
      (varies ? distinct : repeats) *= static_cast<double>(extent.value().max());
    }
    if (user.primitive == Primitive::Attention) {
      repeats /= pointsOf(user.shape.back());
      // A mask is read once for each score. A small one is cheap to store, and is left to that.
      const bool isLargeMask = &operand >= &user.operands[3] && pointsOf(source.shape) > kSmallMask;
      if (isLargeMask) repeats *= 8 / std::max(pointsOf(user.inner[1]), 1.0);
    }
    reads += loadsIn(operand) * distinct * std::max(repeats / 8, 1.0);
  }
  return reads;
}

/// A state is kept in bytes so that it never takes the room of floats, and its readers, such as
/// attention over a cache, often need only a part of it.
bool dequantizesState(const Node& map) {
  return recomputeCost(map.result) <= kElementCost && llvm::any_of(map.inputs(), [](Node* input) {
           const Node* start = chainStart(input);
           return start->primitive == Primitive::State && start->dtype == DType::I8;
         });
}

bool isSmallEnough(const Node& node) {
  unsigned size = 0;
  unsigned slowOps = 0;
  bool small = true;
  auto measure = [&](const Expr& expr) {
    ++size;
    slowOps += hasTrait(expr->kind, OpTrait::Slow);
    unsigned atoms = 0;
    for (const IntExpr& index : expr->indices) atoms += index.size();
    small &= atoms <= kMostIndexAtoms;
  };
  for (const Expr& operand : node.operands) walk(operand, measure);
  walk(node.result, measure);
  return small && size <= kMostSubexpressions && slowOps <= kMostSlowOps;
}

/// The result, each tensor that it reads, and one for all its constants.
unsigned bindingsOf(const Node& node) {
  std::vector<Node*> inputs = node.inputs();
  auto constants =
      llvm::count_if(inputs, [](Node* n) { return n->primitive == Primitive::Constant; });
  // A scatter's result is the first tensor that it reads.
  return (node.primitive == Primitive::Scatter ? 0 : 1) + inputs.size() - constants +
         std::min<unsigned>(constants, 1);
}

/// Such a map can update its state in place, unless a user that repeats it keeps the old value.
bool advancesCarriedState(const Node& map, const Function& function) {
  return llvm::any_of(function.stateUpdates, [&](const StateUpdate& update) {
    return update.value == &map && update.loop != kNoLoop &&
           llvm::any_of(map.inputs(), [&](const Node* input) {
             return input->primitive == Primitive::State && input->index == update.state;
           });
  });
}

/// Kernels look for quantised weights in the second factor, as a linear layer has them.
void putWeightsSecond(Node& node) {
  if (node.primitive == Primitive::Contract && matchAffineWeight(node.operands[0]) &&
      !matchAffineWeight(node.operands[1])) {
    std::swap(node.operands[0], node.operands[1]);
  }
}

class Fuser {
 public:
  Fuser(Function& function, const PassOptions& options)
      : function_(function),
        options_(options),
        uses_(function.nodes().size()),
        depth_(function.nodes().size()),
        loopOf_(findLoops(function)) {
    for (Node* node : function.nodes()) retainInputs(*node);
    for (Node** root : function.roots()) ++uses_[(*root)->id];
  }

  void run() {
    for (Node* node : function_.nodes()) {
      if (!node->isComputed() || uses_[node->id] == 0) continue;
      inlineInputs(*node);
      putWeightsSecond(*node);
      for (Node* input : node->inputs()) {
        depth_[node->id] = std::max(depth_[node->id], depth_[input->id] + 1);
      }
      if (options_.fuse && node->primitive == Primitive::Map && !isView(*node)) absorb(*node);
    }
    function_.sortNodes();
  }

 private:
  void retainInputs(const Node& node) {
    for (Node* input : node.inputs()) ++uses_[input->id];
  }

  /// Gives `node` the expressions of `changed`, and keeps the counts of uses true.
  void replace(Node& node, Node changed) {
    retainInputs(changed);
    std::vector<Node*> released = node.inputs();
    node = std::move(changed);
    while (!released.empty()) {
      Node* input = released.back();
      released.pop_back();
      if (--uses_[input->id] == 0) llvm::append_range(released, input->inputs());
    }
  }

  bool fits(const Node& fused, unsigned bindingsBefore) const {
    unsigned limit = std::min(options_.target.limits.storageBuffers, kMostTensors);
    return isSmallEnough(fused) && bindingsOf(fused) <= std::max(limit, bindingsBefore);
  }

  bool isWorthInlining(const Node& map, const Node& user) const {
    // What folding left unevaluated, such as a quantised weight, is meant never to be stored.
    if (readsOnlyConstants(map.result) && !map.inputs().empty()) return true;
    // Bytes are there for a kernel to fetch four at a time.
    if (!options_.fuse || (map.computesBytes() && !isView(map))) return false;
    if (dequantizesState(map)) return true;
    if (advancesCarriedState(map, function_)) return false;
    double elements = pointsOf(map.shape);
    double extraReads = readsBy(user, map) - (uses_[map.id] == 1 ? elements : 0);
    double saved =
        (options_.target.costs.dispatchOperations() + kElementCost * elements) / uses_[map.id];
    return extraReads * recomputeCost(map.result) <= saved;
  }

  void inlineInputs(Node& node) {
    for (Node* input : node.inputs()) {
      if (input->primitive != Primitive::Map || !isWorthInlining(*input, node)) continue;
      bool overwritten = node.primitive == Primitive::Scatter && node.operands[0]->source == input;
      if (overwritten && !isCopy(*input)) continue;
      const Indices inPlace = coordinatesOf(input->shape);
      Node fused = node;
      fused.updateExprs([&](const Expr& root) {
        return rewrite(root, [&](const Expr& expr) {
          if (expr->source != input) return Expr();
          // Not copying it keeps one value for both sides of a residual connection.
          if (expr->indices == inPlace) return input->result;
          return reindex(input->result, expr->indices, expr->operands);
        });
      });
      if (!fits(fused, bindingsOf(node))) continue;
      fused.origins = joinOrigins(*input, node);
      replace(node, std::move(fused));
    }
  }

  void absorb(Node& map) {
    std::vector<Expr> loads = loadsOf(map.result);
    // The deepest producer already waits for the others, so absorbing into it delays nothing.
    llvm::stable_sort(loads, [&](const Expr& a, const Expr& b) {
      return depth_[a->source->id] > depth_[b->source->id];
    });
    for (const Expr& load : loads) {
      auto sameSource = [&](const Expr& other) { return other->source == load->source; };
      if (llvm::count_if(loads, sameSource) == 1 && absorbInto(map, load)) return;
    }
  }

  bool absorbInto(Node& map, const Expr& load) {
    Node& producer = *load->source;
    if (producer.primitive <= Primitive::Map || producer.primitive == Primitive::Scatter ||
        uses_[producer.id] != 1) {
      return false;
    }
    // The producer would run on each trip of the map's loop, or on both sides of its branch.
    if (loopOf_[producer.id] != loopOf_[map.id] || readsOnOneSide(map, producer)) return false;
    std::optional<Indices> inverse = invertLoad(map, load);
    if (!inverse) return false;

    Node fused = producer;
    fused.dtype = map.dtype;
    fused.evidence.values = map.evidence.values;
    fused.evidence.hazard = map.evidence.hazard;
    fused.result = rewrite(reindex(map.result, *inverse), [&](const Expr& expr) {
      return expr->source == &producer ? producer.result : Expr();
    });
    if (!fits(fused, bindingsOf(producer))) return false;
    fused.origins = joinOrigins(producer, map);

    Indices indices = load->indices;
    replace(producer, std::move(fused));
    Node view = map;
    view.result = vkc::load(&producer, std::move(indices));
    view.origins.clear();
    replace(map, std::move(view));
    depth_[producer.id] = std::max(depth_[producer.id], depth_[map.id] - 1);
    return true;
  }

  Function& function_;
  const PassOptions& options_;
  /// For each node, the live nodes and the roots that refer to it.
  std::vector<unsigned> uses_;
  /// The longest chain of dispatches that ends in each node.
  std::vector<unsigned> depth_;
  std::vector<int> loopOf_;
};

}  // namespace

Error fuse(Module& module, const PassOptions& options) {
  // A second sweep finds the nodes whose several users the first has merged into one.
  for (int sweep = 0; sweep < 2; ++sweep) {
    for (Function& function : module.functions) Fuser(function, options).run();
    if (Error error = eliminateDeadCode(module, options)) return error;
  }
  return Error::success();
}

}  // namespace vkc
