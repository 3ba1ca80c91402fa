#include "compiler/spirv/hoist.h"

#include <map>

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::spirv {
namespace {

bool isInteger(const Binary& module, uint32_t type) {
  const Instruction& definition = module.definition(type);
  if (definition.op == spv::OpTypeVector) return isInteger(module, definition.operands[0]);
  return definition.op == spv::OpTypeInt || definition.op == spv::OpTypeBool;
}

bool holdsSymbolsOrIds(const Binary& module, uint32_t pointer) {
  const spv::StorageClass storage = module.storageClassOf(pointer);
  return storage == spv::StorageClassUniform || storage == spv::StorageClassInput;
}

/// Floats stay where they are, since a kernel has already decided which to keep in registers.
bool isMovable(const Binary& module, const Instruction& instruction) {
  const spv::Op op = instruction.op;
  if (op == spv::OpAccessChain) return holdsSymbolsOrIds(module, instruction.result);
  if (op == spv::OpLoad) return holdsSymbolsOrIds(module, instruction.operands[0]);
  // The specification numbers each of these groups of instructions consecutively.
  const bool isArithmetic = (op >= spv::OpSNegate && op <= spv::OpSMod) ||
                            (op >= spv::OpLogicalEqual && op <= spv::OpSLessThanEqual) ||
                            (op >= spv::OpShiftRightLogical && op <= spv::OpNot);
  return (isArithmetic || op == spv::OpExtInst || op == spv::OpBitcast ||
          op == spv::OpCompositeConstruct || op == spv::OpCompositeExtract) &&
         isInteger(module, instruction.type);
}

/// For each instruction, the index of the one before which it could go; its own if it cannot move.
std::vector<size_t> earliestPlaces(const Binary& module) {
  const llvm::ArrayRef<Instruction> code = module.instructions();
  std::vector<size_t> places(code.size());
  // For each label, the end of the first block that branches to it.
  llvm::DenseMap<uint32_t, size_t> entries;
  std::vector<size_t> loopEntries;
  LoopNest loops;
  uint32_t label = 0;
  for (size_t i = 0; i < code.size(); ++i) {
    const Instruction& each = code[i];
    if (each.op == spv::OpLabel) label = each.result;
    if (each.op == spv::OpBranch || each.op == spv::OpBranchConditional ||
        each.op == spv::OpSwitch) {
      const bool followsMerge =
          code[i - 1].op == spv::OpLoopMerge || code[i - 1].op == spv::OpSelectionMerge;
      for (const uint32_t id : each.ids) entries.try_emplace(id, followsMerge ? i - 1 : i);
    }
    // A block may end one loop and start the next.
    if (each.op == spv::OpLabel && !loops.merges.empty() && loops.merges.back() == label)
      loopEntries.pop_back();
    loops.follow(each.op, each.words);
    loopEntries.resize(loops.merges.size(), entries.lookup(label));

    places[i] = i;
    if (loopEntries.empty() || !isMovable(module, each)) continue;
    size_t latest = 0;
    for (const uint32_t id : each.ids)
      latest = std::max(latest, places[&module.definition(id) - code.data()]);
    const auto entry = llvm::find_if(loopEntries, [&](size_t place) { return latest <= place; });
    if (entry != loopEntries.end()) places[i] = *entry;
  }
  return places;
}

/// An address that is another plus a literal would take a register to save what a load often does
/// for nothing. It moves only as far as its users need.
void keepOffsetsInPlace(const Binary& module, std::vector<size_t>& places) {
  const llvm::ArrayRef<Instruction> code = module.instructions();
  std::vector<size_t> firstUse(module.idBound(), code.size());
  for (size_t i = code.size(); i-- > 0;) {
    const Instruction& each = code[i];
    const auto isLiteral = [&](uint32_t id) { return module.literal(id).has_value(); };
    if (each.op == spv::OpIAdd && llvm::any_of(each.ids, isLiteral)) {
      places[i] = firstUse[each.result] < i ? std::max(places[i], firstUse[each.result]) : i;
    }
    if (places[i] == i) continue;
    for (const uint32_t id : each.ids) firstUse[id] = std::min(firstUse[id], places[i]);
  }
}

}  // namespace

Words withInvariantsHoisted(const Binary& module) {
  const llvm::ArrayRef<Instruction> code = module.instructions();
  std::vector<size_t> places = earliestPlaces(module);
  keepOffsetsInPlace(module, places);
  std::multimap<size_t, size_t> moved;
  for (size_t i = 0; i < code.size(); ++i) {
    if (places[i] != i) moved.emplace(places[i], i);
  }
  Words out = module.header().vec();
  for (size_t i = 0; i < code.size(); ++i) {
    for (const auto& [place, from] : llvm::make_range(moved.equal_range(i))) {
      llvm::append_range(out, code[from].words);
    }
    if (places[i] == i) llvm::append_range(out, code[i].words);
  }
  return out;
}

}  // namespace vkc::spirv
