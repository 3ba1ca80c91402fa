// Contractions of one tensor with different weights, such as attention's three projections, become
// one contraction with the weights side by side. The column chooses among their epilogues, and each
// of the old nodes is left as a view, which fusion then removes.
#include <map>

#include "compiler/ir/core/queries.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/core/stages.h"
#include "compiler/passes/helpers/demand.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// Every element is put through every epilogue, so they must be few and light.
constexpr size_t kMostSiblings = 4;
constexpr unsigned kLargestEpilogue = 12;
/// The families that a node is compared with, which keeps the pass linear.
constexpr size_t kMostTried = 4;

/// A contraction of anything with operands[1], constants that have one slice for each column.
struct Layer {
  Node* node = nullptr;
  unsigned columnAxis = 0;
  /// The loads of operands[1], and the axis of each that the column indexes.
  std::vector<std::pair<Expr, unsigned>> weights;

  const IntExpr& columns() const { return node->shape[columnAxis]; }
};

struct Family {
  Function* function = nullptr;
  std::vector<Layer> layers;
};

std::optional<Layer> asLayer(Node& node) {
  if (node.primitive != Primitive::Contract || !readsOnlyConstants(node.operands[1]) ||
      sizeOf(node.result) > kLargestEpilogue || elementCount(node.inner) == 0) {
    return std::nullopt;
  }
  const Indices coordinates = coordinatesOf(node.shape);
  auto isColumn = [&](const IntExpr& each) { return (node.operands[1]->axes & each.axes()) != 0; };
  if (llvm::count_if(coordinates, isColumn) != 1) return std::nullopt;
  const auto column = llvm::find_if(coordinates, isColumn);
  Layer layer{&node, static_cast<unsigned>(column - coordinates.begin())};
  if (dependsOn(node.operands[0], layer.columnAxis) || mod(layer.columns(), 4) != 0) {
    return std::nullopt;
  }
  // Nothing but the place of each slice may depend on the column.
  bool sliced = true;
  const Expr rest = rewrite(node.operands[1], [&](const Expr& expr) {
    if (expr->kind != ExprKind::Load) return Expr();
    Indices indices = expr->indices;
    const auto axis = static_cast<unsigned>(llvm::find(indices, *column) - indices.begin());
    sliced &= axis < indices.size() && expr->source->shape[axis] == layer.columns();
    if (!sliced) return Expr();
    layer.weights.emplace_back(expr, axis);
    indices[axis] = 0;
    return load(expr->source, indices, expr->operands);
  });
  return sliced && !layer.weights.empty() && !dependsOn(rest, layer.columnAxis)
             ? std::optional(layer)
             : std::nullopt;
}

template <typename T>
bool sameBut(unsigned axis, std::vector<T> a, const std::vector<T>& b) {
  if (a.size() == b.size()) a[axis] = b[axis];
  return a == b;
}

std::vector<Node*> variableInputs(const Node& node) {
  std::vector<Node*> inputs = node.inputs();
  llvm::erase_if(inputs, [](Node* input) { return input->primitive == Primitive::Constant; });
  return inputs;
}

/// `layer`'s weight operand, with `replacement(i)` for its load number i.
Expr withWeights(const Layer& layer, llvm::function_ref<Expr(size_t)> replacement) {
  return rewrite(layer.node->operands[1], [&](const Expr& expr) {
    for (const auto& weight : llvm::enumerate(layer.weights)) {
      if (weight.value().first.get() == expr.get()) return replacement(weight.index());
    }
    return Expr();
  });
}

bool areSiblings(const Layer& a, const Layer& b) {
  // With the same inputs and symbols, neither depends on the other.
  if (a.columnAxis != b.columnAxis || !sameBut(a.columnAxis, a.node->shape, b.node->shape) ||
      a.node->inner != b.node->inner || a.node->dtype != b.node->dtype ||
      a.node->evidence.hazard != b.node->evidence.hazard || a.weights.size() != b.weights.size() ||
      variableInputs(*a.node) != variableInputs(*b.node) ||
      symbolsOf(*a.node) != symbolsOf(*b.node) ||
      !sameExpr(a.node->operands[0], b.node->operands[0])) {
    return false;
  }
  for (auto [first, second] : llvm::zip(a.weights, b.weights)) {
    const auto& [x, axis] = first;
    const Expr& y = second.first;
    if (axis != second.second || !x->operands.empty() || !y->operands.empty() ||
        x->source->dtype != y->source->dtype ||
        x->source->evidence.hazard != y->source->evidence.hazard ||
        x->source->data.dtype() != y->source->data.dtype() ||
        !sameBut(axis, x->source->shape, y->source->shape) ||
        !sameBut(axis, x->indices, y->indices)) {
      return false;
    }
  }
  return sameExpr(a.node->operands[1],
                  withWeights(b, [&](size_t i) { return a.weights[i].first; }));
}

bool hasRoom(const Family& family, const Layer& next, const Target& target) {
  uint64_t weightBytes = 0;
  uint64_t resultBytes = 0;
  auto add = [&](const Layer& layer) {
    for (const auto& weight : layer.weights)
      weightBytes += weight.first->source->data.bytes().size();
    resultBytes += 4 * elementCount(layer.node->shape).max();
  };
  llvm::for_each(family.layers, add);
  add(next);
  const uint64_t binding = target.limits.storageBufferBytes;
  return family.layers.size() < kMostSiblings && resultBytes <= binding &&
         weightBytes <= std::min<uint64_t>(target.preferences.joinedWeightBytes, binding / 2);
}

