#include "runtime-lite/src/model.h"

#include <cstring>

#include "runtime-lite/src/pipeline_cache.h"
#include "runtime-lite/src/program_choice.h"
#include "runtime-lite/src/self_test.h"

namespace vkc::lite {

namespace {

void warnOfAnotherVendor(const Context& context, const vkb::Program& program) {
  const VkPhysicalDeviceProperties& gpu = context.capabilities.properties;
  // A driver on the CPU needs no vendor's workarounds, and is how phones' bundles are tried out.
  if (gpu.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU) return;
  if (!isForAnotherVendor(program, context.capabilities)) return;
  context.log(VKC_LOG_WARNING,
              Text().append("program '%s' was made for another vendor's GPUs, and may give wrong "
                            "results on %s; add --target default when you compile it",
                            program.name()->c_str(), gpu.deviceName));
}

}  // namespace

vkc_status Model::load(Context& context, Bundle& bundle, const vkc_model_options& options,
                       std::unique_ptr<Model>& model) {
  ProgramChoice choice(bundle, context.capabilities);
  vkc_status status = VKC_OK;
  Text failure;
  LoadProgress progress(options);
  while (choice.next()) {
    if (status != VKC_OK) {
      context.log(VKC_LOG_WARNING, Text().append("%s; trying the next", failure.str()));
    }
    const char* name = choice.program().name()->c_str();
    std::unique_ptr<LoadedProgram> loaded;
    VKC_TRY(make(loaded, context, bundle, choice.index(), options));
    VKC_TRY(make(model, LoadedProgram::Reference(loaded.release())));
    status = model->create(options, progress);
    if (status == VKC_OK) {
      context.log(VKC_LOG_INFO, Text().append("loaded program '%s'", name));
      warnOfAnotherVendor(context, choice.program());
      return VKC_OK;
    }
    failure = Text().append("program '%s': %s", name, lastError());
    model.reset();
    if (status == VKC_ERROR_CANCELLED) return fail(status, "the load was cancelled");
    // Lack of memory counts too: that is how some shader compilers give up.
    const bool anotherMayWork = status == VKC_ERROR_DRIVER || status == VKC_ERROR_SELF_TEST ||
                                status == VKC_ERROR_OUT_OF_MEMORY;
    if (!anotherMayWork) break;
  }
  return status == VKC_OK ? choice.refuse() : fail(status, "%s", failure.str());
}

Model::Model(LoadedProgram::Reference loaded)
    : loaded_(std::move(loaded)),
      program_(loaded_->program),
      storage_(context(), bundle(), program_, &loaded_->storage) {}

Model::~Model() {
  cancel();
  // The methods go first, since they wait for runs that use the rest.
  while (firstBound_) unbind(*firstBound_);
  for (std::unique_ptr<Method>& method : methods_) method.reset();
}

vkc_status Model::create(const vkc_model_options& options, LoadProgress& progress) {
  PipelineCache cache(context(), options.pipeline_cache_path, bundle().checksum(), loaded_->index);
  const vkc_status status = [&] {
    VKC_TRY(loaded_->pipelines.create(cache.handle(), progress, [&] {
      VKC_TRY(loaded_->storage.create(&progress));
      return progress.reach(LoadProgress::kWeights, 1, 1);
    }));
    if (program_.images()->size() > 0) {
      const VkSamplerCreateInfo nearest = {VK_STRUCTURE_TYPE_SAMPLER_CREATE_INFO};
      VKC_TRY(context().make(context().vk.vkCreateSampler, nearest, loaded_->sampler,
                             "create a sampler"));
    }
    VKC_TRY(createStateAndMethods());
    VKC_TRY(runSelfTest(*this, options.self_test_runs, progress));
    return progress.reach(LoadProgress::kSelfTest, 1, 1);
  }();
  if (status == VKC_OK) cache.save();
  if (status == VKC_ERROR_CANCELLED) cache.restore();
  return status;
}

vkc_status Model::fork(std::unique_ptr<Model>& model) {
  VKC_TRY(make(model, loaded_->retain()));
  model->isFork_ = true;
  return model->createStateAndMethods();
}

vkc_status Model::createStateAndMethods() {
  VKC_TRY(storage_.create(/*progress=*/nullptr));
  VKC_TRY(methods_.allocate(program_.schedules()->size()));
  for (uint32_t i = 0; i < methods_.size(); ++i) {
    VKC_TRY(make(methods_[i], *this, i));
    VKC_TRY(methods_[i]->create());
  }
  return VKC_OK;
}

bool Model::writesState(const vkb::Dispatch& dispatch) const {
  const auto& descriptors = *shaderOf(dispatch).descriptors();
  for (uint32_t i = 0; i < descriptors.size(); ++i) {
    const vkb::Binding& binding = *dispatch.bindings()->Get(i);
    const auto isState = [&](vkb::Space space, const auto* list) {
      return binding.space() == space &&
             list->Get(binding.index())->lifetime() == vkb::Lifetime::State;
    };
    if (descriptors.Get(i)->writable() && (isState(vkb::Space::Buffer, program_.buffers()) ||
                                           isState(vkb::Space::Image, program_.images()))) {
      return true;
    }
  }
  return false;
}

vkc_status Model::checkNoPacedRun() const {
  if (!loaded_->pacedRun) return VKC_OK;
  return fail(VKC_ERROR_INVALID_ARGUMENT, "method '%s' is still running; wait for it first",
              loaded_->pacedRun->signature().name()->c_str());
}

vkc_status Model::checkReady() const {
  if (!stateIsDamaged_) return checkNoPacedRun();
  return fail(VKC_ERROR_INVALID_ARGUMENT,
              "a run was stopped after it had begun to write the state; reset the model first");
}

vkc_status Model::reset() {
  VKC_TRY(checkNoPacedRun());
  VKC_TRY(storage_.resetState());
  stateIsDamaged_ = false;
  return VKC_OK;
}

void Model::beginPacedRun(const Method& method) {
  loaded_->pacedRun = &method;
  cancelled_ = false;
}

void Model::endPacedRun(bool damagedState) {
  loaded_->pacedRun = nullptr;
  stateIsDamaged_ = damagedState;
}

uint64_t Model::allocatedBytes() const {
  uint64_t bytes = storage_.allocatedBytes() + (isFork_ ? 0 : loaded_->storage.allocatedBytes());
  for (const std::unique_ptr<Method>& method : methods_) bytes += method->allocatedBytes();
  for (const Method* bound = firstBound_.get(); bound; bound = bound->nextBound.get()) {
    bytes += bound->allocatedBytes();
  }
  return bytes;
}

const vkb::Shader& Model::shaderOf(const vkb::Dispatch& dispatch) const {
  return *bundle().root().shaders()->Get(program_.pipelines()->Get(dispatch.pipeline())->shader());
}

vkc_status Model::findMethod(const char* name, Method*& method) const {
  for (const std::unique_ptr<Method>& candidate : methods_) {
    if ((!name && methods_.size() == 1) ||
        std::strcmp(candidate->signature().name()->c_str(), name ? name : "forward") == 0) {
      method = candidate.get();
      return VKC_OK;
    }
  }
  Text names;
  for (const std::unique_ptr<Method>& candidate : methods_) {
    names.separate(", ").append("'%s'", candidate->signature().name()->c_str());
  }
  if (!name) return fail(VKC_ERROR_INVALID_ARGUMENT, "name one of the methods: %s", names.str());
  return fail(VKC_ERROR_INVALID_ARGUMENT, "there is no method '%s'; the model has %s", name,
              names.str());
}

vkc_status Model::bind(uint32_t index, const VkDescriptorBufferInfo* inputs,
                       const VkDescriptorBufferInfo* outputs, Method*& method) {
  std::unique_ptr<Method> bound;
  VKC_TRY(make(bound, *this, index));
  VKC_TRY(bound->create(inputs, outputs));
  method = bound.get();
  bound->nextBound = std::move(firstBound_);
  firstBound_ = std::move(bound);
  return VKC_OK;
}

void Model::unbind(const Method& method) {
  for (std::unique_ptr<Method>* link = &firstBound_; *link; link = &(*link)->nextBound) {
    if (link->get() == &method) {
      const std::unique_ptr<Method> removed = std::move(*link);
      *link = std::move(removed->nextBound);
      return;
    }
  }
}

}  // namespace vkc::lite
