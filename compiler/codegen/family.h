// A kernel family: one algorithm, with all that the compiler needs to know of it. Each has a file
// in families/ and a line in families.def. docs/adding-a-kernel.md walks through one.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "compiler/codegen/glsl/shader_builder.h"
#include "compiler/codegen/plans/access.h"

namespace vkc {

/// One way in which a family can compute a node.
struct Candidate {
  /// What `generate` needs to know, as numbers among words. Tuning files hold it.
  std::string configuration;
  /// An estimate, by which the candidates of one family are ranked.
  double cost = 0;
  DType arithmetic = DType::F32;
};

class KernelFamily {
 public:
  virtual ~KernelFamily() = default;

  /// Whether the algorithm suits `node` if it is packed along `packedAxis`, on some GPU at least.
  /// The other functions are called only if it does.
  virtual bool applies(const Node& node, unsigned packedAxis) const = 0;

  /// What the kernel would read and compute with that packing, from which layouts are chosen.
  /// Absent if it cannot write that layout.
  virtual std::optional<Access> access(const Node& node, unsigned packedAxis) const = 0;

  /// Empty if the program lacks something that the kernel needs. Constants may have no layout yet.
  virtual std::vector<Candidate> candidates(const KernelContext& context) const = 0;

  /// The layouts in which `choice` reads its constants fastest. By default, those that let it fetch
  /// whole vectors.
  virtual std::vector<LayoutWish> wishes(const KernelContext& context,
                                         const KernelChoice& choice) const;

  /// See KernelRecord::dotAxis. A kernel without one must go by true extents.
  virtual std::optional<unsigned> dotAxis(const Node&) const { return std::nullopt; }

  /// Whether the kernel of a scatter keeps nothing of the tensor that it overwrites.
  virtual bool ignoresBase(const Node&) const { return false; }

  /// `choice` is one of the candidates.
  virtual ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const = 0;

  /// What tuning files of version 1 call the problem. Later families have no such name.
  virtual std::string versionOneKey(const KernelContext&) const { return ""; }
};

struct NamedFamily {
  llvm::StringRef name;
  const KernelFamily& family;
};

/// In order of preference.
ArrayRef<NamedFamily> kernelFamilies();
/// It must exist.
const KernelFamily& familyOf(const KernelChoice& choice);

#define VKC_KERNEL_FAMILY(name, function) const KernelFamily& function();
#include "compiler/codegen/families.def"

/// The first `count` numbers of a configuration: 4, 8 and 64 for "4x8 by 64".
template <size_t count>
std::array<int64_t, count> numbersIn(llvm::StringRef configuration) {
  std::array<int64_t, count> numbers = {};
  for (int64_t& number : numbers) {
    configuration = configuration.substr(configuration.find_first_of("0123456789"));
    configuration.consumeInteger(10, number);
  }
  return numbers;
}

}  // namespace vkc
