// A SPIR-V module as a list of instructions, for the analyses in this folder.
#pragma once

#include <cstdint>
#include <optional>
#include <spirv.hpp>
#include <vector>

#include "compiler/support/error.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

namespace vkc::spirv {

using Words = std::vector<uint32_t>;

constexpr size_t kHeaderWords = 5;

// SPV_KHR_cooperative_matrix is newer than some distributions' headers.
constexpr uint32_t kCapabilityCooperativeMatrix = 6022;
constexpr uint32_t kOpCooperativeMatrixMulAdd = 4459;

struct Instruction {
  spv::Op op = spv::OpNop;
  /// 0 if it has none.
  uint32_t type = 0;
  uint32_t result = 0;
  /// The whole instruction, and the part after the opcode, type and result.
  llvm::ArrayRef<uint32_t> words;
  llvm::ArrayRef<uint32_t> operands;
  /// The operands that are ids.
  llvm::SmallVector<uint32_t, 4> ids;
  /// The line of the source; 0 without debug information.
  uint32_t line = 0;
};

/// A view of words, which must outlive it.
class Binary {
 public:
  static Expected<Binary> parse(llvm::ArrayRef<uint32_t> words);

  llvm::ArrayRef<uint32_t> header() const { return header_; }
  llvm::ArrayRef<Instruction> instructions() const { return instructions_; }
  /// Every id is below this.
  uint32_t idBound() const { return header_[3]; }
  const Instruction& definition(uint32_t id) const { return instructions_[definitions_[id]]; }
  /// The value of a 32-bit constant. A specialisation constant has none.
  std::optional<uint32_t> literal(uint32_t id) const;
  /// The storage class and the type that the pointer `id` refers to.
  spv::StorageClass storageClassOf(uint32_t id) const;
  const Instruction& pointeeOf(uint32_t id) const;

 private:
  llvm::ArrayRef<uint32_t> header_;
  std::vector<Instruction> instructions_;
  std::vector<uint32_t> definitions_;
};

/// The loops around each instruction, for one who goes through a function in order.
struct LoopNest {
  /// The label at which each ends, the innermost last.
  std::vector<uint32_t> merges;

  /// `words` must lie in the module, since a label is told by the rest of its block.
  void follow(spv::Op op, llvm::ArrayRef<uint32_t> words);
};

/// Appends an instruction.
void emit(Words& out, spv::Op op, llvm::ArrayRef<uint32_t> operands);

}  // namespace vkc::spirv
