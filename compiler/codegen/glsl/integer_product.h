// A contraction of two quantised tensors, on dot products of packed bytes.
//
// The depth is taken in blocks within which neither side's scale or zero point changes. So a block
// is summed exactly, in integers, and only that sum is converted and scaled.
#pragma once

#include <array>

#include "compiler/codegen/glsl/accessor.h"
#include "compiler/codegen/plans/axis_group.h"
#include "compiler/ir/core/dequantization.h"

namespace vkc {

class IntegerProduct {
 public:
  /// One operand over one block.
  struct Block {
    /// Ints of four bytes each, as Accessor::dotOfBytes takes them.
    std::vector<Expr> words;
    /// Null if there is none.
    Expr zeroPoint;
    Expr scale;
  };

  /// Absent unless the variant has the instruction and the node is such a contraction.
  static std::optional<IntegerProduct> match(const KernelContext& context);

  /// The depth, a block at a time. Only an unscaled product may have a last word that is partial.
  const AxisGroup& blocks() const { return blocks_; }
  /// Whether the whole depth can be summed in an Int.
  bool isUnscaled() const { return isUnscaled_; }
  /// The block of `operand` that starts at `point`.
  Block load(Accessor& accessor, unsigned operand, const Indices& point) const;
  /// The Float sum of the products of a block of the first operand and one of the second.
  static Expr multiply(Accessor& accessor, const Block& a, const Block& b);
  /// `total` plus that sum. If the product is unscaled, the total may be an Int.
  static Expr addProducts(Accessor& accessor, const Expr& total, const Block& a, const Block& b);

 private:
  std::array<Dequantization, 2> operands_;
  AxisGroup blocks_;
  bool isUnscaled_ = false;
};

}  // namespace vkc
