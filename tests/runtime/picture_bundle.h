// A method with narrow tensors and an image, for tests of how data gets in and out. It has no
// dispatch: a test reads its inputs, and writes its outputs, in their mapped memory.
#pragma once

#include <array>

#include "schema/image_header.h"
#include "tests/runtime/sample_bundle.h"

namespace vkc::test {

enum : uint32_t { kFrameInput, kShortsInput };
enum : uint32_t { kPictureOutput, kDepthOutput };
constexpr uint32_t kMostPixels = 200;

/// Adds pictures(frame: image, shorts: int16[3, 5]) -> (uint8[1, 3, 5, 4], float32[3, 5]).
inline SampleBundle pictureBundle() {
  using vkb::ElementType;
  SampleBundle sample({0});
  vkb::MethodT& method = *sample.root.methods.emplace_back(std::make_unique<vkb::MethodT>());
  method.name = "pictures";
  const auto add = [&](auto& list, const char* name, ElementType type,
                       const std::vector<uint32_t>& shape) {
    vkb::TensorT& tensor = *list.emplace_back(std::make_unique<vkb::TensorT>());
    tensor.name = name;
    tensor.type = type;
    tensor.max_shape = shape;
    tensor.narrow = type == ElementType::Int16 || type == ElementType::Uint8;
    tensor.is_image = type == ElementType::Int32;
    for (const uint32_t extent : shape) {
      tensor.shape.push_back(method.sizes.size());
      method.sizes.emplace_back(vkb::SizeOpcode::Constant, extent, 0);
    }
  };
  add(method.inputs, "frame", ElementType::Int32, {sizeof(vkb::ImageHeader) / 4 + kMostPixels});
  add(method.inputs, "shorts", ElementType::Int16, {3, 5});
  add(method.outputs, "picture", ElementType::Uint8, {1, 3, 5, 4});
  add(method.outputs, "depth", ElementType::Float32, {3, 5});
  sample.program().schedules.push_back(std::make_unique<vkb::ScheduleT>());
  return sample;
}

using Samples = std::array<int, 3>;

/// The three bytes of each upright pixel, by rows, as a shader finds them in an image input.
inline std::vector<Samples> samplesOf(const void* input) {
  const auto& header = *static_cast<const vkb::ImageHeader*>(input);
  std::vector<Samples> pixels;
  for (int y = 0; y < header.size[1]; ++y) {
    for (int x = 0; x < header.size[0]; ++x) {
      Samples& pixel = pixels.emplace_back();
      for (int i = 0; i < 3; ++i) {
        const vkb::ImageSample& at = header.samples[i];
        pixel[i] = static_cast<const uint8_t*>(
            input)[at.origin + ((x + at.phase[0]) >> at.shift) * at.step[0] +
                   ((y + at.phase[1]) >> at.shift) * at.step[1]];
      }
    }
  }
  return pixels;
}

/// Bytes with no short period.
inline std::vector<uint8_t> someBytes(size_t count, size_t seed = 0) {
  std::vector<uint8_t> bytes(count);
  for (size_t i = 0; i < count; ++i) bytes[i] = (i + seed) * 37 % 251;
  return bytes;
}

}  // namespace vkc::test
