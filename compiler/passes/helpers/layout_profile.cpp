#include "compiler/passes/helpers/layout_profile.h"

#include <algorithm>
#include <cmath>

#include "compiler/codegen/selection.h"
#include "compiler/ir/core/geometry.h"
#include "compiler/target/half_products.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

float elementBytesOf(DType dtype) { return static_cast<float>(std::min(bitWidth(dtype), 32U)) / 8; }

}  // namespace

LayoutProfile makeProfile(const Node& node, ArrayRef<Node*> inputs, const Target& target) {
  const bool isBytes =
      node.computesBytes() || (node.primitive == Primitive::State && node.dtype == DType::I8);
  const bool isNarrow = node.dtype == DType::F16 || isBytes;
  // Only a buffer packs bytes.
  const Storage storage = isBytes ? Storage::Buffer : Storage::Texture;
  LayoutProfile profile{.elementBytes = isNarrow ? elementBytesOf(node.dtype) : 4.0F,
                        .denseRowsAreAligned = node.rank() != 0 && mod(node.shape.back(), 4) == 0};
  profile.multipliesHalves = node.primitive == Primitive::Contract && node.dtype == DType::F16 &&
                             usesHalfProducts(node, target, target.features);
  for (unsigned axis = 0; axis < std::max(node.rank(), 1U); ++axis) {
    Geometry geometry(node.dtype, node.shape, {storage, axis});
    LayoutProfile::Packing& packing = profile.packings.emplace_back(LayoutProfile::Packing{
        .bytes = static_cast<float>(geometry.byteSize()),
        .fitsBinding = geometry.byteSize() <= target.limits.storageBufferBytes,
        .fitsImage =
            storage == Storage::Texture &&
            std::max(geometry.imageWidth(), geometry.imageHeight()) <= target.limits.imageExtent,
        .traffic = std::vector<Traffic>(inputs.size())});
    if (!node.isComputed()) continue;
    const std::optional<Access> access = accessOf(node, axis);
    packing.work = access ? static_cast<float>(access->work) : INFINITY;
    if (!access) continue;
    for (const Read& read : access->reads) {
      auto elements = static_cast<float>(read.elements);
      if (read.source->primitive == Primitive::Constant) {
        packing.work +=
            elements * elementBytesOf(read.source->dtype) * (read.vectorAxes.empty() ? kGather : 1);
        continue;
      }
      Traffic& traffic = packing.traffic[llvm::find(inputs, read.source) - inputs.begin()];
      traffic.elements += elements;
      for (unsigned i = 0; i < read.source->rank(); ++i) {
        if (llvm::is_contained(read.vectorAxes, i)) traffic.inVectors[i] += elements;
      }
    }
  }
  profile.canFitBinding = llvm::any_of(profile.packings, [](const LayoutProfile::Packing& packing) {
    return packing.fitsBinding && std::isfinite(packing.work);
  });
  return profile;
}

}  // namespace vkc
