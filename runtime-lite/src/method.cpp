// What a method does on each run. None of it allocates or records.
#include "runtime-lite/src/method.h"

#include <algorithm>
#include <cstring>

#include "runtime-lite/src/model.h"
#include "runtime-lite/src/validate.h"

namespace vkc::lite {

vkc_status Method::checkIdle() const {
  if (!commands_.pending()) return VKC_OK;
  return fail(VKC_ERROR_INVALID_ARGUMENT, "method '%s' is still running; wait for it first",
              signature_.name()->c_str());
}

vkc_status Method::checkIndex(uint32_t index, bool isInput, bool onHost) const {
  const Array<vkc_tensor_info>& tensors = isInput ? shapes_.inputs() : shapes_.outputs();
  const char* kind = isInput ? "input" : "output";
  if (index >= tensors.size()) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "there is no %s %u: method '%s' has %zu", kind, index,
                signature_.name()->c_str(), tensors.size());
  }
  if (onHost && (isInput ? !inputData_[index] : !outputs_[index].host)) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "%s '%s' is bound to a buffer of the app's", kind,
                tensors[index].name);
  }
  return VKC_OK;
}

vkc_status Method::setInputShape(uint32_t index, const int64_t* shape, uint32_t rank) {
  VKC_TRY(checkIdle());
  VKC_TRY(checkIndex(index, /*isInput=*/true, /*onHost=*/false));
  bool changed = false;
  VKC_TRY(shapes_.setInput(index, shape, rank, changed));
  if (changed && inputStates_[index] == InputState::Copied) inputStates_[index] = InputState::Unset;
  return VKC_OK;
}

vkc_status Method::writableInput(uint32_t index, uint8_t*& data) const {
  VKC_TRY(checkIdle());
  VKC_TRY(checkIndex(index, /*isInput=*/true, /*onHost=*/true));
  data = inputData_[index];
  return VKC_OK;
}

void Method::markInputSet(uint32_t index) {
  if (inputStates_[index] == InputState::Unset) inputStates_[index] = InputState::Copied;
}

vkc_status Method::setInput(uint32_t index, vkc_dtype dtype, const void* data, size_t size,
                            const Rows* rows) {
  uint8_t* memory = nullptr;
  VKC_TRY(writableInput(index, memory));
  const vkc_tensor_info& input = shapes_.inputs()[index];
  if (!converts(dtype, input.dtype)) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "input '%s' has type %s, but the model takes %s",
                input.name, nameOf(dtype) ? nameOf(dtype) : "unknown", nameOf(input.dtype));
  }
  size_t count = 1;
  if (rows) {
    VKC_TRY(countRows(input, dtype, *rows, size, count));
  } else if (size % bytesOf(dtype) != 0 || size / bytesOf(dtype) != input.element_count) {
    return fail(VKC_ERROR_INVALID_ARGUMENT,
                "input '%s' has %zu bytes, but its shape takes %zu elements of %s", input.name,
                size, input.element_count, nameOf(dtype));
  }
  for (size_t row = 0; row < count; ++row) {
    const size_t length = input.element_count / count;
    const void* from = static_cast<const uint8_t*>(data) + (rows ? row * rows->stride : 0);
    const vkc_status status =
        toGpu(dtype, input, from, memory + row * length * input.gpu_element_size, length);
    if (status == VKC_OK) continue;
    inputStates_[index] = InputState::Unset;
    return rows ? fail(status, "input '%s', row %zu: %s", input.name, row, lastError())
                : fail(status, "input '%s': %s", input.name, lastError());
  }
  markInputSet(index);
  return VKC_OK;
}

vkc_status Method::mapInput(uint32_t index, void** data) {
  VKC_TRY(checkIndex(index, /*isInput=*/true, /*onHost=*/true));
  inputStates_[index] = InputState::KeptByApp;
  *data = inputData_[index];
  return VKC_OK;
}

int64_t Method::groupCount(uint32_t size) const {
  // With steps, a size may not be known yet, or make no sense on a path that is not taken.
  return course_.hasSteps() ? std::max<int64_t>(shapes_.size(size), 0) : shapes_.size(size);
}

