#include "tests/worst_driver/editor.h"

#include <cstring>
#include <utility>

namespace vkc::worst {
namespace {

constexpr size_t kHeaderWords = 5;
constexpr size_t kBoundWord = 3;

/// One that SPIR-V's header does not know has all of its words as operands.
Instruction parse(const uint32_t* words) {
  Instruction instruction{static_cast<spv::Op>(words[0] & spv::OpCodeMask)};
  const uint32_t* const end = words + (words[0] >> spv::WordCountShift);
  bool hasResult = false;
  bool hasType = false;
  spv::HasResultAndType(instruction.op, &hasResult, &hasType);
  if (hasType) instruction.type = *++words;
  if (hasResult) instruction.result = *++words;
  instruction.operands.assign(words + 1, end);
  return instruction;
}

void write(const Instruction& instruction, Words& out) {
  const size_t start = out.size();
  out.push_back(instruction.op);
  if (instruction.type) out.push_back(instruction.type);
  if (instruction.result) out.push_back(instruction.result);
  out.insert(out.end(), instruction.operands.begin(), instruction.operands.end());
  out[start] |= (out.size() - start) << spv::WordCountShift;
}

}  // namespace

Editor::Editor(const Words& module)
    : header_(module.begin(), module.begin() + kHeaderWords), bound_(module[kBoundWord]) {
  std::vector<Instruction>* section = &annotations_;
  for (size_t at = kHeaderWords; at < module.size(); at += module[at] >> spv::WordCountShift) {
    const Instruction instruction = parse(&module[at]);
    const auto& [op, type, result, operands] = instruction;
    if (op >= spv::OpTypeVoid && op <= spv::OpTypeFunction) section = &declarations_;
    if (op == spv::OpFunction) section = &functions_;
    if (op == spv::OpDecorate && operands[1] == spv::DecorationNoContraction) {
      exact_.insert(operands[0]);
    }
    if (op == spv::OpExtInstImport &&
        std::strcmp(reinterpret_cast<const char*>(operands.data()), "GLSL.std.450") == 0) {
      glsl_ = result;
    }
    if (result) definitions_[result] = instruction;
    section->push_back(instruction);
  }
}

Words Editor::rewrite(const std::function<bool(const Instruction&)>& replace) {
  for (const Instruction& instruction : std::exchange(functions_, {})) {
    if (!replace(instruction)) add(instruction);
  }
  Words out = header_;
  out[kBoundWord] = bound_;
  for (const auto* section : {&annotations_, &declarations_, &functions_}) {
    for (const Instruction& instruction : *section) write(instruction, out);
  }
  return out;
}

Id Editor::typeOf(Id value) const {
  const auto found = definitions_.find(value);
  return found == definitions_.end() ? 0 : found->second.type;
}

uint32_t Editor::floatBits(Id value) const {
  auto type = definitions_.find(typeOf(value));
  if (type == definitions_.end()) return 0;
  if (type->second.op == spv::OpTypeVector) type = definitions_.find(type->second.operands[0]);
  return type->second.op == spv::OpTypeFloat ? type->second.operands[0] : 0;
}

Id Editor::declare(spv::Op op, Id type, const Words& operands) {
  for (const Instruction& each : declarations_) {
    if (each.op == op && each.type == type && each.operands == operands) return each.result;
  }
  const Id result = bound_++;
  declarations_.push_back(definitions_[result] = {op, type, result, operands});
  return result;
}

Id Editor::typeLike(Id value, Id scalar) {
  const Instruction& type = definition(typeOf(value));
  return type.op == spv::OpTypeVector ? declare(type.op, 0, {scalar, type.operands[1]}) : scalar;
}

Id Editor::constant(Id type, uint32_t bits) {
  const Instruction& vector = definition(type);
  if (vector.op != spv::OpTypeVector) return declare(spv::OpConstant, type, {bits});
  return declare(spv::OpConstantComposite, type,
                 Words(vector.operands[1], constant(vector.operands[0], bits)));
}

Id Editor::add(spv::Op op, Id type, const Words& operands) {
  const Id result = bound_++;
  add(definitions_[result] = {op, type, result, operands});
  return result;
}

void Editor::add(const Instruction& instruction) { functions_.push_back(instruction); }

void Editor::forbidContraction(Id result) {
  annotations_.push_back({spv::OpDecorate, 0, 0, {result, spv::DecorationNoContraction}});
}

}  // namespace vkc::worst
