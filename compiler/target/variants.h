// The programs that a bundle may hold for one target.
#pragma once

#include <vector>

#include "compiler/target/target.h"

namespace vkc {

/// Best first. Each subgroup size, and then none, comes with all the target's features and with
/// ever fewer of them. The last variant needs nothing but the target's limits.
std::vector<Variant> variantsOf(const Target& target);

/// The variant with all the features that the target has at that size, which may be 0.
Variant bestVariant(const Target& target, uint32_t subgroupSize);

/// `target` with `variant` for its best.
Target narrowedTo(Target target, const Variant& variant);

/// True if `offered` has each feature of `needed`.
bool covers(const Features& offered, const Features& needed);
/// Adds to `features` those of `more`.
void addFeatures(Features& features, const Features& more);

}  // namespace vkc
