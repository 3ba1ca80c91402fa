// One workgroup computes each row of a reduction, a scan or a norm, so a few long rows leave most
// of the GPU idle. Such a row is done in two stages: each chunk of it, and then the chunks. So is
// one that runs through a large tensor, which split_tensors can then compute in bands.
#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/ir/core/combiner.h"
#include "compiler/ir/core/queries.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/band_plan.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

constexpr int64_t kLargestTeam = 512;
constexpr int64_t kShortestChunk = 1024;
constexpr int64_t kShortestRow = 4 * kShortestChunk;

/// About the root of the length, so that both stages are short.
int64_t chunkOf(const IntExpr& length) {
  return std::max(int64_t{1} << (std::bit_width(static_cast<uint64_t>(length.max())) / 2),
                  kShortestChunk);
}

/// The axis to cut a row along: the first that is not much shorter than any other.
unsigned axisToCut(const Shape& row) {
  const std::vector<int64_t> extents = maxExtents(row);
  const int64_t longest = *std::max_element(extents.begin(), extents.end());
  return llvm::find_if(extents, [&](int64_t extent) { return 4 * extent >= longest; }) -
         extents.begin();
}

class RowSplitter {
 public:
  RowSplitter(Function& function, const PassOptions& options)
      : function_(function), target_(options.target), largeBytes_(largeBytesOf(options)) {}

  void split(Node& node) {
    if (node.primitive == Primitive::Reduce &&
        (pays(node.shape, node.inner, 1) || crossesBands(node, node.inner))) {
      return findsPosition(node.combiner) ? splitSearch(node) : splitReduction(node);
    }
    if (node.primitive != Primitive::Scan && node.primitive != Primitive::Normalize) return;
    uint64_t along = 0;
    for (const unsigned axis : node.axes) along |= uint64_t{1} << axis;
    const Subspace rows(node.shape, ~along);
    const Subspace row(node.shape, along);
    // They take several more dispatches, but their one kernel also makes several passes.
    if (!pays(rows.shape, row.shape, 2) && !crossesBands(node, row.shape)) return;
    node.primitive == Primitive::Scan ? splitScan(node) : splitNorm(node, rows, row);
  }

 private:
  /// One workgroup does a short row sooner than `dispatches` more could start.
  bool pays(const Shape& rows, const Shape& row, double dispatches) const {
    const double shortest = std::round(target_.costs.dispatchWorkgroupElements()) * dispatches;
    return pointsOf(row) > std::max<double>(shortest, kShortestRow) &&
           pointsOf(rows) * kLargestTeam < target_.preferences.busyInvocations;
  }

  bool crossesBands(const Node& node, const Shape& row) const {
    if (pointsOf(row) <= kShortestRow) return false;
    const Expr largest = largestLoad(node.operands);
    return largest && !largest->source->data && bytesOf(*largest->source) > largeBytes_;
  }

  Node* add(Node node, const Node& whole) {
    node.origins = whole.origins;
    return function_.add(std::move(node));
  }

  Node* addReduction(const Node& whole, Combiner combiner, Shape shape, Shape inner,
                     const Expr& term) {
    Node node = makeNode(Primitive::Reduce, findsPosition(combiner) ? ScalarType::Int : term->type,
                         std::move(shape), std::move(inner), {term});
    node.combiner = combiner;
    return add(std::move(node), whole);
  }

  /// A chunk keeps the row's other axes whole, so it is still read along whichever one is packed.
  void splitReduction(Node& node) {
    const unsigned cut = axisToCut(node.inner);
    const IntExpr extent = node.inner[cut];
    const IntExpr length = elementCount(node.inner);
    const int64_t step = std::max<int64_t>(chunkOf(length) * extent.max() / length.max(), 1);
    Shape shape = node.shape;
    shape.push_back(ceilDiv(extent, step));
    Shape inner = node.inner;
    inner[cut] = step;

    Indices point = coordinatesOf(node.shape);
    llvm::append_range(point, coordinatesOf(inner, shape.size()));
    IntExpr& position = point[node.rank() + cut];
    position = position + coordinatesOf(shape).back() * step;
    const Expr term = reindex(node.operands[0], point);
    Node* partial = addReduction(
        node, node.combiner, shape, inner,
        select(nonNegative(extent - 1 - position), term, identityOf(node.combiner, term->type)));
    node.inner = {shape.back()};
    node.operands = {loadInPlace(partial)};
    if (pays(shape, inner, 1)) splitReduction(*partial);
  }

  /// The first chunk that holds the extreme holds its first position too.
  void splitSearch(Node& node) {
    const Combiner values = node.combiner == Combiner::ArgMax ? Combiner::Max : Combiner::Min;
    const IntExpr length = elementCount(node.inner);
    const int64_t chunk = chunkOf(length);
    const IntExpr chunks = ceilDiv(length, chunk);
    const auto termAt = [&](const IntExpr& position, const std::vector<Expr>& lookups) {
      Indices point = coordinatesOf(node.shape);
      llvm::append_range(point, unflatten(position, node.inner));
      const Expr term = reindex(node.operands[0], point, lookups);
      return select(nonNegative(length - 1 - position, lookups), term,
                    identityOf(values, term->type));
    };
    Shape shape = node.shape;
    shape.push_back(chunks);
    Node* partial = addReduction(
        node, values, shape, {chunk},
        termAt(coordinatesOf(shape).back() * chunk + IntExpr::coordinate(shape.size(), chunk), {}));
    const Expr best =
        loadInPlace(addReduction(node, node.combiner, node.shape, {chunks}, loadInPlace(partial)));
    node.operands = {termAt(
        IntExpr::lookup(0, chunks) * chunk + IntExpr::coordinate(node.rank(), chunk), {best})};
    node.inner = {chunk};
    node.result = withAccumulator(
        node.result, accumulator(ScalarType::Int) + best * intLiteral(static_cast<int32_t>(chunk)));
  }

