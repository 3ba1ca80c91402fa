// What the compiler knows of a GPU. Passes ask about these properties, never about the name.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/target/costs.h"

namespace vkc {

/// The defaults are the Android Baseline 2022 profile's.
struct Limits {
  uint32_t workgroupInvocations = 128;
  uint32_t sharedMemoryBytes = 16 << 10;
  uint64_t storageBufferBytes = 128 << 20;
  /// Descriptors of each kind in one shader.
  uint32_t storageBuffers = 4;
  uint32_t storageImages = 4;
  uint32_t sampledImages = 16;
  /// Width or height of a 2-D image.
  uint32_t imageExtent = 4096;
  /// Subgroups in one workgroup of a pinned pipeline.
  uint32_t workgroupSubgroups = 16;
};

/// A cooperative-matrix shape: (m x k) times (k x n).
struct MatrixShape {
  enum Type : uint8_t { Float16, Int8 };

  Type type = Float16;
  uint32_t m = 0;
  uint32_t n = 0;
  uint32_t k = 0;
};

/// What shaders may use beyond Vulkan 1.1. Each flag is a Feature of schema/bundle.fbs.
struct Features {
  bool float16 = false;
  bool storage16 = false;
  bool int8 = false;
  /// Dot products of signed bytes, and of unsigned by signed ones. Given both, kernels use the
  /// first.
  bool integerDotProduct = false;
  bool mixedDotProduct = false;
  bool preserveNan = false;
  std::vector<MatrixShape> matrixShapes;

  bool hasDotProducts() const { return integerDotProduct || mixedDotProduct; }
};

/// What is fast, rather than what is possible.
struct Preferences {
  /// Activations are read faster from textures than from buffers.
  bool textures = false;
  /// Products are faster in halves than in floats.
  bool halfProducts = true;
  /// The features' matrix shapes are used. Phones' drivers have been unreliable with them.
  bool cooperativeMatrices = true;
  /// Shared memory is ordinary memory behind a cache, so using much of it costs no occupancy.
  bool cachedSharedMemory = false;
  /// Layers of one kind share a general shader, which starts sooner and runs slower.
  bool fewPipelines = false;
  /// How many invocations it takes to keep the whole GPU busy.
  uint32_t busyInvocations = 32768;
  /// The sums that an invocation can keep in registers without losing occupancy.
  uint32_t accumulators = 32;
  /// The 32-bit registers that an invocation can have for the same, operands and addresses
  /// included.
  uint32_t registers = 64;
  /// The steps of an inner loop that are written out together. Their loads overlap, and so take
  /// registers.
  uint32_t unrolledSteps = 4;
  /// The most arithmetic in one submission, in billions of operations; 0 for no limit.
  uint32_t submissionGflops = 50;
  /// From this many weights, a layer with a dynamic number of rows gets a second kernel for few.
  uint32_t matrixVectorWeights = 1 << 20;
  /// The most bytes of weights that are joined to save a dispatch.
  uint32_t joinedWeightBytes = 32 << 20;
  /// The most weights of a layer whose every column computes the norm before it anew.
  uint32_t renormalizedWeights = 32 << 20;

  uint64_t submissionFlops() const { return submissionGflops * uint64_t{1'000'000'000}; }
};

struct Quirks {
#define VKC_QUIRK(member, key, byDefault) bool member = byDefault;
#include "compiler/target/quirks.def"
};

/// Choices among kernels, made by timing them on a device.
struct Tuning {
  /// The file that they are from, and the GPU that it names, if any.
  std::string path;
  std::string device;
  /// For each kernel's tuningKey, the name of its fastest KernelChoice.
  std::map<std::string, std::string> choices;
  /// Any other kernel takes the candidate with this place in its estimated ranking.
  unsigned candidate = 0;
};

struct Target {
  std::string name;
  /// The PCI vendor for whose devices its programs are tried first; 0 for none.
  uint32_t vendorId = 0;
  Limits limits;
  Features features;
  /// The sizes to build a pinned program for, best first. Those programs may use basic, arithmetic
  /// and shuffle operations.
  std::vector<uint32_t> subgroupSizes;
  Preferences preferences;
  Costs costs;
  Quirks quirks;
  Tuning tuning;
};

/// One program of a target. Variants share all but their shaders.
struct Variant {
  /// 0 if it uses no subgroup operation.
  uint32_t subgroupSize = 0;
  Features features;
};

}  // namespace vkc
