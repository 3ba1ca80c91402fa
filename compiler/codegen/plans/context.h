// What a kernel is chosen and generated for.
#pragma once

#include "compiler/ir/core/node.h"
#include "compiler/ir/core/queries.h"
#include "compiler/target/half_products.h"
#include "compiler/target/target.h"

namespace vkc {

/// Of four 32-bit lanes, as kernels keep them in shared memory.
constexpr int64_t kVectorBytes = 16;

struct KernelContext {
  /// A product with a dynamic number of rows may have a dispatch for each of two cases.
  enum Runs : uint8_t { All, FewRows, ManyRows };

  /// It has its layout, and so have its inputs but for constants.
  const Node& node;
  const Target& target;
  const Variant& variant;
  Runs runs = All;

  unsigned packedAxis() const { return node.layout->packedAxis; }
  bool multipliesHalves() const { return usesHalfProducts(node, target, variant.features); }
  /// The largest workgroup that the target allows, up to `wanted`. A `pinned` one is whole
  /// subgroups, if the variant has any.
  unsigned workgroupSize(unsigned wanted, bool pinned = false) const;
};

}  // namespace vkc