  /// Scans each chunk and then their totals, and gives each element the total before its chunk.
  void splitScan(Node& node) {
    const unsigned axis = node.axes[0];
    const IntExpr length = node.shape[axis];
    const int64_t chunk = chunkOf(length);
    const Expr identity = identityOf(node.combiner, node.accumulatorType());
    const auto addScan = [&](const Shape& shape, unsigned along, const Expr& term) {
      Node scan = makeNode(Primitive::Scan, term->type, shape, {}, {term});
      scan.combiner = node.combiner;
      scan.axes = {along};
      return add(std::move(scan), node);
    };
    const auto inChunk = [&](Indices at, const IntExpr& which, const IntExpr& within) {
      at[axis] = within;
      at.insert(at.begin() + axis, which);
      return at;
    };

    const Shape shape = inChunk(node.shape, ceilDiv(length, chunk), chunk);
    Indices at = coordinatesOf(shape);
    at[axis] = at[axis] * chunk + at[axis + 1];
    at.erase(at.begin() + axis + 1);
    Node* chunks = addScan(
        shape, axis + 1,
        select(nonNegative(length - 1 - at[axis]), reindex(node.operands[0], at), identity));

    Shape totalsShape = node.shape;
    totalsShape[axis] = shape[axis];
    at = coordinatesOf(totalsShape);
    Node* before = addScan(totalsShape, axis,
                           select(nonNegative(at[axis] - 1),
                                  load(chunks, inChunk(at, at[axis] - 1, chunk - 1)), identity));

    at = coordinatesOf(node.shape);
    const Expr within = load(chunks, inChunk(at, floorDiv(at[axis], chunk), mod(at[axis], chunk)));
    at[axis] = floorDiv(at[axis], chunk);
    node.becomeMap(
        withAccumulator(node.result, apply(operatorOf(node.combiner), {load(before, at), within})));
  }

  /// A norm is a Map of its operand and of two statistics, which are reductions.
  void splitNorm(Node& node, const Subspace& rows, const Subspace& row) {
    Indices point = rows.point;
    for (auto [axis, index] : llvm::zip(node.axes, coordinatesOf(row.shape, rows.shape.size()))) {
      point[axis] = index;
    }
    const auto statistic = [&](Combiner combiner, const Expr& term, const Expr& result) {
      Node* reduction = addReduction(node, combiner, rows.shape, row.shape, term);
      reduction->result = result;
      splitReduction(*reduction);
      return loadInPlace(reduction);
    };
    const Expr x = reindex(node.operands[0], point);
    const Expr total = accumulator(ScalarType::Float);
    const Expr mean = total / convert(indexValue(elementCount(row.shape)), ScalarType::Float);
    const Normalizer normalizer = node.normalizer;

    Expr center = floatLiteral(0);
    Expr spread;
    if (normalizer == Normalizer::Softmax || normalizer == Normalizer::LogSoftmax) {
      center = statistic(Combiner::Max, x, total);
      spread = statistic(Combiner::Sum, apply(ExprKind::Exp, {x - center}),
                         normalizer == Normalizer::Softmax ? floatLiteral(1) / total
                                                           : apply(ExprKind::Log, {total}));
    } else {
      if (normalizer == Normalizer::Standardize) center = statistic(Combiner::Sum, x, mean);
      const Expr distance = x - center;
      spread = statistic(Combiner::Sum, distance * distance,
                         apply(ExprKind::Rsqrt, {mean + floatLiteral(node.epsilon)}));
    }
    // Where bindings are scarce, the two share one.
    if (center->source != nullptr && node.inputs().size() + 3 > target_.limits.storageBuffers) {
      Shape shape = rows.shape;
      shape.emplace_back(2);
      Node* both = add(
          makeMap(shape, select(nonNegative(-coordinatesOf(shape).back()), center, spread)), node);
      Indices at = center->indices;
      at.emplace_back(0);
      center = load(both, at);
      at.back() = 1;
      spread = load(both, at);
    }

    const Expr distance = node.operands[0] - reindex(center, rows.element);
    spread = reindex(spread, rows.element);
    const Expr normalized = normalizer == Normalizer::LogSoftmax ? distance - spread
                            : normalizer == Normalizer::Softmax
                                ? apply(ExprKind::Exp, {distance}) * spread
                                : distance * spread;
    node.becomeMap(withAccumulator(node.result, normalized));
  }

  Function& function_;
  const Target& target_;
  uint64_t largeBytes_;
};

}  // namespace

Error splitReductions(Module& module, const PassOptions& options) {
  for (Function& function : module.functions) {
    RowSplitter splitter(function, options);
    for (Node* node : function.nodes().vec()) {
      if (node->rank() < kMaxRank) splitter.split(*node);
    }
    function.sortNodes();
  }
  return Error::success();
}

}  // namespace vkc
