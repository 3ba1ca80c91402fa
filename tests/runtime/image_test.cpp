// Padded rows and pictures, from the app's memory.
#include <numeric>

#include "tests/runtime/gpu_fixture.h"
#include "tests/runtime/picture_bundle.h"
#include "vkc/runtime.hpp"

namespace vkc::test {
namespace {

class HostData : public GpuTest {
 protected:
  void SetUp() override {
    ASSERT_TRUE(succeeds(load(pictureBundle())));
    pictures = method("pictures");
  }

  template <typename T>
  std::vector<T> mapped(uint32_t input, size_t count) const {
    void* data = nullptr;
    EXPECT_TRUE(succeeds(vkc_method_map_input(pictures, input, &data)));
    return {static_cast<T*>(data), static_cast<T*>(data) + count};
  }

  std::vector<Samples> samples() const {
    return samplesOf(mapped<int32_t>(kFrameInput, 32 + kMostPixels).data());
  }

  /// 5x3 pixels, in rows of 8 bytes, with V and U in turn after them.
  vkc_image nv21() const {
    vkc_image image = {sizeof image, VKC_IMAGE_NV21, 5, 3};
    image.planes[0] = {bytes.data(), bytes.size(), 8};
    return image;
  }

  std::vector<Samples> nv21Samples() const {
    std::vector<Samples> pixels;
    for (size_t y = 0; y < 3; ++y) {
      for (size_t x = 0; x < 5; ++x) {
        const uint8_t* pair = &bytes[24 + y / 2 * 8 + x / 2 * 2];
        pixels.push_back({bytes[y * 8 + x], pair[1], pair[0]});
      }
    }
    return pixels;
  }

