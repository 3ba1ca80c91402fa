// Strips: the few vectors of the result that one invocation computes, so that they share loads and
// the arithmetic on their coordinates.
#pragma once

#include "compiler/codegen/family.h"
#include "compiler/codegen/plans/axis_group.h"

namespace vkc {

class Strips {
 public:
  /// So many neighbouring vectors along an axis.
  struct Side {
    int64_t length = 1;
    unsigned axis = 0;
  };
  /// One vector of a strip. The last strip along an axis may lack some.
  struct Vector {
    Indices point;
    Expr exists;
  };

  Strips(const KernelContext& context, std::vector<Side> sides);
  /// From what `name` gave.
  Strips(const KernelContext& context, llvm::StringRef configuration);

  /// Such as "2 along 3 by 128", where the last number is the workgroup's size.
  std::string name() const;
  IntExpr count() const { return strips_.count(); }
  std::vector<Vector> vectorsOf(const IntExpr& strip) const;
  /// In microseconds, for strips that take so many instructions.
  double cost(double slots) const;
  /// Defines STRIPS, and ends the shader with `file`.
  ShaderSource finish(ShaderBuilder& shader, llvm::StringRef kernel, llvm::StringRef file) const;

 private:
  const KernelContext& context_;
  std::vector<Side> sides_;
  AxisGroup strips_;
  unsigned workgroupSize_ = 0;
};

/// Whether there are vectors enough for strips of two to fill the GPU.
bool hasVectorsToSpare(const KernelContext& context);

}  // namespace vkc
