// A decoding step has a few queries and many keys, so a workgroup for each set of keys leaves most
// of the GPU idle. As in flash decoding, each takes a part of the keys that are live in this run.
// A second dispatch weighs the parts' results by their shares of the softmax.
//
// Heads that are too wide for the flash kernel on matrix units are split another way: into two
// matrix products, which can use those, and a softmax.
#include <algorithm>
#include <cmath>

#include "compiler/ir/core/attention_mask.h"
#include "compiler/ir/core/combiner.h"
#include "compiler/ir/core/queries.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/integers/typical_size.h"
#include "compiler/passes/passes.h"
#include "compiler/target/variants.h"

namespace vkc {
namespace {

constexpr int64_t kMostParts = 16;
constexpr int64_t kFewestKeys = 256;
/// A part is whole blocks of the kernel's.
constexpr int64_t kKeyBlock = 64;
/// The kernel's team, and the queries that share its reads.
constexpr double kTeamSize = 256;
constexpr double kTeamQueries = 4;
/// A key's width plus a value's. A block of wider ones crowds shared memory.
constexpr int64_t kWidestFlashHeads = 640;

/// Grouped heads have fewer sets of keys than of queries.
double keySetsOf(const Node& node) {
  const Expr keys = largestLoad(node.operands[1]);
  if (!keys) return 1;
  Indices point = coordinatesOf(node.shape);
  point.resize(node.rank() + 2);
  double sets = 1;
  for (const IntExpr& index : keys->indices) {
    const IntExpr start = index.at(point);
    sets *= std::min(pointsOf(Subspace(node.shape, start.axes()).shape),
                     static_cast<double>(start.max() - start.range().min + 1));
  }
  return sets;
}

IntExpr liveKeysOf(const Node& node) {
  const bool isShared = node.visibleKeys && node.visibleKeys->axes() == 0;
  return isShared ? min(*node.visibleKeys, node.inner[0]) : node.inner[0];
}

/// The most parts that are worth having, or 1.
int64_t partsFor(const Node& node, const Target& target) {
  const Costs& costs = target.costs;
  const double sets = keySetsOf(node);
  const double teams = std::max(sets, pointsOf(ArrayRef(node.shape).drop_back()) / kTeamQueries);
  const double room = target.preferences.busyInvocations / kTeamSize / teams;
  const double keys = TypicalSize{0.85}(liveKeysOf(node));
  const double elements = keys * (pointsOf(node.inner[1]) + pointsOf(node.shape.back()));
  const auto time = [&](double parts) {
    return std::max(elements / parts / costs.workgroupElementsPerMicrosecond,
                    sets * elements * bitWidth(node.dtype) / 8 / costs.bytesPerMicrosecond);
  };
  const double atOnce = std::min({room, keys / kFewestKeys, double{kMostParts}});
  if (time(atOnce) + 2 * costs.dispatchMicroseconds >= time(1)) return 1;
  return std::min<int64_t>(std::llround(2 * room), kMostParts);
}

/// [parts, ..., queries, value width and the totals].
Node attendInParts(const Node& node, int64_t mostParts) {
  const IntExpr live = liveKeysOf(node);
  const IntExpr keys = max(ceilDiv(live, mostParts * kKeyBlock) * kKeyBlock, kFewestKeys);
  Node parts = node;
  parts.shape.insert(parts.shape.begin(), min(max(ceilDiv(live, keys), 1), mostParts));
  parts.shape.back() = parts.shape.back() + 4;
  parts.inner[0] = keys;
  parts.withTotals = true;
  parts.dtype = DType::F32;
  parts.evidence.values.reset();

  Indices point = coordinatesOf(parts.iterationSpace());
  const IntExpr first = point.front() * keys;
  point.erase(point.begin());
  point[node.rank()] = point[node.rank()] + first;
  for (Expr& operand : parts.operands) operand = reindex(operand, point);
  parts.result = accumulator(ScalarType::Float);
  const IntExpr visible = min(node.visibleKeys.value_or(live).at(point), live);
  parts.visibleKeys = max(visible - first, 0);
  return parts;
}

void joinParts(Node& node, Node* parts) {
  const IntExpr& count = parts->shape.front();
  const IntExpr& width = node.shape.back();
  const auto at = [&](const IntExpr& part, const IntExpr& column) {
    Indices indices = coordinatesOf(node.shape);
    indices.back() = column;
    indices.insert(indices.begin(), part);
    return load(parts, indices);
  };
  std::vector<Expr> peaks;
  for (int64_t i = 0; i < count.max(); ++i) peaks.push_back(at(min(count - 1, i), width));
  const IntExpr part = IntExpr::coordinate(node.rank(), count);
  const Expr weight = at(part, width + 1) *
                      apply(ExprKind::Exp, {at(part, width) - combineAll(Combiner::Max, peaks)});

  const Expr total = accumulator(ScalarType::Float, 1);
  const Expr mean = select(apply(ExprKind::Eq, {total, floatLiteral(0)}), floatLiteral(0),
                           accumulator(ScalarType::Float) / total);
  std::vector<Expr> operands = {weight, at(part, coordinatesOf(node.shape).back()), weight,
                                floatLiteral(1)};
  node.becomeMap(withAccumulator(node.result, mean));
  node.primitive = Primitive::Dots;
  node.inner = {count};
  node.operands = std::move(operands);
}

bool isTooWide(const Node& node, const Target& target) {
  return node.dtype == DType::F16 && node.fitsHalves && !node.visibleKeys && !hasMask(node) &&
         node.inner[0].range().min > 0 &&
         node.inner[1].max() + node.shape.back().max() > kWidestFlashHeads &&
         !variantsOf(target).front().features.matrixShapes.empty();
}

void storeScores(Function& function, Node& node) {
  // It keeps the weights of many keys clear of the subnormal halves.
  constexpr double kWeightScale = 1024;
  const unsigned rank = node.rank();
  Shape shape = node.shape;
  shape.back() = node.inner[0];
  Indices point = coordinatesOf(shape);
  point.insert(point.end() - 1, 0);
  point.push_back(IntExpr::coordinate(rank, node.inner[1]));
  Node scores = makeNode(Primitive::Contract, ScalarType::Float, shape, {node.inner[1]},
                         {reindex(node.operands[0], point), reindex(node.operands[1], point)});
  scores.result = scores.result * floatLiteral(node.scale);
  scores.fitsHalves = true;
  scores.origins = node.origins;

  Node weights = makeNode(Primitive::Normalize, ScalarType::Float, shape, {},
                          {loadInPlace(function.add(std::move(scores)))});
  weights.axes = {rank - 1};
  weights.result = weights.result * floatLiteral(kWeightScale);
  weights.dtype = DType::F16;
  weights.origins = node.origins;

  point = coordinatesOf(node.shape);
  point.back() = IntExpr::coordinate(rank, node.inner[0]);
  std::vector<Expr> operands = {load(function.add(std::move(weights)), point), node.operands[2]};
  node.becomeMap(
      withAccumulator(node.result, accumulator(ScalarType::Float) / floatLiteral(kWeightScale)));
  node.primitive = Primitive::Contract;
  node.inner = {shape.back()};
  node.operands = std::move(operands);
}

}  // namespace

Error splitAttention(Module& module, const PassOptions& options) {
  for (Function& function : module.functions) {
    for (Node* node : function.nodes().vec()) {
      if (node->primitive != Primitive::Attention || node->withTotals || pointsOf(node->shape) == 0)
        continue;
      if (node->shape[node->rank() - 2].max() > kMostStepQueries) {
        if (isTooWide(*node, options.target)) storeScores(function, *node);
        continue;
      }
      if (node->rank() == kMaxRank || mod(node->shape.back(), 4) != 0) continue;
      const int64_t parts = partsFor(*node, options.target);
      if (parts > 1) joinParts(*node, function.add(attendInParts(*node, parts)));
    }
    function.sortNodes();
  }
  return Error::success();
}

}  // namespace vkc
