// What a method does once: its buffers, its descriptor sets and its recording.
#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "runtime-lite/src/method.h"
#include "runtime-lite/src/model.h"

namespace vkc::lite {
namespace {

constexpr VkBufferUsageFlags kStorage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;

/// A shader's scattered stores cross a discrete GPU's bus far more slowly than a copy does. From
/// this size on, that outweighs the copy's own start-up.
constexpr uint64_t kCopiedOutputBytes = 32 << 10;

VkDescriptorBufferInfo windowOf(const VkDescriptorBufferInfo& whole, const vkb::Binding& binding) {
  if (binding.size() == 0) return whole;
  return {whole.buffer, whole.offset + binding.offset(), binding.size()};
}

}  // namespace

Method::Method(Model& model, uint32_t index)
    : model_(model),
      context_(model.context()),
      index_(index),
      signature_(*model.bundle().root().methods()->Get(index)),
      schedule_(*model.program().schedules()->Get(index)),
      shapes_(signature_),
      course_(signature_, schedule_),
      hostWrites_(context_, Access::HostWrites),
      hostReads_(context_, Access::HostReads),
      gpuOutputs_(context_, Access::Gpu),
      commands_(context_) {}

Method::~Method() {
  if (commands_.pending()) static_cast<void>(wait(VKC_WAIT_FOREVER));
  if (descriptorPool_) {
    context_.vk.vkDestroyDescriptorPool(context_.device, descriptorPool_, nullptr);
  }
}

vkc_status Method::create(const VkDescriptorBufferInfo* appInputs,
                          const VkDescriptorBufferInfo* appOutputs) {
  VKC_TRY(shapes_.create());
  VKC_TRY(course_.create());
  VKC_TRY(createInputs(appInputs));
  VKC_TRY(createOutputs(appOutputs));
  VKC_TRY(createDescriptors());
  const uint32_t dispatches = schedule_.dispatches()->size();
  if (dispatches > 0 && model_.submissionBudgetNs() > 0) {
    VKC_TRY(make(pacer_, context_, model_.submissionBudgetNs()));
    VKC_TRY(pacer_->create(dispatches, shapes_.symbols().size()));
  }
  isPaced_ = pacer_ || course_.has(vkb::StepKind::Read);
  VKC_TRY(numberBuffers());
  return record(commands_, /*profile=*/nullptr);
}

vkc_status Method::numberBuffers() {
  const auto& dispatches = *schedule_.dispatches();
  VKC_TRY(bufferAt_.allocate(uint64_t{dispatches.size()} + 1));
  uint32_t last = 0;
  for (const vkb::Step& step : course_) {
    for (uint32_t i = step.a(); step.kind() == vkb::StepKind::Run && i < step.b(); ++i) {
      const bool starts = pacer_ || i == step.a() || dispatches.Get(i)->submit_before();
      if (starts && i > 0) bufferAt_[i] = ++last;
    }
  }
  bufferAt_[dispatches.size()] = last + 1;
  return VKC_OK;
}

uint64_t Method::allocatedBytes() const {
  return hostWrites_.allocatedBytes() + hostReads_.allocatedBytes() + gpuOutputs_.allocatedBytes();
}

vkc_status Method::checkAppBuffer(const VkDescriptorBufferInfo& given,
                                  const vkb::Tensor& tensor) const {
  const uint64_t alignment =
      context_.capabilities.properties.limits.minStorageBufferOffsetAlignment;
  if (given.range != VK_WHOLE_SIZE && given.range >= boundBytes(tensor) &&
      given.offset % alignment == 0) {
    return VKC_OK;
  }
  return fail(VKC_ERROR_INVALID_ARGUMENT,
              "the buffer for '%s' needs a stated range of at least %" PRIu64
              " bytes, at an offset that is a multiple of %" PRIu64,
              tensor.name()->c_str(), boundBytes(tensor), alignment);
}

vkc_status Method::createInputs(const VkDescriptorBufferInfo* appInputs) {
  const auto& inputs = *signature_.inputs();
  VKC_TRY(inputRanges_.allocate(inputs.size()));
  VKC_TRY(inputData_.allocate(inputs.size()));
  VKC_TRY(inputStates_.allocate(inputs.size()));
  VKC_TRY(hostWrites_.reserve(uint64_t{inputs.size()} + 2));
  for (uint32_t i = 0; i < inputs.size(); ++i) {
    if (appInputs && appInputs[i].buffer) {
      VKC_TRY(checkAppBuffer(appInputs[i], *inputs.Get(i)));
      inputRanges_[i] = {appInputs[i].buffer, appInputs[i].offset, boundBytes(*inputs.Get(i))};
      inputStates_[i] = InputState::KeptByApp;
      sharesWithApp_ = true;
    } else {
      VKC_TRY(hostWrites_.addBuffer(boundBytes(*inputs.Get(i)), kStorage));
      inputRanges_[i] = hostWrites_.last().whole();
    }
  }
  for (const vkb::Symbol* symbol : *signature_.symbols()) {
    if (!symbol->source() && symbol->from_data() &&
        inputStates_[symbol->input()] == InputState::KeptByApp) {
      return fail(VKC_ERROR_INVALID_ARGUMENT,
                  "input '%s' decides a size, so it must be set from the host",
                  inputs.Get(symbol->input())->name()->c_str());
    }
  }

  uint64_t count = 0;
  for (const vkb::Dispatch* dispatch : *schedule_.dispatches()) {
    if (shapes_.isDynamic(*dispatch->groups())) count += 3;
  }
  VKC_TRY(indirectSizes_.allocate(count));
  uint32_t* next = indirectSizes_.data();
  for (const vkb::Dispatch* dispatch : *schedule_.dispatches()) {
    if (!shapes_.isDynamic(*dispatch->groups())) continue;
    for (const uint32_t size : *dispatch->groups()) *next++ = size;
  }
  VKC_TRY(hostWrites_.addBuffer(count * sizeof(uint32_t), VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT));
  indirectGroups_ = &hostWrites_.last();
  VKC_TRY(hostWrites_.addBuffer(shapes_.symbols().size() * sizeof(int32_t),
                                VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT));
  symbolBlock_ = &hostWrites_.last();

  VKC_TRY(hostWrites_.commit());
  for (uint32_t i = 0, entry = 0; i < inputs.size(); ++i) {
    if (inputStates_[i] == InputState::Unset) inputData_[i] = hostWrites_[entry++].mapped;
  }
  return VKC_OK;
}

vkc_status Method::createOutputs(const VkDescriptorBufferInfo* appOutputs) {
  const auto& outputs = *signature_.outputs();
  VKC_TRY(outputs_.allocate(outputs.size()));
  const uint64_t words =
      uint64_t{signature_.checks()->size()} + (course_.hasSteps() ? shapes_.symbols().size() : 0);
  VKC_TRY(hostReads_.reserve(words + outputs.size()));
  VKC_TRY(gpuOutputs_.reserve(outputs.size()));
  for (uint64_t i = 0; i < words; ++i) VKC_TRY(hostReads_.addBuffer(sizeof(int32_t), kStorage));
  const bool discrete =
      context_.capabilities.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    const vkb::Tensor& tensor = *outputs.Get(i);
    const uint64_t bytes = boundBytes(tensor);
    if (appOutputs && appOutputs[i].buffer) {
      VKC_TRY(checkAppBuffer(appOutputs[i], tensor));
      outputs_[i].bound = {appOutputs[i].buffer, appOutputs[i].offset, bytes};
      sharesWithApp_ = true;
      continue;
    }
    VKC_TRY(hostReads_.addBuffer(bytes, kStorage));
    outputs_[i] = {hostReads_.last().whole(), &hostReads_.last()};
    // A recorded copy has one size, which for a dynamic output would be its largest.
    if (discrete && bytes >= kCopiedOutputBytes && !shapes_.isDynamic(*tensor.shape())) {
      VKC_TRY(gpuOutputs_.addBuffer(bytes, kStorage));
      outputs_[i].bound = gpuOutputs_.last().whole();
    }
  }
  VKC_TRY(hostReads_.commit());
  return gpuOutputs_.commit();
}

