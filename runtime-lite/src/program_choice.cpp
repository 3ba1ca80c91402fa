#include "runtime-lite/src/program_choice.h"

#include <algorithm>
#include <cinttypes>

namespace vkc::lite {
namespace {

/// What a program's tables show it to use. It is held to this as well as to what it declares.
struct Usage {
  uint64_t invocations = 0;
  uint64_t subgroups = 0;
  uint64_t bufferBytes = 0;
  uint64_t imageExtent = 0;
  uint64_t spirvVersion = 0;
  /// By vkb::DescriptorType.
  uint64_t descriptors[4] = {};

  uint64_t count(vkb::DescriptorType type) const { return descriptors[static_cast<int>(type)]; }
};

void raise(uint64_t& most, uint64_t value) { most = std::max(most, value); }

Usage usageOf(const Bundle& bundle, const vkb::Program& program) {
  Usage usage;
  for (const vkb::Pipeline* pipeline : *program.pipelines()) {
    const vkb::Shader& shader = *bundle.root().shaders()->Get(pipeline->shader());
    raise(usage.invocations, shader.workgroup_size());
    raise(usage.spirvVersion, bundle.spirvVersion(pipeline->shader()));
    if (const uint32_t width = pipeline->required_subgroup_size()) {
      raise(usage.subgroups, shader.workgroup_size() / width);
    }
    uint64_t counts[4] = {};
    for (const vkb::Descriptor* descriptor : *shader.descriptors()) {
      const auto type = static_cast<int>(descriptor->type());
      raise(usage.descriptors[type], ++counts[type]);
    }
  }
  for (const vkb::Image* image : *program.images()) {
    raise(usage.imageExtent, std::max(image->width(), image->height()));
  }
  for (uint32_t i = 0; i < program.schedules()->size(); ++i) {
    const vkb::Method& method = *bundle.root().methods()->Get(i);
    for (const vkb::Dispatch* dispatch : *program.schedules()->Get(i)->dispatches()) {
      for (const vkb::Binding* binding : *dispatch->bindings()) {
        if (binding->size() != 0) {
          raise(usage.bufferBytes, binding->size());
        } else if (binding->space() == vkb::Space::Input) {
          raise(usage.bufferBytes, boundBytes(*method.inputs()->Get(binding->index())));
        } else if (binding->space() == vkb::Space::Output) {
          raise(usage.bufferBytes, boundBytes(*method.outputs()->Get(binding->index())));
        }
      }
    }
  }
  return usage;
}

constexpr auto kMixedDots = static_cast<uint32_t>(vkb::Feature::MixedDotProduct);

// Each of these returns true if the need is met, and otherwise says why not in `reason`.

bool meetsSubgroups(const vkb::Requirements& needs, const Capabilities& has, Text& reason) {
  const uint32_t size = needs.subgroup_size();
  if (size != 0 && !has.promisesSubgroupSize(size)) {
    reason.append("subgroups of %u, and the GPU", size);
    if (has.sizeControl.maxSubgroupSize == 0) {
      reason.append(" reports %u but cannot pin it", has.subgroups.subgroupSize);
    } else {
      const uint32_t least = has.sizeControl.minSubgroupSize;
      const uint32_t most = has.sizeControl.maxSubgroupSize;
      reason.append("'s range is %u to %u%s", least, most,
                    size >= least && size <= most ? " but cannot be pinned" : "");
    }
    return false;
  }
  if (needs.subgroup_operations() & ~has.subgroupOperations()) {
    reason.append("the subgroup operations 0x%x, and the GPU has 0x%x", needs.subgroup_operations(),
                  has.subgroupOperations());
    return false;
  }
  return true;
}

bool meetsFeatures(const vkb::Requirements& needs, const Capabilities& has, Text& reason) {
  const uint32_t offered = (has.features & static_cast<uint32_t>(vkb::Feature::ANY)) | kMixedDots;
  if (const uint32_t missing = static_cast<uint32_t>(needs.features()) & ~offered) {
    const char* name = vkb::EnumNameFeature(static_cast<vkb::Feature>(missing & (~missing + 1)));
    reason.append("the feature %s, which the GPU lacks", name[0] ? name : "of a later runtime");
    return false;
  }
  for (uint32_t i = 0; i < sizeOf(needs.matrix_shapes()); ++i) {
    const vkb::MatrixShape& shape = *needs.matrix_shapes()->Get(i);
    const auto same = [&](const vkc_matrix_shape& other) {
      const vkb::MatrixType type =
          other.dtype == VKC_DTYPE_INT8 ? vkb::MatrixType::Int8 : vkb::MatrixType::Float16;
      return shape.type() == type && shape.m() == other.m && shape.n() == other.n &&
             shape.k() == other.k;
    };
    if (std::none_of(has.matrixShapes.begin(), has.matrixShapes.end(), same)) {
      reason.append("%s matrices of %ux%ux%u, which the GPU lacks",
                    vkb::EnumNameMatrixType(shape.type()), shape.m(), shape.n(), shape.k());
      return false;
    }
  }
  return true;
}

bool meetsLimits(const vkb::Requirements& needs, const Usage& usage, const Capabilities& has,
                 Text& reason) {
  using vkb::DescriptorType;
  const VkPhysicalDeviceLimits& limits = has.properties.limits;
  const uint32_t spirvMinor = has.apiVersion >= VK_API_VERSION_1_3   ? 6
                              : has.apiVersion >= VK_API_VERSION_1_2 ? 5
                                                                     : 3;
  const struct {
    const char* what;
    uint32_t declared;
    uint64_t used;
    uint32_t offered;
  } rows[] = {
      {"invocations in a workgroup", needs.workgroup_invocations(), usage.invocations,
       has.workgroupInvocations()},
      {"subgroups in a workgroup", needs.workgroup_subgroups(), usage.subgroups,
       has.canPinSubgroups() ? has.sizeControl.maxComputeWorkgroupSubgroups : UINT32_MAX},
      {"bytes of shared memory", needs.shared_memory_bytes(), 0, limits.maxComputeSharedMemorySize},
      {"bytes in a storage buffer", needs.storage_buffer_bytes(), usage.bufferBytes,
       limits.maxStorageBufferRange},
      {"storage buffers in a shader", needs.storage_buffers(),
       usage.count(DescriptorType::StorageBuffer), limits.maxPerStageDescriptorStorageBuffers},
      {"uniform buffers in a shader", 0, usage.count(DescriptorType::UniformBuffer),
       limits.maxPerStageDescriptorUniformBuffers},
      {"storage images in a shader", needs.storage_images(),
       usage.count(DescriptorType::StorageImage), limits.maxPerStageDescriptorStorageImages},
      {"sampled images in a shader", needs.sampled_images(),
       usage.count(DescriptorType::SampledImage),
       std::min(limits.maxPerStageDescriptorSampledImages, limits.maxPerStageDescriptorSamplers)},
      {"texels along an image", needs.image_extent(), usage.imageExtent,
       limits.maxImageDimension2D},
      {"as its minor version of SPIR-V", 0, (usage.spirvVersion >> 8) & 0xff, spirvMinor},
  };
  for (const auto& row : rows) {
    const uint64_t needed = std::max<uint64_t>(row.declared, row.used);
    if (needed > row.offered) {
      reason.append("%" PRIu64 " %s, and the GPU has %u", needed, row.what, row.offered);
      return false;
    }
  }
  return true;
}

constexpr uint32_t kRanks = 8;

/// Programs of a lower rank are tried first.
uint32_t rankOf(const vkb::Program& program, const Capabilities& has) {
  const auto needs = static_cast<uint32_t>(program.requirements()->features());
  const bool emulated =
      (needs & kMixedDots) != 0 ? !has.acceleratesMixedDots : (needs & has.emulatedFeatures) != 0;
  return (isForAnotherVendor(program, has) ? 4 : 0) + (emulated ? 2 : 0) +
         (program.vendor_id() == 0 ? 1 : 0);
}

}  // namespace

bool isForAnotherVendor(const vkb::Program& program, const Capabilities& has) {
  return program.vendor_id() != 0 && program.vendor_id() != has.properties.vendorID;
}

bool ProgramChoice::next() {
  const uint32_t count = bundle_.root().programs()->size();
  while (step_ < kRanks * count) {
    const uint32_t rank = step_ / count;
    index_ = step_++ % count;
    if (rankOf(program(), capabilities_) != rank) continue;

    const vkb::Requirements& needs = *program().requirements();
    Text reason;
    if (meetsSubgroups(needs, capabilities_, reason) &&
        meetsFeatures(needs, capabilities_, reason) &&
        meetsLimits(needs, usageOf(bundle_, program()), capabilities_, reason)) {
      return true;
    }
    reasons_.separate("; ").append("'%s' needs %s", program().name()->c_str(), reason.str());
  }
  return false;
}

vkc_status ProgramChoice::refuse() const {
  return fail(VKC_ERROR_UNSUPPORTED,
              "no program can run on %s: %s. Compile it for this GPU, or with no target options",
              capabilities_.properties.deviceName, reasons_.str());
}

}  // namespace vkc::lite
