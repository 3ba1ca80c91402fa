#include "compiler/codegen/families/shared/strips.h"

#include "llvm/ADT/StringExtras.h"

namespace vkc {
namespace {

std::vector<Strips::Side> sidesIn(llvm::StringRef configuration) {
  std::vector<Strips::Side> sides;
  for (const llvm::StringRef side : llvm::split(configuration, ", ")) {
    const auto [length, axis] = numbersIn<2>(side);
    if (length > 1) sides.push_back({length, static_cast<unsigned>(axis)});
  }
  return sides;
}

}  // namespace

Strips::Strips(const KernelContext& context, std::vector<Side> sides)
    : context_(context),
      sides_(std::move(sides)),
      strips_(resultVectors(context.node)),
      workgroupSize_(context.workgroupSize(
          hasVectorsToSpare(context) && !context.target.preferences.fewPipelines ? 256 : 128)) {
  for (const Side& side : sides_) {
    if (side.axis == context.packedAxis()) {
      strips_.width *= side.length;
    } else {
      Axis& axis =
          *llvm::find_if(strips_.axes, [&](const Axis& each) { return each.id == side.axis; });
      axis = {axis.id, ceilDiv(axis.extent, side.length), side.length};
    }
  }
}

Strips::Strips(const KernelContext& context, llvm::StringRef configuration)
    : Strips(context, sidesIn(configuration)) {}

std::string Strips::name() const {
  std::vector<std::string> sides;
  for (const Side& side : sides_) sides.push_back(concat(side.length, " along ", side.axis));
  return concat(sides.empty() ? "1 along 0" : llvm::join(sides, ", "), " by ", workgroupSize_);
}

std::vector<Strips::Vector> Strips::vectorsOf(const IntExpr& strip) const {
  const Node& node = context_.node;
  std::vector<Vector> vectors = {{pointAt(node, {{strips_, strip}}), boolLiteral(true)}};
  for (const auto& [length, axis] : sides_) {
    const int64_t step = axis == context_.packedAxis() ? 4 : 1;
    std::vector<Vector> longer;
    for (const Vector& first : vectors) {
      longer.push_back(first);
      for (int64_t i = 1; i < length; ++i) {
        Vector& next = longer.emplace_back(first);
        next.point[axis] = first.point[axis] + i * step;
        next.exists = apply(ExprKind::And, {first.exists, isLive(node, next.point, axis)});
      }
    }
    vectors = std::move(longer);
  }
  return vectors;
}

double Strips::cost(double slots) const {
  const Target& target = context_.target;
  // Layers that are to share a shader must choose alike, whether or not they fill the GPU.
  const int64_t least = target.preferences.fewPipelines ? 0 : target.preferences.busyInvocations;
  return static_cast<double>(std::max(count().max(), least)) * slots /
         target.costs.tiles.slotsPerMicrosecond;
}

ShaderSource Strips::finish(ShaderBuilder& shader, llvm::StringRef kernel,
                            llvm::StringRef file) const {
  shader.defineSharable("STRIPS", count());
  return shader.finish(concat(kernel, " ", name()), {file}, workgroupSize_,
                       ceilDiv(count(), workgroupSize_));
}

bool hasVectorsToSpare(const KernelContext& context) {
  return resultVectors(context.node).count().max() >=
         2 * int64_t{context.target.preferences.busyInvocations};
}

}  // namespace vkc
