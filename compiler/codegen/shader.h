// From one node to the GLSL that computes it.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/core/dense_window.h"
#include "compiler/ir/core/node.h"
#include "compiler/target/target.h"
#include "llvm/ADT/DenseMap.h"

namespace vkc {

/// Where a shader finds its tensors in descriptor set 0.
struct ShaderInterface {
  struct Location {
    unsigned binding = 0;
    /// From the start of the bound range, a multiple of 16. Read-only buffers may share a binding.
    uint64_t byteOffset = 0;
    /// Set if only this part of an input or an output is bound.
    std::optional<DenseWindow> window;
  };

  /// The node itself, at binding 0, and each of its inputs. The tensor that a scatter overwrites
  /// is at binding 0 too. Binding numbers leave no gaps.
  llvm::DenseMap<const Node*, Location> tensors;
  /// The number after the last tensor's, for the uniform block of symbols if the shader reads one.
  unsigned symbolsBinding = 0;
};

/// Along one axis of a dispatch, on any device.
constexpr int64_t kMostGroups = 65535;

struct ShaderSource {
  /// The kernel and its configuration, such as "matmul 4x8".
  std::string name;
  /// Declares every binding of the interface. The same text is the same shader.
  std::string glsl;
  bool readsSymbols = false;
  uint32_t workgroupSize = 0;
  /// The size that the pipeline must be pinned to; 0 if the shader uses no subgroup operation.
  uint32_t subgroupSize = 0;
  /// Expressions of the symbols, each at most kMostGroups.
  std::array<IntExpr, 3> groups;
  /// See slices.h. If it is not 0, `groups` counts all workgroups along x until slicesOf cuts them.
  int64_t sliceGroups = 0;
  /// The node's arithmetic, and the part of the node's work that this dispatch does.
  uint64_t flops = 0;
  double share = 1;
  /// Decisions for `vkc inspect`, as key and value. Tuning reads "problem" and "configuration".
  std::vector<std::pair<std::string, std::string>> notes;
};

/// The dispatches of the kernels that select_kernels chose for `node` and this variant. In any run,
/// only those of one kernel have workgroups.
std::vector<ShaderSource> generateShaders(const Node& node, const ShaderInterface& interface,
                                          const Target& target, const Variant& variant);

}  // namespace vkc
