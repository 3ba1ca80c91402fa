// How an image input (Tensor.is_image in bundle.fbs) holds a picture: this header, and then the
// pixels' bytes. The runtime writes it and shaders read it, so that one bundle takes every format,
// size and rotation. Like the bundle's schema, it never changes.
#pragma once

#include <cstdint>

namespace vkc::vkb {

/// One of the three bytes that make a pixel's colour: Y, U and V, or red, green and blue.
struct ImageSample {
  /// For the upright picture's pixel (x, y), the byte's offset from the start of the header is
  /// `origin`, plus `((x + phase[0]) >> shift) * step[0]`, plus the same of y with index 1.
  int32_t origin;
  int32_t shift;
  int32_t step[2];
  int32_t phase[2];
  /// It is subtracted from the byte. The first sample then stays at zero or above.
  int32_t zero;
  /// What one unit of that adds to red, green and blue, with kImageWeightBits bits of fraction.
  int32_t weight[3];
};

struct ImageHeader {
  /// The upright picture's width and height.
  int32_t size[2];
  ImageSample samples[3];
};

/// As in OpenCV, whose colours the sums equal once they are rounded and clamped to 0 to 255.
constexpr int kImageWeightBits = 20;

}  // namespace vkc::vkb
