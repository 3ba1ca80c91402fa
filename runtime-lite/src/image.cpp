#include "runtime-lite/src/image.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <iterator>

namespace vkc::lite {
namespace {

constexpr uint32_t kLongestSide = 16384;

struct Format {
  uint8_t planes;
  /// Of a pixel in the first plane, and in the others.
  uint8_t firstBytes;
  uint8_t otherBytes;
  /// For each sample: its plane, and its byte within a pixel of that.
  uint8_t plane[3];
  uint8_t byte[3];
};

/// By vkc_image_format.
constexpr Format kFormats[] = {{1, 4, 0, {0, 0, 0}, {0, 1, 2}},
                               {1, 4, 0, {0, 0, 0}, {2, 1, 0}},
                               {2, 1, 2, {0, 1, 1}, {0, 1, 0}},
                               {2, 1, 2, {0, 1, 1}, {0, 0, 1}},
                               {3, 1, 1, {0, 1, 2}, {0, 0, 0}}};

struct ColorSpace {
  int32_t black, luma, blueOfU, greenOfU, greenOfV, redOfV;
};

/// By vkc_color_space. The first has OpenCV's rounding of the weights.
constexpr ColorSpace kColorSpaces[] = {{16, 1220542, 2116026, -409993, -852492, 1673527},
                                       {0, 1048576, 1858077, -360853, -748826, 1470104},
                                       {16, 1220945, 2215014, -223607, -558796, 1879825},
                                       {0, 1048576, 1945738, -196424, -490864, 1651297}};

struct Plane {
  uint32_t columns;
  uint32_t rows;
  uint32_t pixelBytes;
  uint32_t pixelStride;
  uint32_t rowStride;
  /// Null for a plane that is only being measured.
  const uint8_t* data;
  /// Where it starts, if the planes lie one after another.
  uint64_t offset;

