// Pooling, depthwise convolution and any other reduction that is short enough to write out:
// kernels/window.glsl.
#include <set>

#include "compiler/codegen/families/shared/strips.h"
#include "compiler/codegen/glsl/operands.h"
#include "compiler/codegen/plans/matmul_plan.h"
#include "compiler/ir/core/combiner.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

/// A larger window is taken a line at a time.
constexpr int64_t kLargestUnrolledWindow = 25;
/// With more loads in a line than this, drivers run out of registers.
constexpr size_t kMostLoads = 40;
/// Finding a strip's place; and for each vector, its epilogue and its store.
constexpr double kStartSlots = 30;
constexpr double kFinishSlots = 30;

/// The window as a loop over `lines`, with the `taps` of each written out.
struct Window {
  AxisGroup lines;
  AxisGroup taps;

  explicit Window(const Node& node) : taps(groupOf(node, innerAxes(node))) {
    if (taps.count().max() <= kLargestUnrolledWindow) return;
    lines.axes.assign(taps.axes.begin(), taps.axes.end() - 1);
    taps.axes = {taps.axes.back()};
  }
};

/// The distinct vectors that one line of a strip loads.
size_t countLoads(const Node& node, const Window& window, const Strips& strips) {
  std::set<std::string> loads;
  for (const Strips::Vector& vector : strips.vectorsOf(IntExpr::coordinate(0, strips.count()))) {
    for (int64_t tap = 0; tap < window.taps.count().max(); ++tap) {
      Indices point = vector.point;
      window.taps.advance(point, tap);
      for (const Expr& load : loadsOf(reindex(reducedTerm(node), point)))
        loads.insert(concat(load->source->id, load->indices));
    }
  }
  return loads.size();
}

/// Four lanes for each vector of the strip. One tap is done for all of them before the next, so
/// that few loads are waiting in registers.
std::vector<Expr> combineLine(Accessor& accessor, const KernelContext& context, bool inHalves,
                              const Window& window, ArrayRef<Strips::Vector> vectors,
                              const IntExpr& line) {
  const Node& node = context.node;
  const Expr term = reducedTerm(node);
  const auto atTap = [&](const Expr& expr, int64_t tap) {
    std::vector<Expr> lanes;
    for (const Strips::Vector& vector : vectors) {
      Indices point = vector.point;
      window.lines.advance(point, line);
      window.taps.advance(point, tap);
      for (const Indices& lane : resultVectors(node).lanes(point))
        lanes.push_back(reindex(expr, lane));
      lanes.resize(llvm::alignTo(lanes.size(), 4), literal(term->type, 0));
    }
    return lanes;
  };
  std::vector<Expr> totals(4 * vectors.size(), identityOf(node.combiner, term->type));
  std::vector<Expr> left;
  std::vector<Expr> right;
  for (int64_t tap = 0; tap < window.taps.count().max(); ++tap) {
    if (inHalves) {
      llvm::append_range(left, atTap(node.operands[0], tap));
      llvm::append_range(right, atTap(node.operands[1], tap));
      continue;
    }
    for (auto [total, value] : llvm::zip(totals, atTap(term, tap))) {
      total =
          accessor.computed(tap == 0 ? value : apply(operatorOf(node.combiner), {total, value}));
    }
  }
  return inHalves ? accessor.sumsOfHalfProducts(left, right, totals.size()) : totals;
}

class WindowFamily : public KernelFamily {
 public:
  bool applies(const Node& node, unsigned packedAxis) const override {
    if ((node.primitive != Primitive::Reduce && node.primitive != Primitive::Contract) ||
        !isStatic(node.inner) || findsPosition(node.combiner)) {
      return false;
    }
    if (pointsOf(node.inner) <= kLargestUnrolledWindow) return true;
    // A depthwise convolution's weights are shared by many results, but by no other channel.
    return node.primitive == Primitive::Contract && !planMatmul(node, packedAxis) &&
           node.rank() > 0 && readsOnlyConstants(node.operands[1]) &&
           Window(node).taps.count().max() <= kLongestHalfSum &&
           pointsOf(node.shape) >
               pointsOf(node.iterationSpace().at(packedAxis)) * pointsOf(node.inner);
  }

  std::optional<Access> access(const Node& node, unsigned packedAxis) const override {
    return untiledAccess(node, packedAxis);
  }

  /// Neighbours along the last axis but the packed one share the overlap of their windows.
  std::vector<Candidate> candidates(const KernelContext& context) const override {
    const Node& node = context.node;
    const Window window(node);
    const int64_t taps = window.taps.count().max();
    if (context.runs != KernelContext::All ||
        (taps > kLargestUnrolledWindow && context.target.quirks.failsOnLongUnrolling))
      return {};
    const Costs::Tiles& costs = context.target.costs.tiles;
    const bool inHalves =
        node.primitive == Primitive::Contract && context.multipliesHalves() && taps > 1;
    const std::vector<Axis> axes = resultVectors(node).axes;
    std::vector<Candidate> candidates;
    for (const int64_t length : {1, 2, 3, 4}) {
      if (length > 1 && (axes.size() < 2 || length > axes[axes.size() - 2].extent.max())) break;
      const Strips strips(
          context, length == 1 ? std::vector<Strips::Side>()
                               : std::vector<Strips::Side>{{length, axes[axes.size() - 2].id}});
      const size_t loads = countLoads(node, window, strips);
      if (length > 1 && (inHalves ? 4 : 8) * length + 2 * std::min(loads, kMostLoads) / 3 + 8 >
                            context.target.preferences.registers)
        break;
      const auto vectors = static_cast<double>(length);
      const double line =
          static_cast<double>(loads) * (costs.fetchSlots + (inHalves ? 2 : 6)) +
          vectors * 4 * static_cast<double>(taps) * (inHalves ? costs.halfProductSlots : 1);
      const double slots = kStartSlots + static_cast<double>(window.lines.count().max()) * line +
                           vectors * kFinishSlots;
      candidates.push_back({strips.name(), strips.cost(slots), inHalves ? DType::F16 : DType::F32});
    }
    return candidates;
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const Node& node = shader.node;
    const Window window(node);
    const Strips strips(shader, choice.configuration);
    const bool inHalves = choice.arithmetic == DType::F16;
    if (inHalves) shader.useHalves();

    Accessor combine(shader, "combineLine");
    std::vector<Strips::Vector> vectors =
        strips.vectorsOf(combine.position("strip", strips.count()));
    const IntExpr line = combine.position("line", window.lines.count());
    combine.returnVectors(combineLine(combine, shader, inHalves, window, vectors, line));

    Accessor store(shader, "store");
    vectors = strips.vectorsOf(store.position("strip", strips.count()));
    const std::vector<Expr> totals =
        store.vectors("totals", node.accumulatorType(), vectors.size());
    for (size_t i = 0; i < vectors.size(); ++i) {
      storeResult(
          store, node, vectors[i].point,
          [&](size_t lane) { return std::vector{totals[4 * i + lane]}; }, vectors[i].exists);
    }
    store.returnNothing();

    defineCombiner(shader, node.combiner, node.accumulatorType());
    shader.define("LINES", window.lines.count());
    shader.define("STRIP_LENGTH", vectors.size());
    return strips.finish(shader, inHalves ? "half window" : "window", "window.glsl");
  }

  std::string versionOneKey(const KernelContext& context) const override {
    return concat("window ", context.node.iterationSpace(), " ", nameOf(context.node.dtype));
  }
};

}  // namespace

const KernelFamily& windowFamily() {
  static const WindowFamily kFamily;
  return kFamily;
}

}  // namespace vkc
