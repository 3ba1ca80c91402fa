#include "compiler/spirv/binary.h"

#include "spirv-tools/libspirv.hpp"

namespace vkc::spirv {
namespace {

struct Parser {
  llvm::ArrayRef<uint32_t> rest;
  std::vector<Instruction> instructions;
  uint32_t line = 0;

  void add(const spv_parsed_instruction_t& parsed) {
    Instruction instruction;
    instruction.op = static_cast<spv::Op>(parsed.opcode);
    instruction.type = parsed.type_id;
    instruction.result = parsed.result_id;
    instruction.words = rest.take_front(parsed.num_words);
    instruction.operands =
        instruction.words.drop_front(1 + (parsed.type_id != 0) + (parsed.result_id != 0));
    rest = rest.drop_front(parsed.num_words);
    for (const auto& operand : llvm::ArrayRef(parsed.operands, parsed.num_operands)) {
      if (operand.type == SPV_OPERAND_TYPE_ID || operand.type == SPV_OPERAND_TYPE_SCOPE_ID ||
          operand.type == SPV_OPERAND_TYPE_MEMORY_SEMANTICS_ID) {
        instruction.ids.push_back(parsed.words[operand.offset]);
      }
    }
    if (instruction.op == spv::OpLine) line = instruction.operands[1];
    instruction.line = line;
    instructions.push_back(std::move(instruction));
  }
};

}  // namespace

Expected<Binary> Binary::parse(llvm::ArrayRef<uint32_t> words) {
  if (words.size() < kHeaderWords) return fail("the SPIR-V has no header");
  static const spvtools::Context context(SPV_ENV_VULKAN_1_1);
  Parser parser{words.drop_front(kHeaderWords)};
  const auto add = [](void* self, const spv_parsed_instruction_t* parsed) {
    static_cast<Parser*>(self)->add(*parsed);
    return SPV_SUCCESS;
  };
  if (spvBinaryParse(context.CContext(), &parser, words.data(), words.size(), nullptr, add,
                     nullptr) != SPV_SUCCESS) {
    return fail("the SPIR-V is malformed");
  }

  Binary binary;
  binary.header_ = words.take_front(kHeaderWords);
  binary.instructions_ = std::move(parser.instructions);
  binary.definitions_.resize(binary.idBound());
  for (uint32_t i = 0; i < binary.instructions_.size(); ++i) {
    binary.definitions_.at(binary.instructions_[i].result) = i;
  }
  return binary;
}

std::optional<uint32_t> Binary::literal(uint32_t id) const {
  const Instruction& value = definition(id);
  if (value.op == spv::OpConstantNull) return 0;
  if (value.op == spv::OpConstant) return value.operands[0];
  return std::nullopt;
}

spv::StorageClass Binary::storageClassOf(uint32_t id) const {
  return static_cast<spv::StorageClass>(definition(definition(id).type).operands[0]);
}

const Instruction& Binary::pointeeOf(uint32_t id) const {
  return definition(definition(definition(id).type).operands[1]);
}

void LoopNest::follow(spv::Op op, llvm::ArrayRef<uint32_t> words) {
  if (op != spv::OpLabel) return;
  if (!merges.empty() && merges.back() == words[1]) merges.pop_back();
  // A loop starts with the block that declares it, which may hold its whole body.
  for (const uint32_t* at = words.end();; at += *at >> spv::WordCountShift) {
    const uint32_t next = *at & spv::OpCodeMask;
    if (next == spv::OpLoopMerge) merges.push_back(at[1]);
    if (next == spv::OpLabel || next == spv::OpFunctionEnd) return;
  }
}

void emit(Words& out, spv::Op op, llvm::ArrayRef<uint32_t> operands) {
  out.push_back(static_cast<uint32_t>(operands.size() + 1) << spv::WordCountShift | op);
  out.insert(out.end(), operands.begin(), operands.end());
}

}  // namespace vkc::spirv