vkc_status Method::writeSizes() {
  std::memcpy(symbolBlock_->mapped, shapes_.symbols().data(),
              shapes_.symbols().size() * sizeof(int32_t));
  auto* groups = reinterpret_cast<uint32_t*>(indirectGroups_->mapped);
  for (const uint32_t size : indirectSizes_) {
    const int64_t count = groupCount(size);
    if (count < 0 || count > kMaxGroups) {
      return fail(VKC_ERROR_INVALID_ARGUMENT,
                  "these inputs put a count of workgroups outside 0 to %d", kMaxGroups);
    }
    *groups++ = static_cast<uint32_t>(count);
  }
  return hostWrites_.flush();
}

vkc_status Method::submit(const vkc_vulkan_semaphores& wait, const vkc_vulkan_semaphores& signal) {
  VKC_TRY(checkIdle());
  VKC_TRY(model_.checkReady());
  hasResult_ = false;
  for (uint32_t i = 0; i < inputStates_.size(); ++i) {
    if (inputStates_[i] == InputState::Unset && shapes_.inputs()[i].element_count > 0) {
      return fail(VKC_ERROR_INVALID_ARGUMENT, "input '%s' has not been set",
                  shapes_.inputs()[i].name);
    }
  }
  VKC_TRY(shapes_.start(inputData_));
  VKC_TRY(writeSizes());
  if (const uint32_t checks = signature_.checks()->size()) {
    for (uint32_t i = 0; i < checks; ++i) std::memset(hostReads_[i].mapped, 0, sizeof(int32_t));
    VKC_TRY(hostReads_.flush());
  }
  course_.start();
  if (!isPaced_) return submitPart(wait, signal);

  if (pacer_) pacer_->startRun(shapes_.symbols());
  model_.beginPacedRun(*this);
  vkc_status status = submitPart(wait, signal);
  if (status != VKC_OK) course_.start();
  // The app may wait for the semaphores alone, so nothing can be left for a later call to submit.
  while (status == VKC_OK && signal.count > 0 && !course_.isOver()) {
    status = commands_.wait(VKC_WAIT_FOREVER, model_.polls());
    if (status == VKC_OK) status = submitNextPart(signal);
  }
  return status == VKC_OK ? VKC_OK : endPacedRun(status);
}

/// Submits up to the next symbol that must be read, or as much as the budget allows.
vkc_status Method::submitPart(const vkc_vulkan_semaphores& wait,
                              const vkc_vulkan_semaphores& signal) {
  Commands::Submission submission(commands_, wait, signal);
  VKC_TRY(submission.begin());
  const bool all = !pacer_ || signal.count > 0;
  while (course_.isAt(vkb::StepKind::Run)) {
    const uint32_t first = course_.nextDispatch();
    const uint32_t limit = course_.step().b();
    if (hasLap(course_.step()) && course_.tripsLeft() >= kTripsInLap) {
      VKC_TRY(submission.addOne(lapBufferOf(&course_.step()), kTripsInLap));
      for (uint32_t i = 0; i < kTripsInLap; ++i) VKC_TRY(course_.passDispatches(limit, shapes_));
      continue;
    }
    const uint32_t end = pacer_ ? pacer_->advance(first, limit, all) : limit;
    VKC_TRY(submission.add(bufferAt_[first], bufferAt_[end]));
    VKC_TRY(course_.passDispatches(end, shapes_));
    if (!all) break;
  }
  if (course_.isOver() && course_.hasSteps())
    VKC_TRY(submission.addOne(bufferAt_[bufferAt_.size() - 1]));
  return submission.finish(/*signals=*/course_.isOver());
}

/// The part before it must have finished.
vkc_status Method::submitNextPart(const vkc_vulkan_semaphores& signal) {
  if (pacer_) VKC_TRY(pacer_->measure());
  if (model_.isCancelled()) return fail(VKC_ERROR_CANCELLED, "the run was cancelled");
  if (course_.isAt(vkb::StepKind::Read)) VKC_TRY(readSymbols());
  return submitPart({}, signal);
}

