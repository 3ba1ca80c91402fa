// A bundle in memory. schema/bundle.fbs explains each field.
#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "compiler/bundle/data_section.h"
#include "compiler/spirv/reflect.h"
#include "schema/bundle_generated.h"

namespace vkc::bundle {

using Notes = std::vector<std::pair<std::string, std::string>>;

struct Binding {
  vkb::Space space = vkb::Space::Buffer;
  uint32_t index = 0;
  uint64_t offset = 0;
  uint64_t size = 0;

  auto operator<=>(const Binding&) const = default;
};

/// Whether it binds only a part of an input or an output.
inline bool isWindow(const Binding& binding) {
  return binding.space != vkb::Space::Buffer && binding.size != 0;
}

struct Buffer {
  struct Upload {
    BlobId data;
    uint64_t offset;
  };

  vkb::Lifetime lifetime;
  uint64_t size = 0;
  std::vector<Upload> uploads;
};

struct Image {
  vkb::Lifetime lifetime;
  vkb::ImageFormat format;
  uint32_t width = 0;
  uint32_t height = 0;
  std::optional<BlobId> data;
  /// Of its texels.
  uint64_t bytes = 0;
  std::optional<uint64_t> arenaOffset;
};

struct Shader {
  BlobId spirv;
  std::vector<spirv::Descriptor> descriptors;
  uint32_t workgroupSize = 0;
};

struct Pipeline {
  uint32_t shader = 0;
  uint32_t subgroupSize = 0;
  std::string name;
};

/// What the dispatches of one node have in common, in every program of a compilation.
struct Work {
  /// Without the uniform block of symbols.
  std::vector<Binding> bindings;
  /// The result is binding 0. This says that it replaces only some of the elements that are there.
  bool inPlace = false;
  std::vector<std::string> operators;
  uint64_t bytes = 0;
  unsigned stage = 0;
  unsigned wave = 0;
  Notes notes;
};

struct Dispatch {
  const Work* work = nullptr;
  uint32_t pipeline = 0;
  bool readsSymbols = false;
  std::array<uint32_t, 3> groups = {};
  bool barrierBefore = false;
  bool submitBefore = false;
  std::vector<uint32_t> discards;
  uint64_t flops = 0;
  uint64_t bytes = 0;
  /// The kernel's, which come before those of `work`.
  Notes notes;
};

struct Requirements {
  Features features;
  uint32_t subgroupSize = 0;
  uint32_t subgroupOperations = 0;
  Limits limits = {0, 0, 0, 0, 0, 0, 0, 0};
};

struct Program {
  std::string name;
  Requirements requirements;
  std::vector<Pipeline> pipelines;
  /// For each method.
  std::vector<std::vector<Dispatch>> schedules;
  std::vector<std::vector<vkb::Step>> steps;
};

/// The programs for one target, which differ only in their shaders.
struct Compilation {
  uint32_t vendorId = 0;
  std::vector<Buffer> buffers;
  std::vector<Image> images;
  std::optional<vkb::Binding> generator;
  /// For each method.
  std::vector<std::vector<Work>> work;
  Notes notes;
  std::vector<Program> programs;
};

struct KnownAnswer {
  struct Value {
    std::vector<uint32_t> shape;
    BlobId data;
  };

  uint32_t method = 0;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  float tolerance = 0;
};

struct Contents {
  std::vector<vkb::MethodT> methods;
  std::vector<Shader> shaders;
  std::vector<Compilation> compilations;
  std::vector<KnownAnswer> knownAnswers;
  std::vector<std::pair<std::string, BlobId>> entries;
  DataSection data;
};

}  // namespace vkc::bundle
