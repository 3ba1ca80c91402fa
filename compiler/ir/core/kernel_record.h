// What select_kernels decides for a node. Packing, padding and code generation read it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/core/dtype.h"
#include "compiler/ir/core/layout.h"
#include "compiler/ir/integers/int_expr.h"

namespace vkc {

/// One dispatch.
struct KernelChoice {
  /// A name from compiler/codegen/families.def, such as "matmul".
  std::string family;
  /// The type in which it multiplies: F32, F16, or I8 for dot products of bytes.
  DType arithmetic = DType::F32;
  /// The family's own parameters, such as "4x8 by 16x8x1".
  std::string configuration;
  /// 1, or an expression of symbols that is 0 in the runs that another choice takes.
  IntExpr enabled = 1;
  /// The key of the tuning entry that chose it, if any did.
  std::string tunedBy;

  /// Such as "matmul f16 4x8 by 16x8x1".
  std::string name() const { return family + ' ' + nameOf(arithmetic).str() + ' ' + configuration; }
};

/// A kernel reads a constant fastest in `layout`.
struct LayoutWish {
  /// The constant's place in Node::inputs().
  unsigned input = 0;
  Layout layout;
  /// Where the readers of one constant disagree, the highest wins.
  double priority = 0;
};

struct KernelRecord {
  /// Exactly one is enabled in each run. There are none until the pass has run.
  std::vector<KernelChoice> choices;
  std::vector<LayoutWish> wishes;
  /// The inner axis along which whole vectors of the first two operands are multiplied, so that
  /// both must be zero past its end.
  std::optional<unsigned> dotAxis;
};

}  // namespace vkc
