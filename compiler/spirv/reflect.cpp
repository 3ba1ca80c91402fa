#include "compiler/spirv/reflect.h"

#include <map>
#include <spirv_cross.hpp>

#include "compiler/target/variants.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace vkc::spirv {
namespace {

/// The module's descriptors and their types, with an empty entry point. Older versions of
/// SPIRV-Cross throw on a cooperative-matrix type, even one that is not used.
Words interfaceOf(const Binary& module) {
  std::vector<bool> kept(module.idBound());
  for (const Instruction& instruction : llvm::reverse(module.instructions())) {
    if (instruction.op == spv::OpVariable) {
      const uint32_t storage = instruction.operands[0];
      kept[instruction.result] = storage == spv::StorageClassStorageBuffer ||
                                 storage == spv::StorageClassUniform ||
                                 storage == spv::StorageClassUniformConstant;
    }
    if (instruction.result == 0 || !kept[instruction.result]) continue;
    kept[instruction.type] = true;
    for (const uint32_t id : instruction.ids) kept[id] = true;
  }

  Words out(module.header().begin(), module.header().end());
  const uint32_t main = module.idBound();
  const uint32_t voidType = main + 1, mainType = main + 2, label = main + 3;
  out[3] = label + 1;
  constexpr uint32_t kMainName = 'm' | 'a' << 8 | 'i' << 16 | 'n' << 24;
  emit(out, spv::OpEntryPoint, {spv::ExecutionModelGLCompute, main, kMainName, 0});
  for (const Instruction& instruction : module.instructions()) {
    const bool decorates =
        instruction.op == spv::OpDecorate || instruction.op == spv::OpMemberDecorate;
    const uint32_t subject = decorates ? instruction.operands[0] : instruction.result;
    if (subject != 0 && kept[subject]) llvm::append_range(out, instruction.words);
  }
  emit(out, spv::OpTypeVoid, {voidType});
  emit(out, spv::OpTypeFunction, {mainType, voidType});
  emit(out, spv::OpFunction, {voidType, main, 0, mainType});
  emit(out, spv::OpLabel, {label});
  emit(out, spv::OpReturn, {});
  emit(out, spv::OpFunctionEnd, {});
  return out;
}

uint32_t byteSizeOf(const Binary& module, const Instruction& type) {
  switch (type.op) {
    case spv::OpTypeInt:
    case spv::OpTypeFloat:
      return type.operands[0] / 8;
    case spv::OpTypeVector:
    case spv::OpTypeMatrix:
      return byteSizeOf(module, module.definition(type.operands[0])) *
             llvm::PowerOf2Ceil(type.operands[1]);
    case spv::OpTypeArray:
      return byteSizeOf(module, module.definition(type.operands[0])) *
             module.literal(type.operands[1]).value_or(1);
    default:
      return 4;
  }
}

void addCapability(Needs& needs, uint32_t capability) {
  // The subgroup capabilities have the order of the bits of VkSubgroupFeatureFlags.
  if (capability >= spv::CapabilityGroupNonUniform &&
      capability <= spv::CapabilityGroupNonUniformQuad) {
    needs.subgroupOperations |= 1u << (capability - spv::CapabilityGroupNonUniform);
    return;
  }
  switch (capability) {
    case spv::CapabilityShader:
    case spv::CapabilityImageQuery:
    // The multiplications say which kinds and shapes are needed, and the memory model comes with
    // matrices.
    case spv::CapabilityDotProduct:
    case spv::CapabilityDotProductInput4x8Bit:
    case spv::CapabilityDotProductInput4x8BitPacked:
    case kCapabilityCooperativeMatrix:
    case spv::CapabilityVulkanMemoryModel:
      break;
    case spv::CapabilityFloat16:
      needs.features.float16 = true;
      break;
    case spv::CapabilityStorageBuffer16BitAccess:
      needs.features.storage16 = true;
      break;
    case spv::CapabilityInt8:
      needs.features.int8 = true;
      break;
    case spv::CapabilitySignedZeroInfNanPreserve:
      needs.features.preserveNan = true;
      break;
    default:
      needs.otherCapabilities.push_back(capability);
  }
}

/// A cooperative-matrix type's operands are its component, scope, rows and columns.
MatrixShape shapeOfProduct(const Binary& module, const Instruction& product) {
  const auto left = module.definition(module.definition(product.operands[0]).type).operands;
  const auto sum = module.definition(product.type).operands;
  const bool isFloat = module.definition(left[0]).op == spv::OpTypeFloat;
  const auto extent = [&](uint32_t id) { return module.literal(id).value_or(0); };
  return {isFloat ? MatrixShape::Float16 : MatrixShape::Int8, extent(sum[2]), extent(sum[3]),
          extent(left[3])};
}

}  // namespace

