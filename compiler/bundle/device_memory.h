// The buffers and images of one compilation, made as dispatches ask for them.
#pragma once

#include <map>
#include <tuple>

#include "compiler/bundle/contents.h"
#include "compiler/ir/core/module.h"
#include "llvm/ADT/DenseMap.h"

namespace vkc::bundle {

class DeviceMemory {
 public:
  DeviceMemory(const Module& module, DataSection& data, Compilation& out)
      : module_(module), data_(data), out_(out) {}

  /// The exact range of any node but a constant in a buffer.
  Binding bind(const Node& node);
  /// A range that holds these constants side by side, in order.
  Binding bindConstants(ArrayRef<const Node*> constants);

 private:
  BlobId blobOf(const Node& constant);
  Binding bindScratch(const Node& node);
  Binding bindState(unsigned index);
  /// Room at the end of the open buffer of that lifetime, or in a new one.
  Binding append(vkb::Lifetime lifetime, uint64_t size);
  Binding addImage(vkb::Lifetime lifetime, const Geometry& geometry, std::optional<BlobId> data);

  const Module& module_;
  DataSection& data_;
  Compilation& out_;

  llvm::DenseMap<const Node*, BlobId> blobs_;
  std::map<std::vector<BlobId>, Binding> constants_;
  std::map<unsigned, Binding> states_;
  /// From the numbers of plan_memory to those of the program.
  std::map<unsigned, uint32_t> scratchBuffers_;
  /// By offset, type, width and height.
  std::map<std::tuple<uint64_t, DType, int64_t, int64_t>, uint32_t> scratchImages_;
  std::map<vkb::Lifetime, uint32_t> openBuffers_;
};

}  // namespace vkc::bundle