vkc_status Method::createDescriptors() {
  const auto& dispatches = *schedule_.dispatches();
  if (dispatches.size() == 0) return VKC_OK;
  Array<VkDescriptorSetLayout> layouts;
  VKC_TRY(layouts.allocate(dispatches.size()));
  VKC_TRY(descriptorSets_.allocate(dispatches.size()));

  // Mali has run out of a pool that was sized exactly, so each type gets one more for each set.
  VkDescriptorPoolSize sizes[4];
  for (uint32_t type = 0; type < 4; ++type) {
    sizes[type] = {descriptorTypeOf(static_cast<vkb::DescriptorType>(type)), dispatches.size()};
  }
  for (uint32_t i = 0; i < dispatches.size(); ++i) {
    layouts[i] = model_.pipelines()[dispatches.Get(i)->pipeline()].setLayout;
    for (const vkb::Descriptor* descriptor : *model_.shaderOf(*dispatches.Get(i)).descriptors()) {
      ++sizes[static_cast<int>(descriptor->type())].descriptorCount;
    }
  }
  for (VkDescriptorPoolSize& size : sizes) size.descriptorCount += size.descriptorCount / 4;
  const VkDescriptorPoolCreateInfo poolInfo = {
      VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, dispatches.size(), 4, sizes};
  VKC_TRY(context_.make(context_.vk.vkCreateDescriptorPool, poolInfo, descriptorPool_,
                        "create a descriptor pool"));
  const VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                            descriptorPool_, dispatches.size(), layouts.data()};
  VKC_TRY(
      check(context_.vk.vkAllocateDescriptorSets(context_.device, &info, descriptorSets_.data()),
            "allocate descriptor sets"));
  for (uint32_t i = 0; i < dispatches.size(); ++i) {
    writeDescriptors(*dispatches.Get(i), descriptorSets_[i]);
  }
  return VKC_OK;
}

