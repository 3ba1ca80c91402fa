// Winograd's F(2x2, 3x3): a 3x3 convolution with 16 products for each 2x2 tile of the result,
// not 36.
//
// Along one axis, with inputs d0..d3 and weights g0..g2, the two results are m0 + m1 + m2 and
// m1 - m2 - m3, where
//
//     m0 = (d0 - d2) * g0                      m1 = (d1 + d2) * (g0 + g1 + g2) / 2
//     m2 = (d1 - d2) * (g1 - g0 - g2) / 2      m3 = (d1 - d3) * g2
//
// So the convolution becomes a constant, a Map of the input, 16 matrix products in one Contract,
// and a Map that has the epilogue. The larger F(4x4, 3x3) would lose too many bits in halves.
#include <array>

#include "compiler/ir/core/queries.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "compiler/passes/helpers/matching.h"
#include "compiler/passes/passes.h"
#include "compiler/target/half_products.h"
#include "compiler/target/variants.h"

namespace vkc {
namespace {

constexpr double kWeightTransform[4][3] = {
    {1, 0, 0}, {0.5, 0.5, 0.5}, {-0.5, 0.5, -0.5}, {0, 0, 1}};

/// The instructions of a tiled product for each one that multiplies, and those of the transforms
/// for each element that they write.
constexpr double kTileOverhead = 1.3;
constexpr double kInputSlots = 18;
constexpr double kOutputSlots = 30;

/// A contraction over [3, 3, channels] whose result is [..., channels, height, width].
struct Convolution {
  explicit Convolution(const Node& node)
      : channelAxis(node.rank() - 3),
        batch(node.shape.begin(), node.shape.end() - 3),
        outputs(node.shape[channelAxis]),
        inputs(node.inner[2]),
        tiles{ceilDiv(node.shape[channelAxis + 1], 2), ceilDiv(node.shape[channelAxis + 2], 2)} {}

  /// [4, 4, ..., tiles down, tiles across, channels].
  Shape transformed(const IntExpr& channels) const {
    Shape shape = {4, 4};
    llvm::append_range(shape, batch);
    shape.insert(shape.end(), {tiles[0], tiles[1], channels});
    return shape;
  }

