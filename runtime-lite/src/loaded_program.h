// What a model shares with its forks: a program's pipelines, weights and scratch memory.
#pragma once

#include "runtime-lite/src/pipelines.h"
#include "runtime-lite/src/storage.h"

namespace vkc::lite {

class Method;

struct LoadedProgram : Shared<LoadedProgram> {
  LoadedProgram(Context& gpu, Bundle& file, uint32_t programIndex, const vkc_model_options& options)
      : context(gpu.retain()),
        bundle(file.retain()),
        index(programIndex),
        program(*file.root().programs()->Get(programIndex)),
        poll(options.poll),
        submissionBudgetNs(options.submission_budget_ns),
        pipelines(gpu, file, program),
        storage(gpu, file, program, /*common=*/nullptr) {}

  ~LoadedProgram() {
    if (sampler) context->vk.vkDestroySampler(context->device, sampler, nullptr);
  }

  const Context::Reference context;
  const Bundle::Reference bundle;
  const uint32_t index;
  const vkb::Program& program;
  const bool poll;
  const uint64_t submissionBudgetNs;
  Pipelines pipelines;
  Storage storage;
  VkSampler sampler = VK_NULL_HANDLE;
  /// The run that is submitted in parts, and has the scratch memory until its last.
  const Method* pacedRun = nullptr;
};

}  // namespace vkc::lite
