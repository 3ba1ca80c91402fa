#include "compiler/spirv/divergence.h"

#include <array>

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::spirv {
namespace {

constexpr unsigned kNoBlock = ~0u;

struct Block {
  /// Positions of its label and its terminator.
  unsigned first = 0;
  unsigned last = 0;
  llvm::SmallVector<unsigned, 2> successors;
  llvm::SmallVector<unsigned, 2> predecessors;
  /// The first block that every path from this one passes through.
  unsigned postDominator = kNoBlock;
  bool divergent = false;
  bool splits = false;
};

bool isTerminator(spv::Op op) { return op >= spv::OpBranch && op <= spv::OpUnreachable; }

/// The blocks in order, and then an empty one to which every return leads.
std::vector<Block> buildBlocks(const Binary& module) {
  const auto instructions = module.instructions();
  std::vector<Block> blocks;
  llvm::DenseMap<uint32_t, unsigned> blockOfLabel;
  for (unsigned i = 0; i < instructions.size(); ++i) {
    if (instructions[i].op == spv::OpLabel) {
      blockOfLabel[instructions[i].result] = blocks.size();
      blocks.push_back({i});
    } else if (isTerminator(instructions[i].op)) {
      blocks.back().last = i;
    }
  }
  const unsigned exit = blocks.size();
  blocks.emplace_back();
  for (unsigned index = 0; index < exit; ++index) {
    Block& block = blocks[index];
    for (const uint32_t id : instructions[block.last].ids) {
      if (blockOfLabel.count(id)) block.successors.push_back(blockOfLabel[id]);
    }
    if (block.successors.empty()) block.successors.push_back(exit);
    for (const unsigned successor : block.successors)
      blocks[successor].predecessors.push_back(index);
  }
  return blocks;
}

/// The iterative algorithm of Cooper, Harvey and Kennedy, on the reversed graph.
void findPostDominators(std::vector<Block>& blocks) {
  const unsigned exit = blocks.size() - 1;
  std::vector<unsigned> postOrder, rank(blocks.size()), nextEdge(blocks.size()), stack = {exit};
  std::vector<bool> seen(blocks.size());
  while (!stack.empty()) {
    const unsigned top = stack.back();
    if (nextEdge[top] == blocks[top].predecessors.size()) {
      rank[top] = postOrder.size();
      postOrder.push_back(top);
      stack.pop_back();
    } else if (const unsigned next = blocks[top].predecessors[nextEdge[top]++]; !seen[next]) {
      seen[next] = true;
      stack.push_back(next);
    }
  }

  blocks[exit].postDominator = exit;
  for (bool changed = true; std::exchange(changed, false);) {
    for (const unsigned index : llvm::drop_begin(llvm::reverse(postOrder))) {
      unsigned common = kNoBlock;
      for (unsigned other : blocks[index].successors) {
        if (blocks[other].postDominator == kNoBlock) continue;
        if (common == kNoBlock) common = other;
        while (common != other) {
          unsigned& lower = rank[common] < rank[other] ? common : other;
          lower = blocks[lower].postDominator;
        }
      }
      changed |= std::exchange(blocks[index].postDominator, common) != common;
    }
  }
}

class Analysis {
 public:
  explicit Analysis(const Binary& module)
      : module_(module), blocks_(buildBlocks(module)), varying_(module.idBound()) {
    findPostDominators(blocks_);
    markVaryingMemory();
    do {
      changed_ = false;
      for (Block& block : llvm::MutableArrayRef<Block>(blocks_).drop_back()) visit(block);
    } while (changed_);
  }

  std::vector<bool> divergentInstructions() const {
    std::vector<bool> flags(module_.instructions().size());
    for (const Block& block : blocks_) {
      for (unsigned i = block.first; block.divergent && i <= block.last; ++i) flags[i] = true;
    }
    return flags;
  }

 private:
  /// A pointer counts as varying if what is loaded through it may vary.
  void markVaryingMemory() {
    llvm::DenseSet<uint32_t> uniform;
    for (const Instruction& instruction : module_.instructions()) {
      const auto operands = instruction.operands;
      if (instruction.op == spv::OpMemberDecorate && operands[2] == spv::DecorationNonWritable) {
        uniform.insert(operands[0]);
      } else if (instruction.op == spv::OpDecorate &&
                 (operands[1] == spv::DecorationNonWritable ||
                  (operands[1] == spv::DecorationBuiltIn &&
                   (operands[2] == spv::BuiltInWorkgroupId ||
                    operands[2] == spv::BuiltInNumWorkgroups)))) {
        uniform.insert(operands[0]);
      } else if (instruction.op == spv::OpVariable) {
        const Instruction& pointee = module_.pointeeOf(instruction.result);
        const bool mayVary =
            operands[0] == spv::StorageClassInput || operands[0] == spv::StorageClassWorkgroup ||
            operands[0] == spv::StorageClassStorageBuffer || pointee.op == spv::OpTypeImage;
        varying_[instruction.result] =
            mayVary && !uniform.count(instruction.result) && !uniform.count(pointee.result);
      }
    }
  }

  void markVarying(uint32_t id) {
    changed_ |= !varying_[id];
    varying_[id] = true;
  }

  uint32_t variableOf(uint32_t pointer) const {
    while (module_.definition(pointer).op != spv::OpVariable) {
      pointer = module_.definition(pointer).ids[0];
    }
    return pointer;
  }

  /// No one can write between two barriers that have only a load between them, so a variable that
  /// the workgroup shares has one value there.
  bool isLoadedInStep(unsigned position) const {
    const auto instructions = module_.instructions();
    const Instruction& load = instructions[position];
    if (load.op != spv::OpLoad || module_.definition(load.ids[0]).op != spv::OpVariable ||
        module_.storageClassOf(load.ids[0]) != spv::StorageClassWorkgroup) {
      return false;
    }
    return llvm::all_of(std::array{-1, 1}, [&](int step) {
      const Instruction* next = &load + step;
      while (next->op == spv::OpLine) next += step;
      return next->op == spv::OpControlBarrier &&
             module_.literal(next->operands[0]) == spv::ScopeWorkgroup;
    });
  }

  void visit(Block& block) {
    for (unsigned i = block.first + 1; i <= block.last; ++i) {
      const Instruction& instruction = module_.instructions()[i];
      const bool usesVarying =
          !isLoadedInStep(i) &&
          llvm::any_of(instruction.ids, [&](uint32_t id) { return varying_[id]; });
      const bool acrossSubgroup = instruction.op >= spv::OpGroupNonUniformElect &&
                                  instruction.op <= spv::OpGroupNonUniformQuadSwap;
      // A value of a divergent loop differs with the round in which an invocation left.
      if (!usesVarying && !acrossSubgroup && !block.divergent) continue;
      if (instruction.result != 0) markVarying(instruction.result);
      if (instruction.op == spv::OpStore) markVarying(variableOf(instruction.ids[0]));
      if (i == block.last && !block.divergent && !block.splits) split(block);
    }
  }

  /// Marks what lies between a branch on a varying value and the point where its paths meet.
  void split(Block& branch) {
    branch.splits = changed_ = true;
    std::vector<unsigned> pending(branch.successors.begin(), branch.successors.end());
    llvm::DenseSet<unsigned> seen = {branch.postDominator == kNoBlock ? exit()
                                                                      : branch.postDominator};
    while (!pending.empty()) {
      const unsigned index = pending.back();
      pending.pop_back();
      if (index == exit() || !seen.insert(index).second) continue;
      blocks_[index].divergent = true;
      llvm::append_range(pending, blocks_[index].successors);
    }
    if (branch.postDominator >= exit()) return;
    const Block& join = blocks_[branch.postDominator];
    for (unsigned i = join.first; i < join.last; ++i) {
      const Instruction& instruction = module_.instructions()[i];
      if (instruction.op == spv::OpPhi) markVarying(instruction.result);
    }
  }

  unsigned exit() const { return blocks_.size() - 1; }

  const Binary& module_;
  std::vector<Block> blocks_;
  std::vector<bool> varying_;
  bool changed_ = false;
};

}  // namespace

std::vector<bool> findDivergentInstructions(const Binary& module) {
  return Analysis(module).divergentInstructions();
}

}  // namespace vkc::spirv
