// A Reduce, or sums of products with nothing to reuse, such as a matrix times a vector (GEMV):
// kernels/reduce.glsl.
#include "compiler/codegen/families/shared/teams.h"
#include "compiler/codegen/glsl/integer_product.h"
#include "compiler/codegen/glsl/operands.h"
#include "compiler/codegen/plans/matmul_plan.h"
#include "compiler/ir/core/combiner.h"
#include "compiler/ir/core/geometry.h"
#include "compiler/ir/core/rewrite.h"
#include "llvm/ADT/Sequence.h"

namespace vkc {
namespace {

/// With more rows than this, a tile is so much the faster that tuning need not try this kernel.
constexpr int64_t kMostRows = 8;

/// The axis of `tensor` along which it is stored in vectors, or will be if `wishes` are granted.
unsigned vectorAxisOf(const Node& reader, const Node& tensor, ArrayRef<LayoutWish> wishes) {
  if (tensor.layout) {
    return tensor.layout->storage == Storage::Dense ? tensor.rank() - 1 : tensor.layout->packedAxis;
  }
  for (const LayoutWish& wish : wishes) {
    if (reader.inputs()[wish.input] == &tensor) return wish.layout.packedAxis;
  }
  return tightestLayout(tensor).packedAxis;
}

/// The steps of a row. Where the largest input is packed along an inner axis, a step takes 16 bytes
/// of it or 32 elements, or one vector if the rows are not aligned for more.
AxisGroup stepsOf(const Node& node, ArrayRef<LayoutWish> wishes) {
  std::vector<unsigned> inner = innerAxes(node);
  Expr load = largestLoad(node.operands);
  for (unsigned axis : inner) {
    if (!load || axisAlong(load, axis) != vectorAxisOf(node, *load->source, wishes)) continue;
    const unsigned bits = bitWidth(storedTypeOf(*load->source));
    unsigned width = bits < 8 ? 32 : 128 / bits;
    while (width > 4 && mod(node.inner[axis - node.rank()], width) != 0) width /= 2;
    return groupOf(node, inner, axis, width);
  }
  return groupOf(node, inner);
}

void collectFactors(const Expr& expr, std::vector<Expr>& factors) {
  if (expr->kind != ExprKind::Mul) return factors.push_back(expr);
  for (const Expr& operand : expr->operands) collectFactors(operand, factors);
}

/// `varying` combined over the lanes of one step, and then multiplied by `common`.
struct StepTerm {
  Expr varying;
  Expr common;
};

/// Takes the constants that a whole step shares, such as a group's scale, out of a dot product.
StepTerm factorStep(const Node& node, size_t sum, const AxisGroup& steps) {
  Expr term = reducedTerm(node, sum);
  StepTerm split{term, literal(term->type, 1)};
  if (!node.sumsProducts() || steps.width == 1) return split;

  std::vector<Expr> factors;
  collectFactors(node.operands[2 * sum + 1], factors);
  split.varying = split.common;
  for (const Expr& factor : factors) {
    bool shared = readsOnlyConstants(factor) && isSameInEveryLane(node, factor, steps);
    Expr& side = shared ? split.common : split.varying;
    side = side * factor;
  }
  split.varying = node.operands[2 * sum] * split.varying;
  return split;
}

/// For each of a row's four lanes, the combination of `term` over one step.
std::vector<Expr> combineStep(const Node& node, const AxisGroup& steps, const Indices& start,
                              Combiner combiner, const Expr& common,
                              llvm::function_ref<Expr(size_t, const Indices&)> term) {
  std::vector<Expr> lanes;
  for (const Indices& lane : resultVectors(node).lanes(start)) {
    std::vector<Expr> terms;
    for (const Indices& point : steps.lanes(lane)) {
      Expr value = term(lanes.size(), point);
      Expr live = terms.empty() ? boolLiteral(true) : isLive(node, point, steps.vectorAxis());
      terms.push_back(select(live, value, identityOf(combiner, value->type)));
    }
    lanes.push_back(combineAll(combiner, terms) * reindex(common, lane));
  }
  lanes.resize(4, literal(common->type, 0));
  return lanes;
}

/// Quantised weights, and the longest runs within a step that have one scale and one offset.
struct ScaledRuns {
  AffineWeight weights;
  AxisGroup runs;
};

std::optional<ScaledRuns> scaledRunsOf(const Node& node, size_t sum, const AxisGroup& steps) {
  if (!node.sumsProducts()) return std::nullopt;
  const std::optional<AffineWeight> weights = matchAffineWeight(node.operands[2 * sum + 1]);
  for (AxisGroup runs = steps; weights && runs.width > 4; runs.width /= 2) {
    const auto holds = [&](const Expr& x) { return !x || isSameInEveryLane(node, x, runs); };
    if (holds(weights->scale) && holds(weights->offset)) return ScaledRuns{*weights, runs};
  }
  return std::nullopt;
}

/// One lane of a step. Over a run, sum(x * (q * scale + offset)) is scale * sum(x * q) plus
/// offset * sum(x), and the lanes share the last sum.
Expr multiplyRuns(Accessor& accessor, const Expr& input, const ScaledRuns& scaled,
                  ArrayRef<Indices> points, bool inHalves) {
  const auto& [weights, runs] = scaled;
  Expr total = floatLiteral(0);
  for (; !points.empty(); points = points.drop_front(runs.width)) {
    std::vector<Expr> floats;
    std::vector<Expr> integers;
    std::vector<Expr> products;
    for (const Indices& point : points.take_front(runs.width)) {
      floats.push_back(reindex(input, point));
      integers.push_back(reindex(weights.integers, point));
      products.push_back(floats.back() * convert(integers.back(), ScalarType::Float));
    }
    const Expr dot =
        inHalves ? accessor.dotInHalves(floats, integers) : combineAll(Combiner::Sum, products);
    total = total + dot * reindex(weights.scale, points.front());
    if (weights.offset) {
      total = total + combineAll(Combiner::Sum, floats) * reindex(weights.offset, points.front());
    }
  }
  return total;
}

/// Four lanes for each of the node's accumulators.
std::vector<Expr> combineEachSum(Accessor& accessor, const Node& node, const AxisGroup& steps,
                                 const Indices& start, bool inHalves) {
  std::vector<Expr> lanes;
  for (size_t sum = 0; sum < node.accumulatorCount(); ++sum) {
    if (const std::optional<ScaledRuns> scaled = scaledRunsOf(node, sum, steps)) {
      for (const Indices& lane : resultVectors(node).lanes(start)) {
        lanes.push_back(
            multiplyRuns(accessor, node.operands[2 * sum], *scaled, steps.lanes(lane), inHalves));
      }
      lanes.resize(4 * (sum + 1), floatLiteral(0));
      continue;
    }
    const StepTerm term = factorStep(node, sum, steps);
    auto varying = [&](size_t, const Indices& point) { return reindex(term.varying, point); };
    llvm::append_range(lanes, combineStep(node, steps, start, node.combiner, term.common, varying));
  }
  return lanes;
}

/// Halves unpack two weights at a time, which pays only where they multiply two at a time.
bool paysInHalves(const KernelContext& context, const AxisGroup& steps) {
  const Node& node = context.node;
  if (!context.multipliesHalves() || context.target.costs.tiles.halfProductSlots >= 1 ||
      multipliesBytes(node)) {
    return false;
  }
  return llvm::all_of(llvm::seq<size_t>(0, node.accumulatorCount()),
                      [&](size_t sum) { return scaledRunsOf(node, sum, steps).has_value(); });
}

std::vector<Expr> multiplyIntegerStep(Accessor& accessor, const Node& node,
                                      const IntegerProduct& product, const Indices& start) {
  std::vector<Expr> lanes;
  for (const Indices& lane : resultVectors(node).lanes(start)) {
    const IntegerProduct::Block first = product.load(accessor, 0, lane);
    lanes.push_back(IntegerProduct::multiply(accessor, first, product.load(accessor, 1, lane)));
  }
  lanes.resize(4, floatLiteral(0));
  return lanes;
}

std::string nameKernel(const Node& node, bool onIntegers) {
  if (onIntegers) return "integer dot";
  if (node.primitive == Primitive::Dots) return concat(node.accumulatorCount(), " dots");
  return node.primitive == Primitive::Contract ? "dot" : nameOf(node.combiner).str();
}

struct Reduction {
  /// Set if it multiplies bytes.
  std::optional<IntegerProduct> integers;
  AxisGroup steps;
  TeamWork work;
};

class Reduce : public KernelFamily {
 public:
  bool applies(const Node& node, unsigned /*packedAxis*/) const override {
    return node.primitive == Primitive::Reduce || node.sumsProducts();
  }

