// A Map, or a reduction over a window that is small enough to write out, as those of pooling and
// depthwise convolution are: kernels/map.glsl.
#include "compiler/codegen/family.h"
#include "compiler/codegen/glsl/operands.h"
#include "compiler/codegen/plans/matmul_plan.h"
#include "compiler/ir/core/combiner.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {

namespace {

/// Longer unrolling has exhausted the memory of PowerVR's shader compiler.
constexpr int64_t kLargestUnrolledWindow = 25;

/// The whole of a small reduction at one point of the result, written out.
Expr unrollWindow(const Node& node, Indices point) {
  Expr term = reducedTerm(node);
  std::vector<Expr> terms;
  for (int64_t tap = 0; tap < elementCount(node.inner).max(); ++tap) {
    llvm::copy(unflatten(tap, node.inner), point.begin() + node.rank());
    terms.push_back(reindex(term, point));
  }
  return terms.empty() ? identityOf(node.combiner, term->type) : combineAll(node.combiner, terms);
}

const char* kernelName(const Node& node) {
  return node.primitive == Primitive::Map ? "map" : "window";
}

class Map : public KernelFamily {
 public:
  bool applies(const Node& node, unsigned /*packedAxis*/) const override {
    if (node.primitive == Primitive::Map) return true;
    return (node.primitive == Primitive::Reduce || node.primitive == Primitive::Contract) &&
           isStatic(node.inner) && pointsOf(node.inner) <= kLargestUnrolledWindow &&
           !findsPosition(node.combiner);
  }

  std::optional<Access> access(const Node& node, unsigned packedAxis) const override {
    return untiledAccess(node, packedAxis);
  }

  /// Each is "VECTORS along AXIS by WORKGROUP_SIZE". Two vectors along the packed axis make halves
  /// into 16-byte accesses; two along another share the overlap of their windows. Either pays only
  /// while there is work enough to go round.
  std::vector<Candidate> candidates(const KernelContext& context) const override {
    if (context.runs != KernelContext::All) return {};
    const Node& node = context.node;
    const AxisGroup vectors = resultVectors(node);
    const bool plenty =
        vectors.count().max() >= 2 * int64_t{context.target.preferences.busyInvocations};
    std::vector<Candidate> candidates;
    const auto add = [&](int64_t strip, unsigned axis, double cost) {
      candidates.push_back(
          {concat(strip, " along ", axis, " by ", context.workgroupSize(plenty ? 256 : 128)),
           cost});
    };
    add(1, 0, 1);
    if (!vectors.axes.empty() && mod(vectors.axes.back().extent, 8) == 0 &&
        node.dtype == DType::F16) {
      add(2, vectors.vectorAxis(), plenty ? 0.6 : 2);
    }
    if (node.primitive != Primitive::Map && vectors.axes.size() > 1) {
      const Axis& axis = vectors.axes[vectors.axes.size() - 2];
      if (mod(axis.extent, 2) == 0) add(2, axis.id, plenty ? 0.5 : 2);
    }
    return candidates;
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const Node& node = shader.node;
    const auto [length, along, workgroup] = numbersIn<3>(choice.configuration);
    AxisGroup strips = resultVectors(node);
    // From one vector of a strip to the next.
    int64_t step = 1;
    if (length > 1 && along == strips.vectorAxis()) {
      step = 4;
      strips.width *= length;
    } else if (length > 1) {
      Axis& axis = strips.axes[strips.axes.size() - 2];
      axis = {axis.id, floorDiv(axis.extent, length), length};
    }

    Accessor compute(shader, "computeStrip");
    Indices point = pointAt(node, {{strips, compute.position("strip", strips.count())}});
    for (int64_t i = 0; i < length; ++i) {
      if (i != 0) point[along] = point[along] + step;
      storeResult(compute, node, point, [&](size_t, const Indices& lane) {
        return std::vector{unrollWindow(node, lane)};
      });
    }
    compute.returnNothing();

    shader.define("STRIPS", strips.count());
    return shader.finish(concat(kernelName(node), " ", choice.configuration), {"map.glsl"},
                         workgroup, ceilDiv(strips.count(), workgroup));
  }

  std::string versionOneKey(const KernelContext& context) const override {
    const Node& node = context.node;
    return concat(kernelName(node), " ", node.iterationSpace(), " ", nameOf(node.dtype));
  }
};

}  // namespace

const KernelFamily& mapFamily() {
  static const Map kFamily;
  return kFamily;
}

}  // namespace vkc
