// The meaning of a bundle's metadata, checked before anything relies on it.
#pragma once

#include "schema/bundle_generated.h"

namespace vkc::lite {

constexpr uint32_t kMaxRank = 64;
constexpr uint32_t kMaxPrograms = 256;
constexpr uint32_t kMaxDescriptors = 1024;
constexpr int32_t kMaxGroups = 65535;

/// The first index, range or expression that is wrong or past a limit, or null if none is.
/// `bundle` has passed the FlatBuffers verifier.
const char* findFault(const vkb::Bundle& bundle, uint64_t dataBytes);

}  // namespace vkc::lite
