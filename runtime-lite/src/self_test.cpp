#include "runtime-lite/src/self_test.h"

#include <cmath>
#include <cstring>

#include "runtime-lite/src/convert.h"
#include "runtime-lite/src/crc32.h"
#include "runtime-lite/src/validate.h"

namespace vkc::lite {
namespace {

vkc_status readValue(const Bundle& bundle, const vkb::Value& value, Array<uint8_t>& bytes) {
  VKC_TRY(bytes.allocate(value.data()->size()));
  VKC_TRY(bundle.read(*value.data(), 0, bytes.data(), bytes.size()));
  if (crc32(bytes.data(), bytes.size()) == value.data()->crc()) return VKC_OK;
  return fail(VKC_ERROR_INVALID_BUNDLE, "the checksum of a known answer is wrong");
}

/// The relative L2 error of the finite values. It is infinite if the others are not the same.
double relativeError(const vkc_tensor_info& output, const void* actual, const void* expected) {
  const auto at = [&](const void* data, size_t i) {
    return output.gpu_element_size == sizeof(float)
               ? static_cast<const float*>(data)[i]
               : halfToFloat(static_cast<const uint16_t*>(data)[i]);
  };
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < output.element_count; ++i) {
    const double a = at(actual, i);
    const double b = at(expected, i);
    if (std::isfinite(a) && std::isfinite(b)) {
      error += (a - b) * (a - b);
      norm += b * b;
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return INFINITY;
    }
  }
  return std::sqrt(norm > 0 ? error / norm : error);
}

vkc_status compare(const vkc_tensor_info& output, const void* actual,
                   const Array<uint8_t>& expected, float tolerance) {
  if (expected.size() != output.element_count * output.gpu_element_size) {
    return fail(VKC_ERROR_SELF_TEST, "the self-test got the shape of output '%s' wrong",
                output.name);
  }
  if (!isFloating(output.dtype)) {
    if (std::memcmp(actual, expected.data(), expected.size()) == 0) return VKC_OK;
    return fail(VKC_ERROR_SELF_TEST, "the self-test got output '%s' wrong", output.name);
  }
  const double error = relativeError(output, actual, expected.data());
  if (error <= tolerance) return VKC_OK;
  return fail(
      VKC_ERROR_SELF_TEST,
      "the self-test got output '%s' wrong: its relative error is %.3g, and %.3g is allowed",
      output.name, error, tolerance);
}

vkc_status setInputs(Method& method, const vkb::KnownAnswer& answer) {
  for (uint32_t index = 0; index < answer.inputs()->size(); ++index) {
    const vkb::Value& value = *answer.inputs()->Get(index);
    int64_t shape[kMaxRank];
    std::copy(value.shape()->begin(), value.shape()->end(), shape);
    VKC_TRY(method.setInputShape(index, shape, value.shape()->size()));
    Array<uint8_t> bytes;
    VKC_TRY(readValue(method.model().bundle(), value, bytes));
    void* data = nullptr;
    VKC_TRY(method.mapInput(index, &data));
    std::memcpy(data, bytes.data(), bytes.size());
  }
  return VKC_OK;
}

vkc_status runAnswer(Model& model, const vkb::KnownAnswer& answer, uint32_t runs) {
  // A recording of its own leaves the app's method as it was: with no inputs and no result.
  Method method(model, answer.method());
  VKC_TRY(method.create());
  VKC_TRY(setInputs(method, answer));
  uint32_t firstChecksum = 0;
  for (uint32_t run = 0; run < runs; ++run) {
    VKC_TRY(method.submit());
    const vkc_status status = method.wait(VKC_WAIT_FOREVER);
    if (status == VKC_ERROR_INVALID_ARGUMENT) {
      return fail(VKC_ERROR_SELF_TEST, "the self-test saw a fault that is not there: %s",
                  lastError());
    }
    VKC_TRY(status);

    uint32_t checksum = 0;
    for (uint32_t index = 0; index < answer.outputs()->size(); ++index) {
      const vkc_tensor_info& output = method.shapes().outputs()[index];
      const void* actual = nullptr;
      VKC_TRY(method.mapOutput(index, &actual));
      checksum = crc32(actual, output.element_count * output.gpu_element_size, checksum);
      if (run > 0) continue;
      Array<uint8_t> expected;
      VKC_TRY(readValue(model.bundle(), *answer.outputs()->Get(index), expected));
      VKC_TRY(compare(output, actual, expected, answer.tolerance()));
    }
    if (run == 0) firstChecksum = checksum;
    if (checksum != firstChecksum) {
      return fail(VKC_ERROR_SELF_TEST, "run %u of the self-test differs from the first", run + 1);
    }
    VKC_TRY(model.storage().resetState());
  }
  return VKC_OK;
}

}  // namespace

vkc_status runSelfTest(Model& model, uint32_t runs, LoadProgress& progress) {
  const auto* answers = model.bundle().root().known_answers();
  if (!answers || runs == 0) return VKC_OK;
  for (uint32_t i = 0; i < answers->size(); ++i) {
    VKC_TRY(progress.reach(LoadProgress::kSelfTest, i, answers->size()));
    VKC_TRY(runAnswer(model, *answers->Get(i), runs));
  }
  return VKC_OK;
}

}  // namespace vkc::lite
