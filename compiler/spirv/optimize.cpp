#include "compiler/spirv/optimize.h"

#include <cstring>

#include "compiler/spirv/hoist.h"
#include "llvm/ADT/DenseSet.h"
#include "spirv-tools/optimizer.hpp"

namespace vkc::spirv {
namespace {

using namespace spvtools;

/// Calls `visit` with the opcode and the words of each instruction, which is quicker than parsing.
void forEachInstruction(const Words& module,
                        llvm::function_ref<void(spv::Op, llvm::ArrayRef<uint32_t>)> visit) {
  for (size_t at = kHeaderWords; at < module.size(); at += module[at] >> spv::WordCountShift) {
    visit(static_cast<spv::Op>(module[at] & spv::OpCodeMask),
          {&module[at], module[at] >> spv::WordCountShift});
  }
}

unsigned countLoopsToUnroll(const Words& module) {
  unsigned count = 0;
  forEachInstruction(module, [&](spv::Op op, llvm::ArrayRef<uint32_t> words) {
    count += op == spv::OpLoopMerge && (words[3] & spv::LoopControlUnrollMask) != 0;
  });
  return count;
}

/// The capabilities and the extensions, which come first in a module.
llvm::ArrayRef<uint32_t> preambleOf(const Words& module, bool withExtensions = true) {
  size_t size = 0;
  forEachInstruction(module, [&](spv::Op op, llvm::ArrayRef<uint32_t> words) {
    if (op == spv::OpCapability || (withExtensions && op == spv::OpExtension)) size += words.size();
  });
  return {&module[kHeaderWords], size};
}

Words withPreamble(const Words& module, llvm::ArrayRef<uint32_t> preamble) {
  Words out(module.begin(), module.begin() + kHeaderWords);
  out.insert(out.end(), preamble.begin(), preamble.end());
  out.insert(out.end(), module.begin() + kHeaderWords + preambleOf(module).size(), module.end());
  return out;
}

MessageConsumer collectInto(std::string& log) {
  return [&log](spv_message_level_t, const char*, const spv_position_t&, const char* message) {
    log += concat("\n", message);
  };
}

using PassFactory = Optimizer::PassToken (*)();

Error runPasses(Words& module, llvm::ArrayRef<PassFactory> passes) {
  std::string log;
  Optimizer optimizer(SPV_ENV_VULKAN_1_1);
  optimizer.SetMessageConsumer(collectInto(log));
  for (const PassFactory create : passes) optimizer.RegisterPass(create());
  OptimizerOptions options;
  options.set_run_validator(false);
  if (!optimizer.Run(module.data(), module.size(), &module, options)) {
    return fail("SPIRV-Tools cannot optimise the shader:", log);
  }
  return Error::success();
}

/// Unless it is told not to, a driver may cancel (x + y) - y, or turn (x - c) * k into
/// x * k - c * k, which loses what the difference had. Only a product of two variables, and a sum
/// with a product for a term, are left free, so that they can fuse.
Words withExactArithmetic(const Words& module, const Quirks& quirks) {
  llvm::DenseSet<uint32_t> constants;
  llvm::DenseSet<uint32_t> products;
  Words decorations;
  const uint32_t* firstType = nullptr;
  LoopNest loops;
  forEachInstruction(module, [&](spv::Op op, llvm::ArrayRef<uint32_t> words) {
    auto reads = [&](const auto& ids) { return ids.contains(words[3]) || ids.contains(words[4]); };
    if (!firstType && op >= spv::OpTypeVoid && op <= spv::OpTypeFunction) firstType = words.data();
    if (op == spv::OpConstant || op == spv::OpConstantComposite) constants.insert(words[2]);
    const bool multiplies = op == spv::OpFMul || op == spv::OpVectorTimesScalar;
    if (multiplies) products.insert(words[2]);
    loops.follow(op, words);
    if (quirks.callsExactArithmetic && !loops.merges.empty()) return;
    const bool scales = (multiplies || op == spv::OpFDiv) && reads(constants);
    const bool adds = (op == spv::OpFAdd || op == spv::OpFSub) && !reads(products);
    if ((scales && quirks.distributesProducts) || (adds && quirks.reassociatesSums)) {
      emit(decorations, spv::OpDecorate, {words[2], spv::DecorationNoContraction});
    }
  });
  Words out = module;
  out.insert(out.begin() + (firstType - module.data()), decorations.begin(), decorations.end());
  return out;
}

Optimizer::PassToken createDeadCodePass() { return CreateAggressiveDCEPass(); }
Optimizer::PassToken createSplitArraysPass() { return CreateScalarReplacementPass(0); }
Optimizer::PassToken createUnrollPass() { return CreateLoopUnrollPass(true); }

/// Makes one function in SSA form, in which a loop's count can be seen.
constexpr PassFactory kFlatten[] = {
    CreateDeadBranchElimPass,   CreateMergeReturnPass,
    CreateInlineExhaustivePass, CreateEliminateDeadFunctionsPass,
    CreatePrivateToLocalPass,   CreateLocalSingleBlockLoadStoreElimPass,
    createSplitArraysPass,      CreateLocalAccessChainConvertPass,
    createDeadCodePass,         CreateSSARewritePass,
    CreateSimplificationPass,   CreateDeadBranchElimPass,
    createDeadCodePass,
};

/// The unroller leaves a loop of no rounds, and so every loop around it. Constant propagation
/// removes those first.
constexpr PassFactory kUnroll[] = {
    CreateCCPPass,    CreateDeadBranchElimPass, CreateSimplificationPass, CreateBlockMergePass,
    createUnrollPass, CreateSimplificationPass, CreateDeadBranchElimPass, CreateBlockMergePass,
};

/// Runs once the indices of arrays and vectors are literals.
constexpr PassFactory kFinish[] = {
    createSplitArraysPass,    CreateLocalAccessChainConvertPass,
    createDeadCodePass,       CreateSSARewritePass,
    CreateSimplificationPass, CreateDeadBranchElimPass,
    createDeadCodePass,       CreateBlockMergePass,
    CreateCompactIdsPass,
};

}  // namespace

Expected<Words> optimize(const Words& original, const Quirks& quirks, bool keepLines) {
  // The capability keeps SPIRV-Tools from folding x * 0 and from reassociating sums. Extensions are
  // hidden from it, because its passes silently do nothing on meeting one that they do not list.
  Words capabilities = preambleOf(original, /*withExtensions=*/false).vec();
  emit(capabilities, spv::OpCapability, {spv::CapabilitySignedZeroInfNanPreserve});
  Words module = withPreamble(original, capabilities);
  std::vector<PassFactory> first(std::begin(kFlatten), std::end(kFlatten));
  if (!keepLines) first.insert(first.begin(), CreateStripDebugInfoPass);
  if (Error error = runPasses(module, first)) return error;
  // A loop's count may become a literal only when another loop has been unrolled.
  constexpr unsigned kMaxRounds = 4;
  for (unsigned round = 0; round < kMaxRounds && countLoopsToUnroll(module) > 0; ++round) {
    if (Error error = runPasses(module, kUnroll)) return error;
  }
  if (Error error = runPasses(module, kFinish)) return error;
  module = withExactArithmetic(withPreamble(module, preambleOf(original)), quirks);
  Expected<Binary> binary = Binary::parse(module);
  if (!binary) return binary.takeError();
  return withInvariantsHoisted(*binary);
}

Error validate(const Words& module) {
  std::string log;
  SpirvTools tools(SPV_ENV_VULKAN_1_1);
  tools.SetMessageConsumer(collectInto(log));
  return tools.Validate(module) ? Error::success() : fail("the SPIR-V is not valid:", log);
}

Words withNanPreserved(const Words& module) {
  constexpr char kExtension[] = "SPV_KHR_float_controls";
  Words extension((sizeof(kExtension) + 3) / 4);
  std::memcpy(extension.data(), kExtension, sizeof(kExtension));

  Words out(module.begin(), module.begin() + kHeaderWords);
  spv::Op previous = spv::OpCapability;
  forEachInstruction(module, [&](spv::Op op, llvm::ArrayRef<uint32_t> words) {
    if (previous == spv::OpCapability && op != spv::OpCapability) {
      emit(out, spv::OpCapability, {spv::CapabilitySignedZeroInfNanPreserve});
      emit(out, spv::OpExtension, extension);
    }
    out.insert(out.end(), words.begin(), words.end());
    if (op == spv::OpEntryPoint) {
      emit(out, spv::OpExecutionMode, {words[2], spv::ExecutionModeSignedZeroInfNanPreserve, 32});
    }
    previous = op;
  });
  return out;
}

}  // namespace vkc::spirv