  unsigned channelAxis;
  Shape batch;
  IntExpr outputs;
  IntExpr inputs;
  std::array<IntExpr, 2> tiles;
};

bool isConvolution(const Node& node) {
  const unsigned rank = node.rank();
  if (node.primitive != Primitive::Contract || rank < 3 || rank + 3 > kMaxRank ||
      node.inner.size() != 3 || node.inner[0] != 3 || node.inner[1] != 3 ||
      !node.inner[2].isConstant() || !node.shape[rank - 3].isConstant()) {
    return false;
  }
  const Expr& weight = node.operands[1];
  const uint64_t weightAxes = uint64_t{1} << (rank - 3) | uint64_t{7} << rank;
  return weight->kind == ExprKind::Load && readsOnlyConstants(weight) &&
         weight->axes == weightAxes && !dependsOn(node.operands[0], rank - 3) &&
         slides(node.operands[0], node, rank - 2, rank) &&
         slides(node.operands[0], node, rank - 1, rank + 1);
}

/// Each dispatch takes as long as its instructions or its bytes, whichever are slower.
bool isFaster(const Node& node, const Target& target) {
  const Costs& costs = target.costs;
  const Convolution convolution(node);
  const double bytes = bitWidth(node.dtype) / 8.0;
  const double inputs = pointsOf(convolution.transformed(convolution.inputs));
  const double outputs = pointsOf(convolution.transformed(convolution.outputs));
  if (std::max(inputs, outputs) * bytes > static_cast<double>(target.limits.storageBufferBytes) / 2)
    return false;

  const auto time = [&](double slots, double elements) {
    return costs.dispatchMicroseconds + std::max(slots / costs.tiles.slotsPerMicrosecond,
                                                 elements * bytes / costs.bytesPerMicrosecond);
  };
  const bool inHalves = usesHalfProducts(node, target, target.features);
  const double product = kTileOverhead * (inHalves ? costs.tiles.halfProductSlots : 1);
  const double weights = pointsOf({convolution.inputs, convolution.outputs});
  const double direct =
      time(pointsOf(node.iterationSpace()) * product, 9 * weights + (inputs + outputs) / 4);
  return time(inputs * kInputSlots, inputs * 1.25) +
             time(outputs * pointsOf(convolution.inputs) * product,
                  16 * weights + inputs + outputs) +
             time(pointsOf(node.shape) * kOutputSlots, outputs * 1.25) <
         direct;
}

/// `values[which]`, which a kernel that writes out each case gets for nothing.
Expr pick(const IntExpr& which, ArrayRef<Expr> values) {
  Expr picked = values.back();
  for (auto i = static_cast<int64_t>(values.size()) - 2; i >= 0; --i)
    picked = select(nonNegative(i - which), values[i], picked);
  return picked;
}

/// [4, 4, outputs, inputs].
Tensor transformWeights(const Node& node, const Convolution& convolution) {
  const Shape shape = {convolution.outputs, convolution.inputs, 3, 3};
  const Indices at = coordinatesOf(shape);
  Indices point(node.rank());
  point[convolution.channelAxis] = at[0];
  point.insert(point.end(), {at[2], at[3], at[1]});
  const Tensor taps = evaluateConstant(makeMap(shape, reindex(node.operands[1], point)));

  const int64_t filters = taps.elementCount() / 9;
  Tensor weights(DType::F32, {4, 4, convolution.outputs.max(), convolution.inputs.max()});
  for (int64_t filter = 0; filter < filters; ++filter) {
    std::array<double, 9> g = {};
    for (int64_t tap = 0; tap < 9; ++tap) g[tap] = taps.get(9 * filter + tap);
    for (int64_t product = 0; product < 16; ++product) {
      double sum = 0;
      for (int64_t tap = 0; tap < 9; ++tap)
        sum += kWeightTransform[product / 4][tap / 3] * kWeightTransform[product % 4][tap % 3] *
               g[tap];
      weights.set(product * filters + filter, sum);
    }
  }
  return weights;
}

Node transformInput(const Node& node, const Convolution& convolution) {
  const Shape shape = convolution.transformed(convolution.inputs);
  const Indices at = coordinatesOf(shape);
  const auto element = [&](const IntExpr& row, int64_t column) {
    Indices point(at.begin() + 2, at.end() - 3);
    point.insert(point.end(),
                 {0, 2 * at.end()[-3] + row, 2 * at.end()[-2] + column, 0, 0, at.back()});
    return reindex(node.operands[0], point);
  };
  const Expr sign = select(inRange(at[0] - 1, 1), floatLiteral(1), floatLiteral(-1));
  std::array<Expr, 4> d;
  for (int64_t column = 0; column < 4; ++column)
    d[column] = element(min(at[0], 1), column) + sign * element(max(at[0], 2), column);
  return makeMap(shape, pick(at[1], {d[0] - d[2], d[1] + d[2], d[1] - d[2], d[1] - d[3]}));
}

Node multiply(Node* input, Node* weights, const Convolution& convolution) {
  const Shape shape = convolution.transformed(convolution.outputs);
  Indices at = coordinatesOf(shape);
  const IntExpr depth = IntExpr::coordinate(at.size(), convolution.inputs);
  const Expr weight = load(weights, {at[0], at[1], std::exchange(at.back(), depth), depth});
  return makeNode(Primitive::Contract, ScalarType::Float, shape, {convolution.inputs},
                  {load(input, at), weight});
}

Expr transformOutput(const Node& node, Node* products) {
  const Indices at = coordinatesOf(node.shape);
  const IntExpr& y = at.end()[-2];
  const IntExpr& x = at.back();
  const auto product = [&](int64_t row, int64_t column) {
    Indices point = {row, column};
    point.insert(point.end(), at.begin(), at.end() - 3);
    point.insert(point.end(), {floorDiv(y, 2), floorDiv(x, 2), at.end()[-3]});
    return load(products, point);
  };
  const auto combine = [](const IntExpr& position, const std::array<Expr, 4>& m) {
    return pick(mod(position, 2), {m[0] + m[1] + m[2], m[1] - m[2] - m[3]});
  };
  std::array<Expr, 4> rows;
  for (int64_t row = 0; row < 4; ++row)
    rows[row] = combine(x, {product(row, 0), product(row, 1), product(row, 2), product(row, 3)});
  return combine(y, rows);
}

void rewriteConvolution(Function& function, Node& node) {
  const Convolution convolution(node);
  const auto add = [&](Node added, DType dtype) {
    added.dtype = dtype;
    added.origins = node.origins;
    return function.add(std::move(added));
  };
  const DType dtype = node.dtype;
  Node* weights = add(makeConstant(transformWeights(node, convolution)), dtype);
  Node* products =
      add(multiply(add(transformInput(node, convolution), dtype), weights, convolution), dtype);
  products->fitsHalves = std::exchange(node.fitsHalves, false);
  node.becomeMap(withAccumulator(node.result, transformOutput(node, products)));
}

}  // namespace

Error applyWinograd(Module& module, const PassOptions& options) {
  const Target& target = options.target;
  const bool hasMatrixUnits = !variantsOf(target).front().features.matrixShapes.empty();
  bool changed = false;
  for (Function& function : module.functions) {
    for (Node* node : function.nodes().vec()) {
      // Sums of inputs, and products that the result does not hold, need room in halves.
      const bool suitsType =
          node->fitsHalves ? !hasMatrixUnits && !node->computesBytes() : node->dtype == DType::F32;
      if (!suitsType || !isConvolution(*node) || !isFaster(*node, target)) continue;
      rewriteConvolution(function, *node);
      changed = true;
    }
    function.sortNodes();
  }
  return changed ? eliminateDeadCode(module, options) : Error::success();
}

}  // namespace vkc
