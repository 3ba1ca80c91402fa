// One program of a bundle, loaded onto a GPU, with a state of its own.
#pragma once

#include "runtime-lite/src/loaded_program.h"
#include "runtime-lite/src/method.h"

struct vkc_model {};

namespace vkc::lite {

class Model : public vkc_model {
 public:
  /// Loads the first program that suits the GPU and works on it.
  [[nodiscard]] static vkc_status load(Context& context, Bundle& bundle,
                                       const vkc_model_options& options,
                                       std::unique_ptr<Model>& model);

  explicit Model(LoadedProgram::Reference loaded);
  ~Model();

  /// Makes a model that shares all but the state and the methods with this one.
  [[nodiscard]] vkc_status fork(std::unique_ptr<Model>& model);

  Context& context() const { return *loaded_->context; }
  const Bundle& bundle() const { return *loaded_->bundle; }
  const vkb::Program& program() const { return program_; }
  const vkb::Shader& shaderOf(const vkb::Dispatch& dispatch) const;
  const Pipelines& pipelines() const { return loaded_->pipelines; }
  Storage& storage() { return storage_; }
  VkSampler sampler() const { return loaded_->sampler; }
  bool polls() const { return loaded_->poll; }
  uint64_t submissionBudgetNs() const { return loaded_->submissionBudgetNs; }
  uint64_t allocatedBytes() const;
  bool writesState(const vkb::Dispatch& dispatch) const;

  /// Fails if a run cannot start: another is part-way through the shared scratch memory, or one has
  /// left the state half written.
  [[nodiscard]] vkc_status checkReady() const;
  [[nodiscard]] vkc_status checkNoPacedRun() const;
  [[nodiscard]] vkc_status reset();
  void setStateDamaged(bool isDamaged) { stateIsDamaged_ = isDamaged; }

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
  vkc_status createStateAndMethods();

  const LoadedProgram::Reference loaded_;
  const vkb::Program& program_;
  bool isFork_ = false;
  bool stateIsDamaged_ = false;
  std::atomic<bool> cancelled_{false};
  Storage storage_;
  Array<std::unique_ptr<Method>> methods_;
  std::unique_ptr<Method> firstBound_;
};

}  // namespace vkc::lite
