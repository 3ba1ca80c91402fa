// What a shader needs from its pipeline and from the device, as its SPIR-V says.
#pragma once

#include <vector>

#include "compiler/spirv/binary.h"
#include "compiler/target/target.h"

namespace vkc::spirv {

struct Descriptor {
  /// In the order of schema/bundle.fbs.
  enum Type : uint8_t { StorageBuffer, UniformBuffer, StorageImage, SampledImage };

  Type type = StorageBuffer;
  bool writable = false;
};

/// The bindings of set 0, by number. One that is declared under several types is writable if any
/// of them is. Give it the module before optimisation, which drops those that are not used.
Expected<std::vector<Descriptor>> reflectDescriptors(const Binary& module);

uint32_t countOf(llvm::ArrayRef<Descriptor> descriptors, Descriptor::Type type);

struct Needs {
  Features features;
  /// VkSubgroupFeatureFlags.
  uint32_t subgroupOperations = 0;
  /// The capabilities that no program can state as a requirement.
  std::vector<uint32_t> otherCapabilities;
  uint32_t workgroupSize[3] = {1, 1, 1};
  uint32_t sharedMemoryBytes = 0;
};

Needs reflectNeeds(const Binary& module);

}  // namespace vkc::spirv
