#include "compiler/target/variants.h"

#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// A subgroup of one or two invocations saves nothing over shared memory.
constexpr uint32_t kSmallestUsefulSubgroup = 4;

/// The order in which features are given up: the rarest first.
constexpr void (*kRetreats[])(Features&) = {
    [](Features& features) { features.matrixShapes.clear(); },
    [](Features& features) { features.integerDotProduct = features.int8 = false; },
    [](Features& features) { features.mixedDotProduct = false; },
    [](Features& features) { features.float16 = features.storage16 = false; },
};

bool hasShape(const Features& features, const MatrixShape& shape) {
  return llvm::any_of(features.matrixShapes, [&](const MatrixShape& each) {
    return each.type == shape.type && each.m == shape.m && each.n == shape.n && each.k == shape.k;
  });
}

}  // namespace

std::vector<Variant> variantsOf(const Target& target) {
  std::vector<Variant> variants;
  const auto add = [&](const Variant& variant) {
    if (variants.empty() || variants.back().subgroupSize != variant.subgroupSize ||
        !covers(variant.features, variants.back().features)) {
      variants.push_back(variant);
    }
  };
  const auto addSize = [&](uint32_t size) {
    Variant variant = bestVariant(target, size);
    add(variant);
    for (const auto retreat : kRetreats) {
      retreat(variant.features);
      add(variant);
    }
  };
  for (const uint32_t size : target.subgroupSizes) {
    if (size >= kSmallestUsefulSubgroup) addSize(size);
  }
  addSize(0);
  add(Variant());
  return variants;
}

Variant bestVariant(const Target& target, uint32_t subgroupSize) {
  Variant variant{subgroupSize, target.features};
  if (subgroupSize == 0 || !target.preferences.cooperativeMatrices)
    variant.features.matrixShapes.clear();
  return variant;
}

Target narrowedTo(Target target, const Variant& variant) {
  target.subgroupSizes.assign(variant.subgroupSize != 0, variant.subgroupSize);
  target.features = variant.features;
  return target;
}

bool covers(const Features& offered, const Features& needed) {
  return offered.float16 >= needed.float16 && offered.storage16 >= needed.storage16 &&
         offered.int8 >= needed.int8 && offered.integerDotProduct >= needed.integerDotProduct &&
         offered.mixedDotProduct >= needed.mixedDotProduct &&
         offered.preserveNan >= needed.preserveNan &&
         llvm::all_of(needed.matrixShapes,
                      [&](const MatrixShape& shape) { return hasShape(offered, shape); });
}

void addFeatures(Features& features, const Features& more) {
  features.float16 |= more.float16;
  features.storage16 |= more.storage16;
  features.int8 |= more.int8;
  features.integerDotProduct |= more.integerDotProduct;
  features.mixedDotProduct |= more.mixedDotProduct;
  features.preserveNan |= more.preserveNan;
  for (const MatrixShape& shape : more.matrixShapes) {
    if (!hasShape(features, shape)) features.matrixShapes.push_back(shape);
  }
}

}  // namespace vkc