  uint64_t rowBytes() const { return uint64_t{columns - 1} * pixelStride + pixelBytes; }
  uint64_t end() const { return offset + uint64_t{rows} * rowStride; }
};

/// Fills in what `image` leaves to the defaults. It checks the planes' sizes if there is data.
vkc_status resolvePlanes(const vkc_image& image, Plane (&planes)[3]) {
  const Format& format = kFormats[image.format];
  const uint8_t* data = nullptr;
  uint64_t size = 0;
  uint64_t skipped = 0;
  for (uint32_t i = 0; i < format.planes; ++i) {
    const vkc_image_plane& given = image.planes[i];
    const uint32_t shift = i > 0;
    const uint32_t bytes = i > 0 ? format.otherBytes : format.firstBytes;
    Plane& plane = planes[i];
    plane = {(image.width + shift) >> shift, (image.height + shift) >> shift, bytes,
             given.pixel_stride ? given.pixel_stride : bytes, given.row_stride};
    if (plane.pixelStride != bytes && (i == 0 || bytes > 1 || plane.pixelStride > kLongestSide)) {
      return fail(VKC_ERROR_INVALID_ARGUMENT, "plane %u cannot have a pixel stride of %u", i,
                  plane.pixelStride);
    }
    if (plane.rowStride == 0) {
      // Planes of single U or V bytes are half as wide as Y, and so is their padding.
      const uint32_t before = i > 0 && !given.data ? planes[i - 1].rowStride : 0;
      const uint32_t inherited = i == 1 && plane.pixelStride == 1 ? before - before / 2 : before;
      plane.rowStride = std::max(inherited, plane.columns * plane.pixelStride);
    }
    if (plane.rowStride < plane.rowBytes()) {
      return fail(VKC_ERROR_INVALID_ARGUMENT,
                  "plane %u has a row stride of %u, but its rows take %" PRIu64 " bytes", i,
                  plane.rowStride, plane.rowBytes());
    }
    if (i > 0) plane.offset = planes[i - 1].end();
    if (given.data) {
      data = static_cast<const uint8_t*>(given.data);
      size = given.size;
      skipped = plane.offset;
    }
    if (!data) continue;
    const uint64_t needed = plane.end() - skipped - plane.rowStride + plane.rowBytes();
    if (needed > size) {
      return fail(VKC_ERROR_INVALID_ARGUMENT,
                  "plane %u of a %ux%u image ends at byte %" PRIu64 ", but there are %" PRIu64, i,
                  image.width, image.height, needed, size);
    }
    plane.data = data + (plane.offset - skipped);
  }
  return VKC_OK;
}

/// Writes the header of `image`, for planes that lie one after another. The first has `rowStride`.
vkc_status layOut(vkc_image image, uint32_t rowStride, uint8_t* data, size_t capacity,
                  Plane (&planes)[3]) {
  std::memset(image.planes, 0, sizeof image.planes);
  image.planes[0].row_stride = rowStride;
  VKC_TRY(resolvePlanes(image, planes));
  const Format& format = kFormats[image.format];
  VKC_TRY(checkRoom(image, planes[format.planes - 1].end(), capacity));
  SamplePlace places[3];
  for (uint32_t i = 0; i < 3; ++i) {
    const Plane& plane = planes[format.plane[i]];
    places[i] = {static_cast<uint32_t>(plane.offset) + format.byte[i], plane.pixelStride,
                 plane.rowStride, format.plane[i] > 0};
  }
  const vkb::ImageHeader header = headerOf(image, places);
  std::memcpy(data, &header, sizeof header);
  return VKC_OK;
}

/// Android's U and V are mostly two views of one plane of pairs, whose rows can be copied whole.
void joinChroma(vkc_image& image, Plane (&planes)[3]) {
  Plane& u = planes[1];
  const Plane& v = planes[2];
  if (image.format != VKC_IMAGE_YUV420 || u.pixelStride != 2 || v.pixelStride != 2 ||
      u.rowStride != v.rowStride || (u.data + 1 != v.data && v.data + 1 != u.data)) {
    return;
  }
  image.format = u.data + 1 == v.data ? VKC_IMAGE_NV12 : VKC_IMAGE_NV21;
  if (image.format == VKC_IMAGE_NV21) u.data = v.data;
  u.pixelBytes = 2;
}

}  // namespace

vkc_status checkImage(const vkc_image& image) {
  const auto refuse = [](const char* what, uint32_t value) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "an image cannot have the %s %u", what, value);
  };
  const auto format = static_cast<uint32_t>(image.format);
  const auto colorSpace = static_cast<uint32_t>(image.color_space);
  if (format >= std::size(kFormats)) return refuse("format", format);
  if (colorSpace >= std::size(kColorSpaces)) return refuse("colour space", colorSpace);
  if (image.rotation % 90 != 0 || image.rotation > 270) return refuse("rotation", image.rotation);
  if (image.width - 1 >= kLongestSide) return refuse("width", image.width);
  return image.height - 1 >= kLongestSide ? refuse("height", image.height) : VKC_OK;
}

vkc_status checkRoom(const vkc_image& image, uint64_t pixelBytes, size_t capacity) {
  const uint64_t needed = sizeof(vkb::ImageHeader) + pixelBytes;
  if (needed <= capacity && needed <= INT32_MAX) return VKC_OK;
  return fail(VKC_ERROR_INVALID_ARGUMENT,
              "a %ux%u image takes %" PRIu64
              " bytes, and there is room for %zu; export the model with a larger one",
              image.width, image.height, needed, capacity);
}

