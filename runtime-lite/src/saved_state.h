// Moves a model's state to the host, back, or to another model. These are the calls of the C API.
#pragma once

#include "runtime-lite/src/model.h"

namespace vkc::lite {

uint64_t savedStateBytes(const Model& model);
[[nodiscard]] vkc_status saveState(Model& model, void* data, size_t size);
[[nodiscard]] vkc_status restoreState(Model& model, const void* data, size_t size);
[[nodiscard]] vkc_status copyState(Model& to, Model& from);

}  // namespace vkc::lite
