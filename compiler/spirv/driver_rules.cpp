#include "compiler/spirv/driver_rules.h"

#include "compiler/spirv/divergence.h"
#include "compiler/target/variants.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::spirv {
namespace {

/// What the rules about code look at.
struct Code {
  const Binary& module;
  const Instruction& instruction;
  bool divergent;
  const Quirks& quirks;
};

/// What the rules about needs look at.
struct Pipeline {
  const Needs& needs;
  llvm::ArrayRef<Descriptor> descriptors;
  const Limits& limits;
  const Variant& variant;
};

/// True if the instruction is an access chain that steps into a `container` by a non-literal.
bool indexesByVariable(const Code& code, spv::Op container) {
  const Binary& module = code.module;
  const Instruction& chain = code.instruction;
  if (chain.op != spv::OpAccessChain && chain.op != spv::OpInBoundsAccessChain) return false;
  const Instruction* type = &module.pointeeOf(chain.operands[0]);
  for (const uint32_t index : chain.operands.drop_front()) {
    const std::optional<uint32_t> literal = module.literal(index);
    if (!literal && type->op == container) return true;
    type = &module.definition(type->operands[type->op == spv::OpTypeStruct ? *literal : 0]);
  }
  return false;
}

bool indexesVector(const Code& code) {
  return code.instruction.op == spv::OpVectorExtractDynamic ||
         code.instruction.op == spv::OpVectorInsertDynamic ||
         indexesByVariable(code, spv::OpTypeVector);
}

bool indexesUniformArray(const Code& code) {
  if (!indexesByVariable(code, spv::OpTypeArray) && !indexesByVariable(code, spv::OpTypeMatrix)) {
    return false;
  }
  const spv::StorageClass storage = code.module.storageClassOf(code.instruction.result);
  return storage == spv::StorageClassUniform || storage == spv::StorageClassPushConstant;
}

bool isDivergentBarrier(const Code& code) {
  return code.instruction.op == spv::OpControlBarrier && code.divergent &&
         code.module.literal(code.instruction.operands[0]) != spv::ScopeSubgroup;
}

bool isSharedStruct(const Code& code) {
  if (code.instruction.op != spv::OpVariable ||
      code.instruction.operands[0] != spv::StorageClassWorkgroup) {
    return false;
  }
  const Instruction* type = &code.module.pointeeOf(code.instruction.result);
  while (type->op == spv::OpTypeArray) type = &code.module.definition(type->operands[0]);
  return type->op == spv::OpTypeStruct;
}

bool dependsOnUniform(const Binary& module, uint32_t id, llvm::DenseSet<uint32_t>& seen) {
  if (!seen.insert(id).second) return false;
  const Instruction& source = module.definition(id);
  if (source.op == spv::OpVariable) return source.operands[0] == spv::StorageClassUniform;
  return llvm::any_of(source.ids,
                      [&](uint32_t each) { return dependsOnUniform(module, each, seen); });
}

bool isDynamicMatrixLoop(const Code& code) {
  if (!code.quirks.failsOnDynamicMatrixLoops || code.instruction.op != spv::OpLoopMerge)
    return false;
  const uint32_t merge = code.instruction.operands[0];
  bool multiplies = false;
  bool isDynamic = false;
  llvm::DenseSet<uint32_t> seen;
  for (const Instruction* each = &code.instruction; each->result != merge; ++each) {
    multiplies |= each->op == kOpCooperativeMatrixMulAdd;
    if (each->op == spv::OpBranchConditional && llvm::is_contained(each->ids, merge)) {
      isDynamic |= dependsOnUniform(code.module, each->operands[0], seen);
    }
  }
  return multiplies && isDynamic;
}

std::string findExtraCapability(const Pipeline& pipeline) {
  const Needs& needs = pipeline.needs;
  if (!needs.otherCapabilities.empty()) return concat("capability ", needs.otherCapabilities[0]);
  if (!covers(pipeline.variant.features, needs.features)) return "a feature of another variant";
  return "";
}

std::string findExceededLimit(const Pipeline& pipeline) {
  const auto& [needs, descriptors, limits, variant] = pipeline;
  const uint32_t subgroups =
      variant.subgroupSize ? needs.workgroupSize[0] / variant.subgroupSize : 0;
  const std::tuple<const char*, uint32_t, uint32_t> uses[] = {
      {"invocations", needs.workgroupSize[0], limits.workgroupInvocations},
      {"invocations along y", needs.workgroupSize[1], 1},
      {"invocations along z", needs.workgroupSize[2], 1},
      {"subgroups", subgroups, limits.workgroupSubgroups},
      {"bytes of shared memory", needs.sharedMemoryBytes, limits.sharedMemoryBytes},
      {"storage buffers", countOf(descriptors, Descriptor::StorageBuffer), limits.storageBuffers},
      {"storage images", countOf(descriptors, Descriptor::StorageImage), limits.storageImages},
      {"sampled images", countOf(descriptors, Descriptor::SampledImage), limits.sampledImages},
  };
  for (const auto& [what, used, limit] : uses) {
    if (used > limit) return concat(used, " ", what, ", where the limit is ", limit);
  }
  return "";
}

std::string findUnpinnedSubgroups(const Pipeline& pipeline) {
  const uint32_t size = pipeline.variant.subgroupSize;
  const Needs& needs = pipeline.needs;
  if (size == 0) {
    const bool usesSubgroups = needs.subgroupOperations || !needs.features.matrixShapes.empty();
    return usesSubgroups ? "subgroup operations with no pinned size" : "";
  }
  if (needs.workgroupSize[0] % size == 0) return "";
  return concat(needs.workgroupSize[0], " invocations in subgroups of ", size);
}

struct Rule {
  const char* name;
  const char* forbids;
  const char* hardware;
  /// One of these two is set. `find` describes the fault, and gives "" if there is none.
  bool (*breaks)(const Code&);
  std::string (*find)(const Pipeline&);
};

constexpr Rule kRules[] = {
    {"vector-index", "a vector indexed by anything but a literal",
     "Adreno 740 crashes while it creates the pipeline, and Adreno 750 gives wrong data",
     indexesVector},
    {"uniform-array-index", "an array of a uniform or push-constant block indexed by a non-literal",
     "Adreno 720 and 740 crash while they create the pipeline", indexesUniformArray},
    {"divergent-barrier", "a barrier that some invocations of a workgroup may not reach",
     "Mali-G76 hangs", isDivergentBarrier},
    {"shared-struct", "a struct in shared memory", "Adreno 830 reads stale members after a barrier",
     isSharedStruct},
    {"dynamic-matrix-loop", "a loop of cooperative matrices whose trip count is from a uniform",
     "Xclipse crashes while it creates the pipeline", isDynamicMatrixLoop},
    {"capability", "a capability beyond the program's needs",
     "SwiftShader and desktop drivers crash on one that is not enabled", nullptr,
     findExtraCapability},
    {"limit", "more than the target's limits allow",
     "Adreno and PowerVR give wrong results, with no error", nullptr, findExceededLimit},
    {"full-subgroups", "subgroups that are not pinned and full",
     "the width on Adreno and Mali may differ from the one that is reported", nullptr,
     findUnpinnedSubgroups},
};

std::string describe(const Rule& rule, const std::string& detail) {
  return concat("driver rule '", rule.name, "' forbids ", rule.forbids, detail.empty() ? "" : ": ",
                detail, " (", rule.hardware, ")");
}

}  // namespace

std::optional<Violation> checkCode(const Binary& module, const Quirks& quirks) {
  const std::vector<bool> divergent = findDivergentInstructions(module);
  for (size_t i = 0; i < divergent.size(); ++i) {
    const Code code{module, module.instructions()[i], divergent[i], quirks};
    for (const Rule& rule : kRules) {
      if (rule.breaks && rule.breaks(code))
        return Violation{describe(rule, ""), code.instruction.line};
    }
  }
  return std::nullopt;
}

std::optional<Violation> checkNeeds(const Needs& needs, llvm::ArrayRef<Descriptor> descriptors,
                                    const Limits& limits, const Variant& variant) {
  for (const Rule& rule : kRules) {
    if (!rule.find) continue;
    const std::string detail = rule.find({needs, descriptors, limits, variant});
    if (!detail.empty()) return Violation{describe(rule, detail)};
  }
  return std::nullopt;
}

}  // namespace vkc::spirv
