// What tests may do to a loaded model, and apps may not. runtime-lite keeps no global state, so
// these also work on a model that its shared library loaded.
#pragma once

#include "vkc/runtime.h"

extern "C" {

/// Fills the scratch buffers, the scratch images and every method's outputs with NaN bits, and so
/// too the inputs, which must then be set again.
vkc_status vkc_test_poison(vkc_model* model);

/// Copies entry `index` of the program's buffers, or of its images as tightly packed rows. `size`
/// is set to its bytes; with a null `data` that is all that happens.
vkc_status vkc_test_read(vkc_model* model, bool image, uint32_t index, void* data, size_t* size);
}