void findFamilies(Function& function, const PassOptions& options, std::vector<Family>& families) {
  // These need memory of their own, so their views would be copies.
  std::vector<bool> standsAlone(function.nodes().size());
  for (Node** root : function.roots()) standsAlone[(*root)->id] = true;
  for (Node* node : function.nodes()) {
    if (node->primitive == Primitive::Scatter) standsAlone[node->operands[0]->source->id] = true;
  }
  const std::vector<IntExpr> demand = findDemand(function);
  llvm::DenseMap<const Node*, std::vector<size_t>> familiesReading;
  for (Node* node : function.nodes()) {
    const std::optional<Layer> layer = asLayer(*node);
    if (!layer || standsAlone[node->id] || comesFrom(*node, options.keepFp32)) continue;
    std::vector<size_t>& known = familiesReading[node->inputs().front()];
    const ArrayRef<size_t> tried = ArrayRef(known).take_back(kMostTried);
    const size_t* found = llvm::find_if(tried, [&](size_t i) {
      const Layer& first = families[i].layers.front();
      return demand[first.node->id] == demand[node->id] && areSiblings(first, *layer) &&
             hasRoom(families[i], *layer, options.target);
    });
    if (found != tried.end()) {
      families[*found].layers.push_back(*layer);
    } else {
      known.push_back(families.size());
      families.push_back({&function, {*layer}});
    }
  }
}

/// Weight number `i` of each layer, side by side.
Tensor joinWeights(const Family& family, size_t i) {
  const auto& [first, axis] = family.layers.front().weights[i];
  std::vector<int64_t> shape = first->source->data.shape().vec();
  shape[axis] = 0;
  for (const Layer& layer : family.layers) shape[axis] += layer.columns().max();
  Tensor joined(first->source->data.dtype(), shape);
  const int64_t outer = elementCount(ArrayRef(first->source->shape).take_front(axis)).max();
  uint8_t* to = joined.mutableBytes().data();
  for (int64_t o = 0; o < outer; ++o) {
    for (const Layer& layer : family.layers) {
      const ArrayRef<uint8_t> bytes = layer.weights[i].first->source->data.bytes();
      const size_t run = bytes.size() / outer;
      to = std::copy_n(bytes.data() + o * run, run, to);
    }
  }
  return joined;
}

void merge(const Family& family, ArrayRef<Tensor> joined) {
  const Layer& first = family.layers.front();
  const unsigned axis = first.columnAxis;
  Node merged = *first.node;
  merged.shape[axis] = joined.front().shape()[first.weights.front().second];
  const Indices point = coordinatesOf(merged.iterationSpace());
  merged.operands[1] = withWeights(first, [&](size_t i) {
    const auto& [weight, along] = first.weights[i];
    Node* constant = family.function->add(makeConstant(joined[i]));
    constant->dtype = weight->source->dtype;
    constant->evidence.hazard = weight->source->evidence.hazard;
    constant->origins = weight->source->origins;
    Indices indices = weight->indices;
    indices[along] = point[axis];
    return load(constant, indices);
  });
  Node* whole = family.function->add(std::move(merged));

  IntExpr start = 0;
  for (const Layer& layer : family.layers) {
    Indices inLayer = point;
    inLayer[axis] = point[axis] - start;
    whole->result =
        select(nonNegative(inLayer[axis]), reindex(layer.node->result, inLayer), whole->result);
    whole->origins = joinOrigins(*whole, *layer.node);
    whole->evidence = join(whole->evidence, layer.node->evidence);
    Indices inWhole = coordinatesOf(layer.node->shape);
    inWhole[axis] = inWhole[axis] + start;
    layer.node->becomeMap(load(whole, inWhole));
    layer.node->origins.clear();
    start = start + layer.columns();
  }
}

}  // namespace

Error mergeSiblings(Module& module, const PassOptions& options) {
  if (!options.fuse) return Error::success();
  std::vector<Family> families;
  llvm::DenseMap<const uint8_t*, size_t> readers;
  for (Function& function : module.functions) {
    findFamilies(function, options, families);
    for (const Node* node : function.nodes()) {
      for (const Node* input : node->inputs()) {
        if (input->data) ++readers[input->data.bytes().data()];
      }
    }
  }

  // Methods share a joined weight. One that is also read in some other way would be stored twice.
  using Weight = std::tuple<const uint8_t*, DType, std::vector<int64_t>, unsigned>;
  using Weights = std::vector<Weight>;
  llvm::MapVector<Weights, std::vector<const Family*>, std::map<Weights, unsigned>> alike;
  for (const Family& family : families) {
    if (family.layers.size() == 1) continue;
    Weights weights;
    for (const Layer& layer : family.layers) {
      for (const auto& [weight, axis] : layer.weights) {
        const Tensor& data = weight->source->data;
        weights.emplace_back(data.bytes().data(), data.dtype(), data.shape().vec(), axis);
      }
    }
    alike[weights].push_back(&family);
  }
  bool changed = false;
  for (const auto& entry : alike) {
    const std::vector<const Family*>& same = entry.second;
    auto isShared = [&](const Weight& each) { return readers[std::get<0>(each)] != same.size(); };
    if (llvm::any_of(entry.first, isShared)) continue;
    std::vector<Tensor> joined;
    for (size_t i = 0; i < same.front()->layers.front().weights.size(); ++i) {
      joined.push_back(joinWeights(*same.front(), i));
    }
    for (const Family* family : same) merge(*family, joined);
    changed = true;
  }
  if (!changed) return Error::success();
  for (Function& function : module.functions) function.sortNodes();
  return fuse(module, options);
}

}  // namespace vkc
