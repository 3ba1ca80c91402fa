// One program of a bundle, loaded onto a GPU.
#pragma once

#include "runtime-lite/src/method.h"
#include "runtime-lite/src/pipelines.h"
#include "runtime-lite/src/storage.h"

struct vkc_model {};

namespace vkc::lite {

class Model : public vkc_model {
 public:
  /// Loads the first program that suits the GPU and works on it.
  [[nodiscard]] static vkc_status load(Context& context, Bundle& bundle,
                                       const vkc_model_options& options,
                                       std::unique_ptr<Model>& model);

  Model(Context& context, Bundle& bundle, uint32_t programIndex, const vkc_model_options& options);
  ~Model();

  Context& context() const { return *context_; }
  const Bundle& bundle() const { return *bundle_; }
  const vkb::Program& program() const { return program_; }
  const vkb::Shader& shaderOf(const vkb::Dispatch& dispatch) const;
  const Pipelines& pipelines() const { return pipelines_; }
  Storage& storage() { return storage_; }
  VkSampler sampler() const { return sampler_; }
  bool polls() const { return poll_; }
  uint64_t submissionBudgetNs() const { return submissionBudgetNs_; }
  uint64_t allocatedBytes() const;
  bool writesState(const vkb::Dispatch& dispatch) const;

  /// Fails if a run cannot start: another is part-way through the shared scratch memory, or one has
  /// left the state half written.
  [[nodiscard]] vkc_status checkReady() const;
  [[nodiscard]] vkc_status reset();

  // A paced run is one that is submitted in parts.
  void beginPacedRun(const Method& method);
  void endPacedRun(bool damagedState);
  /// Any thread may call it.
  void cancel() { cancelled_ = true; }
  bool isCancelled() const { return cancelled_; }

  const Array<std::unique_ptr<Method>>& methods() const { return methods_; }
  /// A null `name` finds the only method, or else "forward".
  [[nodiscard]] vkc_status findMethod(const char* name, Method*& method) const;

  /// Records method `index` again, with buffers of the app's.
  [[nodiscard]] vkc_status bind(uint32_t index, const VkDescriptorBufferInfo* inputs,
                                const VkDescriptorBufferInfo* outputs, Method*& method);
  void unbind(const Method& method);

 private:
  vkc_status create(const vkc_model_options& options, LoadProgress& progress);
  vkc_status createMethods();
  vkc_status checkNoPacedRun() const;

  const Context::Reference context_;
  const Bundle::Reference bundle_;
  const uint32_t programIndex_;
  const vkb::Program& program_;
  const bool poll_;
  const uint64_t submissionBudgetNs_;
  const Method* pacedRun_ = nullptr;
  bool stateIsDamaged_ = false;
  std::atomic<bool> cancelled_{false};
  Pipelines pipelines_;
  Storage storage_;
  VkSampler sampler_ = VK_NULL_HANDLE;
  Array<std::unique_ptr<Method>> methods_;
  std::unique_ptr<Method> firstBound_;
};

}  // namespace vkc::lite