vkc_status Method::readSymbols() {
  VKC_TRY(checkFaults());
  for (const vkb::Step* step = &course_.step();; ++step) {
    const uint32_t symbol = step->a();
    const uint8_t* value = hostReads_[signature_.checks()->size() + symbol].mapped;
    VKC_TRY(shapes_.learn(symbol, *reinterpret_cast<const int32_t*>(value)));
    if (step + 1 == course_.end() || step[1].kind() != vkb::StepKind::Read) break;
    VKC_TRY(course_.passStep(shapes_));
  }
  VKC_TRY(shapes_.resolve());
  VKC_TRY(writeSizes());
  return course_.passStep(shapes_);
}

vkc_status Method::waitForParts(uint64_t timeoutNs) {
  const Deadline deadline(timeoutNs);
  while (true) {
    VKC_TRY(commands_.wait(deadline.remainingNs(), model_.polls()));
    if (course_.isOver()) return pacer_ ? pacer_->measure() : VKC_OK;
    VKC_TRY(submitNextPart({}));
  }
}

vkc_status Method::checkFaults() const {
  VKC_TRY(hostReads_.invalidate());
  for (uint32_t i = 0; i < signature_.checks()->size(); ++i) {
    if (*reinterpret_cast<const int32_t*>(hostReads_[i].mapped) != 0) {
      return fail(VKC_ERROR_INVALID_ARGUMENT, "%s", signature_.checks()->Get(i)->c_str());
    }
  }
  return VKC_OK;
}

/// Passes `status` on. Any but a timeout ends the run.
vkc_status Method::endPacedRun(vkc_status status) {
  if (status == VKC_ERROR_TIMEOUT) return status;
  bool damagedState = false;
  for (uint32_t i = 0; status != VKC_OK && i < course_.furthest(); ++i) {
    damagedState |= model_.writesState(*schedule_.dispatches()->Get(i));
  }
  model_.endPacedRun(damagedState);
  return status;
}

vkc_status Method::wait(uint64_t timeoutNs) {
  if (!commands_.pending()) {
    return hasResult_ ? VKC_OK : fail(VKC_ERROR_INVALID_ARGUMENT, "there is no run to wait for");
  }
  VKC_TRY(isPaced_ ? endPacedRun(waitForParts(timeoutNs))
                   : commands_.wait(timeoutNs, model_.polls()));
  VKC_TRY(checkFaults());
  hasResult_ = true;
  return VKC_OK;
}

vkc_status Method::run() {
  VKC_TRY(submit());
  return wait(VKC_WAIT_FOREVER);
}

vkc_status Method::checkReadable(uint32_t index) const {
  VKC_TRY(checkIdle());
  VKC_TRY(checkIndex(index, /*isInput=*/false, /*onHost=*/true));
  if (hasResult_) return VKC_OK;
  return fail(VKC_ERROR_INVALID_ARGUMENT, "output '%s' has no value until a run succeeds",
              shapes_.outputs()[index].name);
}

vkc_status Method::getOutput(uint32_t index, void* data, size_t size, const Rows* rows) const {
  VKC_TRY(checkReadable(index));
  const vkc_tensor_info& output = shapes_.outputs()[index];
  size_t count = 1;
  if (rows) {
    VKC_TRY(countRows(output, output.dtype, *rows, size, count));
  } else if (size < output.byte_size) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "output '%s' has %zu bytes, and there is room for %zu",
                output.name, output.byte_size, size);
  }
  for (size_t row = 0; row < count; ++row) {
    const size_t length = output.element_count / count;
    fromGpu(output, outputs_[index].host->mapped + row * length * output.gpu_element_size,
            static_cast<uint8_t*>(data) + (rows ? row * rows->stride : 0), length);
  }
  return VKC_OK;
}

vkc_status Method::mapOutput(uint32_t index, const void** data) const {
  VKC_TRY(checkIndex(index, /*isInput=*/false, /*onHost=*/true));
  *data = outputs_[index].host->mapped;
  return VKC_OK;
}

}  // namespace vkc::lite
