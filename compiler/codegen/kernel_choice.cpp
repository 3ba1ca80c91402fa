#include "compiler/codegen/kernel_choice.h"

#include "compiler/ir/core/combiner.h"
#include "compiler/ir/core/rewrite.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/ErrorHandling.h"

namespace vkc {
namespace {

/// Longer unrolling has exhausted the memory of PowerVR's shader compiler.
constexpr int64_t kLargestUnrolledWindow = 25;

/// Notes each n for which `index` holds `coordinate / n`.
void collectDivisors(const IntExpr& index, const IntExpr& coordinate, std::vector<int64_t>& found) {
  for (const IntExpr::Term& term : index.terms()) {
    for (const AtomRef& atom : term.factors) {
      if (atom->isLeaf()) continue;
      if (atom->kind == Atom::FloorDiv && atom->a == coordinate && atom->b.isConstant()) {
        found.push_back(atom->b.offset());
      }
      collectDivisors(atom->a, coordinate, found);
    }
  }
}

/// The n such that `roots` are the same for each aligned run of n along `axis`, as a grouped
/// convolution's input is for the channels of a group. It is 1 if there are no such runs.
int64_t groupSize(const Node& node, ArrayRef<Expr> roots, unsigned axis) {
  Indices point = coordinatesOf(node.iterationSpace());
  std::vector<int64_t> divisors;
  for (const Expr& root : roots) {
    walk(root, [&](const Expr& expr) {
      for (const IntExpr& index : expr->indices) collectDivisors(index, point[axis], divisors);
    });
  }
  if (divisors.empty()) return 1;
  int64_t size = *std::min_element(divisors.begin(), divisors.end());
  if (mod(node.shape[axis], size) != 0) return 1;
  const AxisGroup runs = groupOf(node, {}, axis, static_cast<unsigned>(size));
  auto holds = [&](const Expr& root) { return isSameInEveryLane(node, root, runs); };
  return llvm::all_of(roots, holds) ? size : 1;
}

/// The last inner axis (a convolution's channels), unless it is so short that another pads less.
unsigned depthVectorAxis(const Node& node, ArrayRef<unsigned> axes) {
  auto extent = [&](unsigned axis) { return node.inner[axis - node.rank()].max(); };
  auto waste = [&](unsigned axis) {
    return static_cast<double>((4 - extent(axis) % 4) % 4) / static_cast<double>(extent(axis));
  };
  unsigned best = axes.back();
  if (extent(best) >= 8) return best;
  for (unsigned axis : llvm::reverse(axes)) {
    if (waste(axis) < waste(best)) best = axis;
  }
  return best;
}

/// Whether `index` is `coordinate` plus something that is the same for the whole dispatch.
bool follows(const IntExpr& index, const IntExpr& coordinate) {
  IntExpr offset = index - coordinate;
  return offset.axes() == 0 && !offset.hasLookups();
}

}  // namespace

Kernel chooseKernel(const Node& node, unsigned packedAxis) {
  switch (node.primitive) {
    case Primitive::Map:
      return Kernel::Map;
    case Primitive::Contract:
      if (auto plan = planMatmul(node, packedAxis);
          plan && plan->rows.count().max() > kMostVectorRows) {
        return Kernel::Matmul;
      }
      [[fallthrough]];
    case Primitive::Reduce: {
      bool small = isStatic(node.inner) && elementCount(node.inner).max() <= kLargestUnrolledWindow;
      return small && !findsPosition(node.combiner) ? Kernel::Map : Kernel::Reduce;
    }
    case Primitive::Dots:
      return Kernel::Reduce;
    case Primitive::Normalize:
      return Kernel::Normalize;
    case Primitive::Attention:
      return Kernel::Attention;
    case Primitive::Scan:
      return Kernel::Scan;
    case Primitive::Scatter:
      return Kernel::Scatter;
    default:
      llvm_unreachable("the node has no kernel");
  }
}

std::optional<MatmulPlan> planMatmul(const Node& node, unsigned packedAxis) {
  std::vector<unsigned> inner = innerAxes(node);
  if (node.shape.empty() || inner.empty() || elementCount(node.inner) == 0) return std::nullopt;
  MatmulPlan plan;
  Axis vectors{packedAxis, node.shape[packedAxis]};
  if (dependsOn(node.operands[0], packedAxis) && dependsOn(node.operands[1], packedAxis)) {
    int64_t size = groupSize(node, node.operands[0], packedAxis);
    if (size % 4 != 0) return std::nullopt;
    plan.batches.axes.push_back({packedAxis, floorDiv(vectors.extent, size), size});
    vectors.extent = size;
  } else if (dependsOn(node.operands[0], packedAxis)) {
    std::swap(plan.left, plan.right);
  }
  for (unsigned axis = 0; axis < node.rank(); ++axis) {
    if (axis == packedAxis) continue;
    bool inLeft = dependsOn(node.operands[plan.left], axis);
    bool inRight = dependsOn(node.operands[plan.right], axis);
    AxisGroup& group = !inRight ? plan.rows : (inLeft ? plan.batches : plan.columns);
    group.axes.push_back({axis, node.shape[axis]});
  }
  plan.columns.axes.push_back(vectors);
  plan.columns.width = 4;
  plan.depth = groupOf(node, inner, depthVectorAxis(node, inner));
  return plan;
}

bool isBoundByWeights(const Node& node, const MatmulPlan& plan) {
  constexpr int64_t kLargeWeight = 1 << 20;
  Expr weight = largestLoad(node.operands[plan.right]);
  return weight && (weight->type == ScalarType::Int ||
                    elementCount(weight->source->shape).max() >= kLargeWeight);
}

AttentionPlan planAttention(const Node& node) {
  unsigned rank = node.rank();
  AttentionPlan plan{.keys = groupOf(node, rank),
                     .keyWidth = groupOf(node, {}, rank + 1),
                     .valueWidth = groupOf(node, {}, rank - 1)};
  ArrayRef<Expr> keysAndValues = ArrayRef(node.operands).slice(1, 2);
  for (unsigned axis = 0; axis + 2 < rank; ++axis) {
    int64_t size = groupSize(node, keysAndValues, axis);
    plan.batches.axes.push_back({axis, floorDiv(node.shape[axis], size), size});
    plan.rows.axes.push_back({axis, size});
  }
  // The queries go first, so that the rows of a workgroup see about the same keys.
  plan.rows.axes.insert(plan.rows.axes.begin(), {rank - 2, node.shape[rank - 2]});
  return plan;
}

ScatterPlan planScatter(const Node& node, unsigned packedAxis) {
  const Expr& destination = node.operands[0];
  Indices coordinates = coordinatesOf(node.iterationSpace());
  bool hasLanes = !node.shape.empty() && node.shape[packedAxis] != 1;
  std::vector<unsigned> inner = innerAxes(node);

  std::optional<unsigned> vectorAxis;
  for (unsigned axis : inner) {
    if (hasLanes && destination->indices[packedAxis] == coordinates[axis] &&
        axisAlong(destination, axis) == packedAxis) {
      vectorAxis = axis;
    }
  }
  bool sharesVectors = hasLanes && !vectorAxis;
  std::vector<unsigned> parallel;
  std::vector<unsigned> serial;
  for (unsigned axis : inner) {
    bool separates = axis == vectorAxis || (node.unique && !sharesVectors);
    for (unsigned i = 0; i < node.rank(); ++i) {
      separates |= i != packedAxis && follows(destination->indices[i], coordinates[axis]);
    }
    (separates ? parallel : serial).push_back(axis);
  }
  return {groupOf(node, parallel, vectorAxis), groupOf(node, serial),
          sharesVectors && node.unique && !serial.empty()};
}

std::optional<unsigned> axisAlong(const Expr& load, unsigned axis) {
  uint64_t bit = uint64_t{1} << axis;
  if (llvm::any_of(load->operands, [&](const Expr& lookup) { return dependsOn(lookup, axis); })) {
    return std::nullopt;
  }
  // Follow two neighbours in an aligned vector, which sees through reshapes that keep it whole.
  auto atLane = [&](const IntExpr& index, int64_t lane) {
    return index.substitute([&](const Atom& atom) -> std::optional<IntExpr> {
      if (atom.kind != Atom::Coordinate || atom.id != axis) return std::nullopt;
      return IntExpr::coordinate(axis, ceilDiv(atom.a, 4)) * 4 + lane;
    });
  };
  std::optional<unsigned> found;
  for (unsigned i = 0; i < load->indices.size(); ++i) {
    if ((load->indices[i].axes() & bit) == 0) continue;
    IntExpr step = atLane(load->indices[i], 1) - atLane(load->indices[i], 0);
    if (step == 0) continue;
    if (step != 1 || found) return std::nullopt;
    found = i;
  }
  return found;
}

bool loadsVectorsAlong(const Expr& load, unsigned axis) {
  const Node& source = *load->source;
  bool dense = source.layout->storage == Storage::Dense;
  return axisAlong(load, axis) == (dense ? source.rank() - 1 : source.layout->packedAxis);
}

bool isSameInEveryLane(const Node& node, const Expr& expr, const AxisGroup& group) {
  Indices point = coordinatesOf(node.iterationSpace());
  auto lane = static_cast<unsigned>(point.size());
  const Axis& axis = group.axes.back();
  point[axis.id] = IntExpr::coordinate(axis.id, ceilDiv(axis.extent, group.width)) * group.width +
                   IntExpr::coordinate(lane, group.width);
  return !dependsOn(reindex(expr, point), lane);
}

bool readsOnlyConstants(const Expr& expr) {
  return llvm::all_of(loadsOf(expr), [](const Expr& load) {
    return load->source->primitive == Primitive::Constant;
  });
}

Expr largestLoad(ArrayRef<Expr> roots) {
  Expr largest;
  auto size = [](const Expr& load) { return elementCount(load->source->shape).max(); };
  for (const Expr& root : roots) {
    for (const Expr& load : loadsOf(root)) {
      if (!largest || size(load) > size(largest)) largest = load;
    }
  }
  return largest;
}

}  // namespace vkc
