// Puts a picture into the form that schema/image_header.h describes.
#pragma once

#include "runtime-lite/src/method.h"
#include "schema/image_header.h"
#include "vkc/image.h"

namespace vkc::lite {

/// Where one sample of each pixel lies, in bytes from the end of the header.
struct SamplePlace {
  uint32_t offset;
  uint32_t pixelStride;
  uint32_t rowStride;
  /// 1 if it serves 2x2 pixels.
  uint32_t shift;
};

/// Checks all of `image` but its planes.
[[nodiscard]] vkc_status checkImage(const vkc_image& image);
/// Fails unless the header and `pixelBytes` fit `capacity`.
[[nodiscard]] vkc_status checkRoom(const vkc_image& image, uint64_t pixelBytes, size_t capacity);
/// `places` are those of Y, U and V, or of red, green and blue, as the format has it.
vkb::ImageHeader headerOf(const vkc_image& image, const SamplePlace (&places)[3]);

/// As Method::writableInput, for an input that must be an image. Gives its bytes too.
[[nodiscard]] vkc_status writableImage(const Method& method, uint32_t index, uint8_t*& data,
                                       size_t& capacity);

// These are the calls of the C API.
[[nodiscard]] vkc_status packImage(const vkc_image& image, uint8_t* data, size_t capacity);
[[nodiscard]] vkc_status setImage(Method& method, uint32_t index, const vkc_image& image);
[[nodiscard]] vkc_status mapImage(Method& method, uint32_t index, const vkc_image& image,
                                  void*& pixels, size_t& size);

}  // namespace vkc::lite