vkb::ImageHeader headerOf(const vkc_image& image, const SamplePlace (&places)[3]) {
  vkb::ImageHeader header = {};
  const uint32_t turns = image.rotation / 90;
  for (uint32_t i = 0; i < 3; ++i) {
    const SamplePlace& place = places[i];
    vkb::ImageSample& sample = header.samples[i];
    sample.origin = static_cast<int32_t>(sizeof header + place.offset);
    sample.shift = static_cast<int32_t>(place.shift);
    sample.weight[i] = 1 << vkb::kImageWeightBits;
    for (uint32_t axis = 0; axis < 2; ++axis) {
      const bool crossesRows = (axis + turns) % 2 == 1;
      const auto extent = static_cast<int32_t>(crossesRows ? image.height : image.width);
      const auto stride = static_cast<int32_t>(crossesRows ? place.rowStride : place.pixelStride);
      const bool runsBack = axis == 0 ? (turns == 1 || turns == 2) != image.mirror : turns >= 2;
      header.size[axis] = extent;
      sample.step[axis] = runsBack ? -stride : stride;
      if (!runsBack) continue;
      sample.origin += ((extent - 1) >> sample.shift) * stride;
      // The last pixel of an odd number has its chroma to itself.
      sample.phase[axis] = extent & sample.shift;
    }
  }
  if (kFormats[image.format].planes == 1) return header;

  const ColorSpace& space = kColorSpaces[image.color_space];
  auto& [y, u, v] = header.samples;
  y.zero = space.black;
  u.zero = v.zero = 128;
  y.weight[0] = y.weight[1] = y.weight[2] = space.luma;
  u.weight[1] = space.greenOfU;
  u.weight[2] = space.blueOfU;
  v.weight[0] = space.redOfV;
  v.weight[1] = space.greenOfV;
  v.weight[2] = 0;
  return header;
}

vkc_status packImage(const vkc_image& image, uint8_t* data, size_t capacity) {
  VKC_TRY(checkImage(image));
  if (!image.planes[0].data) return fail(VKC_ERROR_INVALID_ARGUMENT, "plane 0 has no data");
  Plane sources[3] = {};
  VKC_TRY(resolvePlanes(image, sources));
  vkc_image packed = image;
  joinChroma(packed, sources);
  Plane targets[3] = {};
  VKC_TRY(layOut(packed, 0, data, capacity, targets));
  for (uint32_t i = 0; i < kFormats[packed.format].planes; ++i) {
    const Plane& source = sources[i];
    for (size_t row = 0; row < source.rows; ++row) {
      const uint8_t* from = source.data + row * source.rowStride;
      uint8_t* to =
          data + sizeof(vkb::ImageHeader) + targets[i].offset + row * targets[i].rowStride;
      if (source.pixelStride == source.pixelBytes) {
        std::memcpy(to, from, size_t{source.columns} * source.pixelBytes);
      } else {
        for (size_t x = 0; x < source.columns; ++x) to[x] = from[x * source.pixelStride];
      }
    }
  }
  return VKC_OK;
}

vkc_status writableImage(const Method& method, uint32_t index, uint8_t*& data, size_t& capacity) {
  VKC_TRY(method.writableInput(index, data));
  const vkc_tensor_info& input = method.shapes().inputs()[index];
  capacity = input.element_count * input.gpu_element_size;
  if (input.is_image) return VKC_OK;
  return fail(VKC_ERROR_INVALID_ARGUMENT,
              "input '%s' is not an image; export the model behind vkc.vision.ImageInput",
              input.name);
}

vkc_status setImage(Method& method, uint32_t index, const vkc_image& image) {
  uint8_t* data = nullptr;
  size_t capacity = 0;
  VKC_TRY(writableImage(method, index, data, capacity));
  VKC_TRY(packImage(image, data, capacity));
  method.markInputSet(index);
  return VKC_OK;
}

vkc_status mapImage(Method& method, uint32_t index, const vkc_image& image, void*& pixels,
                    size_t& size) {
  uint8_t* data = nullptr;
  size_t capacity = 0;
  VKC_TRY(writableImage(method, index, data, capacity));
  VKC_TRY(checkImage(image));
  Plane planes[3] = {};
  VKC_TRY(layOut(image, image.planes[0].row_stride, data, capacity, planes));
  method.markInputSet(index);
  pixels = data + sizeof(vkb::ImageHeader);
  size = static_cast<size_t>(planes[kFormats[image.format].planes - 1].end());
  return VKC_OK;
}

}  // namespace vkc::lite