  std::optional<Access> access(const Node& node, unsigned packedAxis) const override {
    // It steps along whichever inner axis its operand is packed along.
    std::vector<unsigned> axes;
    for (unsigned i = 0; i < node.inner.size(); ++i) {
      if (node.inner[i].max() >= 4) axes.push_back(node.rank() + i);
    }
    return untiledAccess(node, packedAxis, axes);
  }

  std::vector<Candidate> candidates(const KernelContext& context) const override {
    const Node& node = context.node;
    if (context.runs == KernelContext::ManyRows ||
        (context.runs == KernelContext::All && isTiledProduct(node, context.packedAxis()) &&
         planMatmul(node, context.packedAxis())->rows.count().max() > kMostRows)) {
      return {};
    }
    const Reduction reduction = plan(context, context.runs == KernelContext::FewRows);
    if (reduction.integers) return reduction.work.candidates(context, DType::I8);
    return reduction.work.candidates(
        context, paysInHalves(context, reduction.steps) ? DType::F16 : DType::F32);
  }

  std::vector<LayoutWish> wishes(const KernelContext& context,
                                 const KernelChoice& choice) const override {
    std::vector<LayoutWish> wishes = KernelFamily::wishes(context, choice);
    if (!context.node.sumsProducts()) return wishes;
    if (const std::optional<MatmulPlan> product = planMatmul(context.node, context.packedAxis())) {
      wishForWeights(wishes, context, *product, /*alongDepth=*/true);
    }
    return wishes;
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const Node& node = shader.node;
    const AxisGroup rows = resultVectors(node);
    const Reduction reduction = plan(shader, /*forFewRows=*/choice.enabled != 1);
    const std::optional<IntegerProduct>& integers = reduction.integers;
    const AxisGroup& steps = reduction.steps;
    const ScalarType type = node.operands[0]->type;
    auto startOf = [&](Accessor& accessor) {
      IntExpr row = accessor.position("row", rows.count());
      return pointAt(node, {{rows, row}, {steps, accessor.position("step", steps.count())}});
    };

    Accessor partial(shader, "combineStep");
    const Indices first = startOf(partial);
    // The steps are not those that were ranked if the weights have another reader's layout.
    const bool inHalves = choice.arithmetic == DType::F16 && paysInHalves(shader, steps);
    if (inHalves) shader.useHalves();
    partial.returnVectors(integers ? multiplyIntegerStep(partial, node, *integers, first)
                                   : combineEachSum(partial, node, steps, first, inHalves));

    if (findsPosition(node.combiner)) {
      Accessor match(shader, "firstMatch");
      Indices start = startOf(match);
      std::vector<Expr> best = match.vector("best", type);
      match.returnVector(combineStep(
          node, steps, start, Combiner::Min, intLiteral(1), [&](size_t lane, const Indices& point) {
            Expr value = reindex(node.operands[0], point);
            Expr found = apply(ExprKind::Eq, {value, best[lane]});
            if (type == ScalarType::Float) {
              found = apply(ExprKind::Or, {found, apply(ExprKind::IsNan, {value})});
            }
            IntExpr position = flatten(ArrayRef(point).drop_front(node.rank()), node.inner);
            return select(found, indexValue(position), intLiteral(INT32_MAX));
          }));
    }

    defineStoreOfTotals(shader, rows);
    defineCombiner(shader, node.combiner, type);
    shader.define("FINDS_POSITION", findsPosition(node.combiner) ? 1 : 0);
    return reduction.work.finish(shader, choice,
                                 (inHalves ? "half " : "") + nameKernel(node, integers.has_value()),
                                 "reduce.glsl");
  }

  std::string versionOneKey(const KernelContext& context) const override {
    const auto [integers, steps, work] = plan(context, context.runs == KernelContext::FewRows);
    return work.versionOneKey(concat(nameKernel(context.node, integers.has_value()), steps.width));
  }

 private:
  Reduction plan(const KernelContext& context, bool forFewRows) const {
    const Node& node = context.node;
    const std::optional<IntegerProduct> integers = IntegerProduct::match(context);
    const AxisGroup steps = integers ? integers->blocks() : stepsOf(node, wishes(context, {}));
    IntExpr rows = resultVectors(node).count();
    if (forFewRows) {
      const MatmulPlan product = *planMatmul(node, context.packedAxis());
      rows = min(rows, product.batches.count() * product.columns.count() * kMostVectorRows);
    }
    return {integers,
            steps,
            {.rows = rows,
             .steps = steps.count(),
             .adjacent = steps.width > 1,
             .mayGather = !findsPosition(node.combiner)}};
  }
};

}  // namespace

const KernelFamily& reduceFamily() {
  static const Reduce kFamily;
  return kFamily;
}

}  // namespace vkc