Expected<std::vector<Descriptor>> reflectDescriptors(const Binary& module) {
  const spirv_cross::Compiler compiler(interfaceOf(module));
  const spirv_cross::ShaderResources resources = compiler.get_shader_resources();
  const std::pair<Descriptor::Type, const spirv_cross::SmallVector<spirv_cross::Resource>*>
      kinds[] = {{Descriptor::StorageBuffer, &resources.storage_buffers},
                 {Descriptor::UniformBuffer, &resources.uniform_buffers},
                 {Descriptor::StorageImage, &resources.storage_images},
                 {Descriptor::SampledImage, &resources.sampled_images}};

  std::map<uint32_t, Descriptor> byBinding;
  for (const auto& [type, list] : kinds) {
    for (const spirv_cross::Resource& resource : *list) {
      const uint32_t binding = compiler.get_decoration(resource.id, spv::DecorationBinding);
      Descriptor& descriptor = byBinding.try_emplace(binding, Descriptor{type}).first->second;
      if (descriptor.type != type) return fail("binding ", binding, " is of two kinds");
      if (type == Descriptor::StorageBuffer) {
        descriptor.writable |=
            !compiler.get_buffer_block_flags(resource.id).get(spv::DecorationNonWritable);
      } else if (type == Descriptor::StorageImage) {
        descriptor.writable |= !compiler.has_decoration(resource.id, spv::DecorationNonWritable);
      }
    }
  }
  std::vector<Descriptor> descriptors;
  for (const auto& [binding, descriptor] : byBinding) {
    if (binding != descriptors.size()) return fail("binding ", descriptors.size(), " is missing");
    descriptors.push_back(descriptor);
  }
  return descriptors;
}

uint32_t countOf(llvm::ArrayRef<Descriptor> descriptors, Descriptor::Type type) {
  return llvm::count_if(descriptors, [&](const Descriptor& each) { return each.type == type; });
}

Needs reflectNeeds(const Binary& module) {
  Needs needs;
  for (const Instruction& instruction : module.instructions()) {
    const auto operands = instruction.operands;
    if (instruction.op == spv::OpCapability) {
      addCapability(needs, operands[0]);
    } else if (instruction.op == spv::OpExecutionMode &&
               operands[1] == spv::ExecutionModeLocalSize) {
      llvm::copy(operands.drop_front(2), needs.workgroupSize);
    } else if (instruction.op == spv::OpVariable && operands[0] == spv::StorageClassWorkgroup) {
      needs.sharedMemoryBytes = llvm::alignTo(needs.sharedMemoryBytes, 16) +
                                byteSizeOf(module, module.pointeeOf(instruction.result));
    } else if (instruction.op == spv::OpSUDot) {
      needs.features.mixedDotProduct = true;
    } else if (instruction.op >= spv::OpSDot && instruction.op <= spv::OpSUDotAccSat) {
      // The specification numbers the dot products of integers consecutively.
      needs.features.integerDotProduct = true;
    } else if (instruction.op == kOpCooperativeMatrixMulAdd) {
      addFeatures(needs.features, {.matrixShapes = {shapeOfProduct(module, instruction)}});
    }
  }
  return needs;
}

}  // namespace vkc::spirv