  vkc_method* pictures = nullptr;
  /// The last row has no padding.
  const std::vector<uint8_t> bytes = someBytes(24 + 8 + 6);
};

TEST_F(HostData, PaddedRowsArriveDenseAndNarrow) {
  EXPECT_EQ(vkc_method_input(pictures, kShortsInput)->gpu_element_size, 2U);
  const std::vector<int16_t> expected = {-9, -8, -7, -6, -5, -2, -1, 0, 1, 2, 5, 6, 7, 8, 9};
  std::vector<int64_t> wide(19);
  std::iota(wide.begin(), wide.end(), -9);
  runtime::Method wrapper(pictures);
  ASSERT_TRUE(wrapper.setInputRows(kShortsInput, wide.data(), wide.size(), 5, 7));
  EXPECT_EQ(mapped<int16_t>(kShortsInput, 15), expected);
  wide[8] = 40000;
  EXPECT_EQ(wrapper.setInputRows(kShortsInput, wide.data(), wide.size(), 5, 7).message(),
            "input 'shorts', row 1: element 1 is 40000, which does not fit 16 bits");
}

TEST_F(HostData, AnOutputLeavesThePaddingAlone) {
  const vkc_image image = nv21();
  ASSERT_TRUE(succeeds(vkc_method_set_image(pictures, kFrameInput, &image)));
  EXPECT_TRUE(fails(vkc_method_run(pictures), VKC_ERROR_INVALID_ARGUMENT, "'shorts' has not been"));
  mapped<int16_t>(kShortsInput, 0);
  ASSERT_TRUE(succeeds(vkc_method_run(pictures)));
  const void* output = nullptr;
  ASSERT_TRUE(succeeds(vkc_method_map_output(pictures, kPictureOutput, &output)));
  std::iota(static_cast<uint8_t*>(const_cast<void*>(output)),
            static_cast<uint8_t*>(const_cast<void*>(output)) + 60, 0);
  std::vector<uint8_t> rows(66, 99);
  ASSERT_TRUE(runtime::Method(pictures).getOutputRows(kPictureOutput, rows.data(), 66, 20, 23));
  for (size_t i = 0; i < rows.size(); ++i) {
    EXPECT_EQ(rows[i], i % 23 < 20 ? i / 23 * 20 + i % 23 : 99) << i;
  }
  EXPECT_TRUE(fails(vkc_method_get_output_rows(pictures, kPictureOutput, rows.data(), 65, 20, 23),
                    VKC_ERROR_INVALID_ARGUMENT, "3 rows of 20 bytes, which do not fit 65"));
}

TEST_F(HostData, WrongRowsAreRefused) {
  const auto refuses = [&](size_t size, size_t rowBytes, size_t stride, const char* why) {
    EXPECT_TRUE(fails(vkc_method_set_input_rows(pictures, kShortsInput, VKC_DTYPE_INT16,
                                                bytes.data(), size, rowBytes, stride),
                      VKC_ERROR_INVALID_ARGUMENT, why));
  };
  refuses(38, 6, 14, "make no row of 6 bytes");
  refuses(38, 0, 0, "make no row of 0 bytes");
  refuses(38, 10, 8, "row stride of 8");
  refuses(37, 10, 14, "do not fit 37 bytes");
  refuses(38, 10, SIZE_MAX / 2 + 1, "do not fit 38 bytes");
}

TEST_F(HostData, ThreePlanesOfAndroidAreTheSamePicture) {
  vkc_image image = nv21();
  ASSERT_TRUE(succeeds(vkc_method_set_image(pictures, kFrameInput, &image)));
  EXPECT_EQ(samples(), nv21Samples());

  // U and V are first two views of one plane, and then apart.
  const std::vector<uint8_t> copy = bytes;
  for (const uint8_t* v : {&bytes[24], &copy[24]}) {
    image.format = VKC_IMAGE_YUV420;
    image.planes[1] = {&bytes[25], 13, 8, 2};
    image.planes[2] = {v, 13, 8, 2};
    std::vector<int32_t> words(32 + 15);
    ASSERT_TRUE(succeeds(vkc_image_pack(&image, words.data(), 4 * words.size())));
    EXPECT_EQ(samplesOf(words.data()), nv21Samples());
  }
}

TEST_F(HostData, AMappedImageKeepsItsPadding) {
  const vkc_image image = nv21();
  void* pixels = nullptr;
  size_t size = 0;
  ASSERT_TRUE(succeeds(vkc_method_map_image(pictures, kFrameInput, &image, &pixels, &size)));
  ASSERT_EQ(size, 40U);
  std::copy(bytes.begin(), bytes.end(), static_cast<uint8_t*>(pixels));
  EXPECT_EQ(samples(), nv21Samples());
}

TEST_F(HostData, AWrongImageIsRefusedAndChangesNothing) {
  const vkc_image good = nv21();
  ASSERT_TRUE(succeeds(vkc_method_set_image(pictures, kFrameInput, &good)));
  const auto refuses = [&](const char* why, const std::function<void(vkc_image&)>& spoil) {
    vkc_image image = good;
    spoil(image);
    EXPECT_TRUE(fails(vkc_method_set_image(pictures, kFrameInput, &image),
                      VKC_ERROR_INVALID_ARGUMENT, why));
  };
  refuses("struct_size", [](auto& image) { image.struct_size = 0; });
  refuses("the format 5", [](auto& image) { image.format = static_cast<vkc_image_format>(5); });
  refuses("colour space 4",
          [](auto& image) { image.color_space = static_cast<vkc_color_space>(4); });
  refuses("rotation 45", [](auto& image) { image.rotation = 45; });
  refuses("width 0", [](auto& image) { image.width = 0; });
  refuses("height 16385", [](auto& image) { image.height = 16385; });
  refuses("plane 0 has no data", [](auto& image) { image.planes[0].data = nullptr; });
  refuses("stride of 4, but its rows take 5", [](auto& image) { image.planes[0].row_stride = 4; });
  refuses("pixel stride of 2", [](auto& image) { image.planes[0].pixel_stride = 2; });
  refuses("ends at byte 38, but there are 37", [](auto& image) { --image.planes[0].size; });
  refuses("plane 0 of a 5x3", [](auto& image) { image.planes[0].row_stride = UINT32_MAX; });
  const std::vector<uint8_t> large(900);
  refuses("takes 1028 bytes, and there is room for 928", [&](auto& image) {
    image = {sizeof image, VKC_IMAGE_RGBA, 15, 15};
    image.planes[0] = {large.data(), large.size()};
  });
  EXPECT_TRUE(fails(vkc_method_set_image(pictures, kShortsInput, &good), VKC_ERROR_INVALID_ARGUMENT,
                    "'shorts' is not an image"));
  EXPECT_EQ(samples(), nv21Samples());
}

}  // namespace
}  // namespace vkc::test
