#include "compiler/codegen/kernels.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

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

/// The result's vectors, cut so that an invocation takes `strip` neighbours along some axis.
struct Tiling {
  AxisGroup strips;
  unsigned axis = 0;
  int64_t strip = 1;
  /// From one vector of a strip to the next.
  int64_t step = 1;
  unsigned workgroupSize = 0;
  double cost = 0;

  std::string name() const { return concat(strip, " along ", axis, " by ", workgroupSize); }
};

/// Two vectors along the packed axis make halves into 16-byte accesses; two along another share
/// the overlap of their windows. Either pays only while there is work enough to go round.
std::vector<Tiling> tilingsOf(const ShaderBuilder& shader) {
  const Node& node = shader.node;
  AxisGroup vectors = resultVectors(node);
  bool plenty = vectors.count().max() >= 2 * int64_t{shader.target.preferences.busyInvocations};
  unsigned workgroup = shader.workgroupSize(plenty ? 256 : 128);
  std::vector<Tiling> tilings{{.strips = vectors, .workgroupSize = workgroup, .cost = 1}};
  if (vectors.axes.empty()) return tilings;

  if (mod(vectors.axes.back().extent, 8) == 0 && node.dtype == DType::F16) {
    tilings.push_back({vectors, vectors.vectorAxis(), 2, 4, workgroup, plenty ? 0.6 : 2});
    tilings.back().strips.width = 8;
  }
  if (node.primitive != Primitive::Map && vectors.axes.size() > 1) {
    AxisGroup strips = vectors;
    Axis& axis = strips.axes[strips.axes.size() - 2];
    if (mod(axis.extent, 2) != 0) return tilings;
    axis = {axis.id, floorDiv(axis.extent, 2), 2};
    tilings.push_back({strips, axis.id, 2, 1, workgroup, plenty ? 0.5 : 2});
  }
  return tilings;
}

}  // namespace

ShaderSource generateMap(ShaderBuilder& shader) {
  const Node& node = shader.node;
  llvm::StringRef kernel = node.primitive == Primitive::Map ? "map" : "window";
  Tiling tiling = shader.choose(concat(kernel, " ", node.iterationSpace(), " ", nameOf(node.dtype)),
                                tilingsOf(shader));
  IntExpr count = tiling.strips.count();

  Accessor compute(shader, "computeStrip");
  Indices point = pointAt(node, {{tiling.strips, compute.position("strip", count)}});
  for (int64_t i = 0; i < tiling.strip; ++i) {
    if (i != 0) point[tiling.axis] = point[tiling.axis] + tiling.step;
    storeResult(compute, node, point,
                [&](size_t, const Indices& lane) { return std::vector{unrollWindow(node, lane)}; });
  }
  compute.returnNothing();

  shader.define("STRIPS", count);
  return shader.finish(concat(kernel, " ", tiling.name()), {"map.glsl"}, tiling.workgroupSize,
                       ceilDiv(count, tiling.workgroupSize));
}

}  // namespace vkc
