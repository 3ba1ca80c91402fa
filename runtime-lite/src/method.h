// One entry point of a model: its inputs and outputs, and the commands that were recorded for it.
#pragma once

#include "runtime-lite/src/commands.h"
#include "runtime-lite/src/convert.h"
#include "runtime-lite/src/course.h"
#include "runtime-lite/src/memory.h"
#include "runtime-lite/src/pacer.h"
#include "runtime-lite/src/shapes.h"

struct vkc_method {};

namespace vkc::lite {

class Model;

class Method : public vkc_method {
 public:
  /// What a library beside this one keeps for a method. It may use the method's memory until it is
  /// destroyed.
  struct Attachment {
    virtual ~Attachment() = default;
  };

  Method(Model& model, uint32_t index);
  ~Method();

  /// Allocates and records. `appInputs` and `appOutputs` are as in vkc_method_bind_buffers.
  [[nodiscard]] vkc_status create(const VkDescriptorBufferInfo* appInputs = nullptr,
                                  const VkDescriptorBufferInfo* appOutputs = nullptr);
  /// Records the dispatches into `commands`. With `profile`, they run one at a time, and its
  /// timestamps n and n + 1 are written before and after dispatch n.
  [[nodiscard]] vkc_status record(Commands& commands, const Timestamps* profile) const;

  Model& model() const { return model_; }
  uint32_t index() const { return index_; }
  const vkb::Method& signature() const { return signature_; }
  const vkb::Schedule& schedule() const { return schedule_; }
  const Shapes& shapes() const { return shapes_; }
  uint64_t allocatedBytes() const;
  /// The last run has finished and succeeded, so the GPU's memory holds valid sizes.
  bool hasResult() const { return hasResult_; }
  /// One of the sizes in Dispatch.groups, in the current run.
  int64_t groupCount(uint32_t size) const;
  /// The memory that a binding of this method stands for, unless it is an image.
  VkDescriptorBufferInfo rangeOf(const vkb::Binding& binding) const;

  /// The memory of an input, if the host may write it now. Once it is written, mark it.
  [[nodiscard]] vkc_status writableInput(uint32_t index, uint8_t*& data) const;
  void markInputSet(uint32_t index);
  /// Fails unless the host may read the output now.
  [[nodiscard]] vkc_status checkReadable(uint32_t index) const;

  // These are the calls of the C API. Without `rows`, the app's data is dense.
  [[nodiscard]] vkc_status setInputShape(uint32_t index, const int64_t* shape, uint32_t rank);
  [[nodiscard]] vkc_status setInput(uint32_t index, vkc_dtype dtype, const void* data, size_t size,
                                    const Rows* rows = nullptr);
  [[nodiscard]] vkc_status mapInput(uint32_t index, void** data);
  [[nodiscard]] vkc_status submit(const vkc_vulkan_semaphores& wait = {},
                                  const vkc_vulkan_semaphores& signal = {});
  [[nodiscard]] vkc_status wait(uint64_t timeoutNs);
  [[nodiscard]] vkc_status run();
  [[nodiscard]] vkc_status getOutput(uint32_t index, void* data, size_t size,
                                     const Rows* rows = nullptr) const;
  [[nodiscard]] vkc_status mapOutput(uint32_t index, const void** data) const;

  /// The model's next recording that has buffers of the app's.
  std::unique_ptr<Method> nextBound;
  std::unique_ptr<Attachment>& attachment() { return attachment_; }

 private:
  enum class InputState : uint8_t { Unset, Copied, KeptByApp };

  struct Output {
    /// What the shaders write.
    VkDescriptorBufferInfo bound = {};
    /// What the host reads; null if the buffer is the app's. It is a copy if it is not `bound`.
    const Resources::Entry* host = nullptr;
  };

  /// A command buffer costs a GPU more than a few small dispatches do. So the short body of a loop
  /// is also recorded as a lap, which is this many trips in one.
  static constexpr uint32_t kTripsInLap = 16;
  static constexpr uint32_t kLongestLapBody = 16;

  // In method_setup.cpp.
  vkc_status checkAppBuffer(const VkDescriptorBufferInfo& given, const vkb::Tensor& tensor) const;
  vkc_status createInputs(const VkDescriptorBufferInfo* appInputs);
  vkc_status createOutputs(const VkDescriptorBufferInfo* appOutputs);
  vkc_status createDescriptors();
  void writeDescriptors(const vkb::Dispatch& dispatch, VkDescriptorSet set) const;
  void recordDispatch(const Commands& commands, uint32_t index, VkPipeline& bound,
                      uint64_t& indirectOffset) const;
  vkc_status numberBuffers();
  bool hasLap(const vkb::Step& step) const;
  /// The number of the command buffer for the lap of `step`, or for the first lap after it.
  uint32_t lapBufferOf(const vkb::Step* step) const;
  vkc_status recordLap(Commands& commands, const vkb::Step& body) const;
  /// Whether the host reads a symbol once the dispatches up to `end` have run.
  bool endsBeforeRead(uint32_t end) const;
  void recordEnd(const Commands& commands) const;

  vkc_status checkIdle() const;
  vkc_status checkIndex(uint32_t index, bool isInput, bool onHost) const;
  vkc_status writeSizes();
  vkc_status checkFaults() const;
  vkc_status readSymbols();
  vkc_status submitNextPart(const vkc_vulkan_semaphores& signal);
  vkc_status submitPart(const vkc_vulkan_semaphores& wait, const vkc_vulkan_semaphores& signal);
  vkc_status waitForParts(uint64_t timeoutNs);
  vkc_status endPacedRun(vkc_status status);

  Model& model_;
  Context& context_;
  const uint32_t index_;
  const vkb::Method& signature_;
  const vkb::Schedule& schedule_;
  Shapes shapes_;
  Course course_;

  Resources hostWrites_;
  /// The checks come first, and then the symbols if the GPU computes any.
  Resources hostReads_;
  Resources gpuOutputs_;
  Array<VkDescriptorBufferInfo> inputRanges_;
  /// Null where the buffer is the app's.
  Array<uint8_t*> inputData_;
  Array<InputState> inputStates_;
  Array<Output> outputs_;
  const Resources::Entry* symbolBlock_ = nullptr;
  /// The sizes of the indirect dispatches' workgroup counts, three for each, and where they go.
  Array<uint32_t> indirectSizes_;
  const Resources::Entry* indirectGroups_ = nullptr;
  bool sharesWithApp_ = false;
  /// A run is paced: the host has work to do between its parts.
  bool isPaced_ = false;
  bool hasResult_ = false;

  VkDescriptorPool descriptorPool_ = VK_NULL_HANDLE;
  Array<VkDescriptorSet> descriptorSets_;
  /// Null unless the model has a budget and the method has dispatches.
  std::unique_ptr<Pacer> pacer_;
  /// For each dispatch, the number of the command buffer that it starts, or 0. Then one more.
  Array<uint32_t> bufferAt_;
  Commands commands_;
  /// It is last, so that it goes before the memory does.
  std::unique_ptr<Attachment> attachment_;
};

}  // namespace vkc::lite