VkDescriptorBufferInfo Method::rangeOf(const vkb::Binding& binding) const {
  switch (binding.space()) {
    case vkb::Space::Buffer:
      return {model_.storage().buffer(binding.index()), binding.offset(), binding.size()};
    case vkb::Space::Input:
      return windowOf(inputRanges_[binding.index()], binding);
    case vkb::Space::Output:
      return windowOf(outputs_[binding.index()].bound, binding);
    case vkb::Space::Check:
      return hostReads_[binding.index()].whole();
    case vkb::Space::Readback:
      return hostReads_[signature_.checks()->size() + binding.index()].whole();
    default:
      return symbolBlock_->whole();
  }
}

void Method::writeDescriptors(const vkb::Dispatch& dispatch, VkDescriptorSet set) const {
  const auto& descriptors = *model_.shaderOf(dispatch).descriptors();
  for (uint32_t i = 0; i < descriptors.size(); ++i) {
    const vkb::Binding& binding = *dispatch.bindings()->Get(i);
    VkWriteDescriptorSet write = {
        VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,      nullptr, set, i, 0, 1,
        descriptorTypeOf(descriptors.Get(i)->type())};
    VkDescriptorImageInfo image = {};
    VkDescriptorBufferInfo range = {};
    if (binding.space() == vkb::Space::Image) {
      image = {model_.sampler(), model_.storage().image(binding.index()).view,
               VK_IMAGE_LAYOUT_GENERAL};
      write.pImageInfo = &image;
    } else {
      range = rangeOf(binding);
      write.pBufferInfo = &range;
    }
    context_.vk.vkUpdateDescriptorSets(context_.device, 1, &write, 0, nullptr);
  }
}

vkc_status Method::record(Commands& commands, const Timestamps* profile) const {
  const auto& dispatches = *schedule_.dispatches();
  const Pacer* pacer = profile ? nullptr : pacer_.get();
  // With steps, the end of a run has a command buffer of its own: any other might be skipped.
  const uint32_t buffers = bufferAt_[dispatches.size()] + course_.hasSteps();
  VKC_TRY(commands.create(course_.hasSteps() && !profile ? lapBufferOf(course_.end()) : buffers,
                          /*repeat=*/course_.has(vkb::StepKind::Enter)));

  // Earlier runs, uploads and the app's commands may all have touched what this run touches.
  VKC_TRY(commands.begin());
  if (profile) profile->reset(commands.current(), 0, dispatches.size() + 1);
  commands.barrier(sharesWithApp_ ? kAnyCommand : kShaders | kTransfers, kShaders | kTransfers);
  if (profile) profile->write(commands.current(), 0);

  VkPipeline bound = VK_NULL_HANDLE;
  uint64_t indirectOffset = 0;
  for (uint32_t i = 0; i < dispatches.size(); ++i) {
    const vkb::Dispatch& dispatch = *dispatches.Get(i);
    if (bufferAt_[i] != 0) {
      if (endsBeforeRead(i)) commands.barrier(kShaders, kHost);
      VKC_TRY(commands.begin(dispatch.submit_before()));
      bound = VK_NULL_HANDLE;
    }
    if (pacer) pacer->recordBefore(commands.current(), i);
    if (i > 0 && (dispatch.barrier_before() || dispatch.submit_before() || profile)) {
      commands.barrier(kShaders, kShaders);
    }
    recordDispatch(commands, i, bound, indirectOffset);
    if (pacer) pacer->recordAfter(commands.current(), i);
    if (profile) profile->write(commands.current(), i + 1);
  }
  if (course_.hasSteps()) {
    if (endsBeforeRead(dispatches.size())) commands.barrier(kShaders, kHost);
    VKC_TRY(commands.begin(/*startsSubmission=*/false));
  }
  recordEnd(commands);
  for (const vkb::Step& step : course_) {
    if (!profile && hasLap(step)) VKC_TRY(recordLap(commands, step));
  }
  return commands.end();
}

bool Method::hasLap(const vkb::Step& step) const {
  if (pacer_ || !course_.isCountedBody(step) || step.b() - step.a() > kLongestLapBody) return false;
  const auto first = schedule_.dispatches()->begin();
  return std::none_of(first + step.a(), first + step.b(),
                      [](const vkb::Dispatch* each) { return each->submit_before(); });
}

uint32_t Method::lapBufferOf(const vkb::Step* step) const {
  const auto laps = std::count_if(course_.begin(), step, [&](auto& each) { return hasLap(each); });
  return bufferAt_[bufferAt_.size() - 1] + 1 + static_cast<uint32_t>(laps);
}

vkc_status Method::recordLap(Commands& commands, const vkb::Step& body) const {
  const auto& dispatches = *schedule_.dispatches();
  uint64_t firstOffset = 0;
  for (uint32_t i = 0; i < body.a(); ++i) {
    if (shapes_.isDynamic(*dispatches.Get(i)->groups()))
      firstOffset += sizeof(VkDispatchIndirectCommand);
  }
  VKC_TRY(commands.begin(/*startsSubmission=*/false));
  VkPipeline bound = VK_NULL_HANDLE;
  for (uint32_t trip = 0; trip < kTripsInLap; ++trip) {
    uint64_t indirectOffset = firstOffset;
    for (uint32_t i = body.a(); i < body.b(); ++i) {
      if (dispatches.Get(i)->barrier_before()) commands.barrier(kShaders, kShaders);
      recordDispatch(commands, i, bound, indirectOffset);
    }
  }
  return VKC_OK;
}

bool Method::endsBeforeRead(uint32_t end) const {
  return std::adjacent_find(course_.begin(), course_.end(), [&](const auto& run, const auto& next) {
           return run.kind() == vkb::StepKind::Run && run.b() == end &&
                  next.kind() == vkb::StepKind::Read;
         }) != course_.end();
}

void Method::recordDispatch(const Commands& commands, uint32_t index, VkPipeline& bound,
                            uint64_t& indirectOffset) const {
  const DeviceFunctions& vk = context_.vk;
  const vkb::Dispatch& dispatch = *schedule_.dispatches()->Get(index);
  for (uint32_t k = 0; k < sizeOf(dispatch.discards()); ++k) {
    commands.discard(model_.storage().image(dispatch.discards()->Get(k)).image, kShaders);
  }
  const Pipelines::Entry& pipeline = model_.pipelines()[dispatch.pipeline()];
  if (std::exchange(bound, pipeline.pipeline) != pipeline.pipeline) {
    vk.vkCmdBindPipeline(commands.current(), VK_PIPELINE_BIND_POINT_COMPUTE, bound);
  }
  vk.vkCmdBindDescriptorSets(commands.current(), VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout, 0,
                             1, &descriptorSets_[index], 0, nullptr);
  const auto& groups = *dispatch.groups();
  if (shapes_.isDynamic(groups)) {
    vk.vkCmdDispatchIndirect(commands.current(), indirectGroups_->buffer, indirectOffset);
    indirectOffset += sizeof(VkDispatchIndirectCommand);
  } else {
    vk.vkCmdDispatch(commands.current(), shapes_.size(groups[0]), shapes_.size(groups[1]),
                     shapes_.size(groups[2]));
  }
}

void Method::recordEnd(const Commands& commands) const {
  Scope writers = kShaders;
  if (gpuOutputs_.allocatedBytes() > 0) {
    commands.barrier(kShaders, kTransfers);
    writers = kShaders | kTransfers;
  }
  for (const Output& output : outputs_) {
    if (!output.host || output.host->buffer == output.bound.buffer) continue;
    const VkBufferCopy region = {0, 0, output.bound.range};
    context_.vk.vkCmdCopyBuffer(commands.current(), output.bound.buffer, output.host->buffer, 1,
                                &region);
  }
  // A fence alone does not make writes visible to the host, even in coherent memory.
  commands.barrier(writers, sharesWithApp_ ? kHost | kAnyCommand : kHost);
}

}  // namespace vkc::lite
