// vkc::camera: the app's images and buffers, and Android's hardware buffers.
#include "vkc/camera.h"

#include <fcntl.h>

#include <cstring>

#include "tests/runtime/android_driver.h"
#include "tests/runtime/each_failure.h"
#include "tests/runtime/gpu_fixture.h"
#include "tests/runtime/picture_bundle.h"

namespace vkc::test {
namespace {

constexpr VkFormat kRgba = VK_FORMAT_R8G8B8A8_UNORM;
constexpr VkFormat kNv12 = VK_FORMAT_G8_B8R8_2PLANE_420_UNORM;
/// Wider than one workgroup of the copy.
constexpr VkExtent2D kExtent = {66, 2};
constexpr VkDeviceSize kAppBytes = 1024;

class Camera : public GpuTest {
 protected:
  void SetUp() override { open(); }

  void open() {
    const vkc_vulkan_device own = {sizeof own, AndroidDriver::entryPoint()};
    ASSERT_TRUE(succeeds(vkc_context_create_vulkan(&own, nullptr, &context)));
    ASSERT_TRUE(succeeds(load(pictureBundle())));
    use(method("pictures"));

    const VkBufferCreateInfo info = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, nullptr, 0, kAppBytes,
        VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VKC_CALL(vkCreateBuffer)(android.device, &info, nullptr, &buffer);
    VKC_CALL(vkBindBufferMemory)(android.device, buffer, allocate(), 0);
    VKC_CALL(vkMapMemory)
    (android.device, memories[0], 0, kAppBytes, 0, reinterpret_cast<void**>(&appBytes));
    std::memcpy(appBytes, bytes.data(), bytes.size());
  }

  void TearDown() override {
    vkc_model_destroy(std::exchange(model, nullptr));
    for (VkImage image : images) VKC_CALL(vkDestroyImage)(android.device, image, nullptr);
    VKC_CALL(vkDestroyBuffer)(android.device, buffer, nullptr);
    for (VkDeviceMemory each : memories) VKC_CALL(vkFreeMemory)(android.device, each, nullptr);
    closeAll();
  }

  void use(vkc_method* chosen) {
    pictures = chosen;
    const int16_t shorts[15] = {};
    ASSERT_TRUE(succeeds(
        vkc_method_set_input(pictures, kShortsInput, VKC_DTYPE_INT16, shorts, sizeof shorts)));
  }

  /// In the first type, which on a software driver the host can map.
  VkDeviceMemory allocate() {
    const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, 1 << 18};
    VKC_CALL(vkAllocateMemory)(android.device, &info, nullptr, &memories.emplace_back());
    return memories.back();
  }

  /// The app's own commands, to their end.
  void execute(const std::function<void(VkCommandBuffer)>& record) const {
    const VkCommandPoolCreateInfo poolInfo = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
    VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO};
    info.commandBufferCount = 1;
    VKC_CALL(vkCreateCommandPool)(android.device, &poolInfo, nullptr, &info.commandPool);
    VkCommandBuffer commands = VK_NULL_HANDLE;
    VKC_CALL(vkAllocateCommandBuffers)(android.device, &info, &commands);
    const VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VKC_CALL(vkBeginCommandBuffer)(commands, &begin);
    record(commands);
    VKC_CALL(vkEndCommandBuffer)(commands);
    VkQueue queue = VK_NULL_HANDLE;
    VKC_CALL(vkGetDeviceQueue)(android.device, 0, 0, &queue);
    const VkSubmitInfo work = {
        VK_STRUCTURE_TYPE_SUBMIT_INFO, nullptr, 0, nullptr, nullptr, 1, &commands};
    VKC_CALL(vkQueueSubmit)(queue, 1, &work, VK_NULL_HANDLE);
    VKC_CALL(vkQueueWaitIdle)(queue);
    VKC_CALL(vkDestroyCommandPool)(android.device, info.commandPool, nullptr);
  }

  /// It holds `bytes`.
  vkc_vulkan_image createImage(VkFormat format, VkExtent2D extent = kExtent) {
    VkImageCreateInfo info = {
        VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO, nullptr, 0, VK_IMAGE_TYPE_2D,     format,
        {extent.width, extent.height, 1},    1,       1, VK_SAMPLE_COUNT_1_BIT};
    info.usage = VK_IMAGE_USAGE_SAMPLED_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT |
                 VK_IMAGE_USAGE_TRANSFER_DST_BIT;
    VKC_CALL(vkCreateImage)(android.device, &info, nullptr, &images.emplace_back());
    VKC_CALL(vkBindImageMemory)(android.device, images.back(), allocate(), 0);
    constexpr VkImageLayout kLayout = VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL;
    execute([&](auto commands) {
      recordUpload(commands, buffer, images.back(), format, extent, kLayout);
    });
    return {sizeof(vkc_vulkan_image), images.back(), format, extent.width, extent.height, kLayout};
  }

  AHardwareBuffer hardwareBuffer(VkFormat format, bool isExternal = false) const {
    return {{kExtent.width, kExtent.height, 1, 0, AHARDWAREBUFFER_USAGE_GPU_SAMPLED_IMAGE},
            buffer,
            format,
            isExternal};
  }

  /// After a run, the input is the same picture as `bytes` would be from the host.
  void expectInput(vkc_image_format format, uint32_t rotation = 0, bool mirror = false) {
    ASSERT_TRUE(succeeds(vkc_method_run(pictures)));
    vkc_image image = {sizeof image,         format,   kExtent.width, kExtent.height,
                       VKC_COLOR_BT709_FULL, rotation, mirror};
    image.planes[0] = {bytes.data(), bytes.size()};
    std::vector<int32_t> words(32 + kMostPixels);
    ASSERT_TRUE(succeeds(vkc_image_pack(&image, words.data(), 4 * words.size())));
    void* input = nullptr;
    ASSERT_TRUE(succeeds(vkc_method_map_input(pictures, kFrameInput, &input)));
    EXPECT_EQ(samplesOf(input), samplesOf(words.data()));
    const auto weightOf = [](const void* header) {
      return static_cast<const vkb::ImageHeader*>(header)->samples[2].weight[0];
    };
    EXPECT_EQ(weightOf(input), weightOf(words.data()));
  }

  /// Runs, and then gives output `index` these 60 bytes.
  void produce(uint32_t index, const std::vector<uint8_t>& value) {
    void* input = nullptr;
    const void* output = nullptr;
    ASSERT_TRUE(succeeds(vkc_method_map_input(pictures, kFrameInput, &input)));
    ASSERT_TRUE(succeeds(vkc_method_run(pictures)));
    ASSERT_TRUE(succeeds(vkc_method_map_output(pictures, index, &output)));
    std::memcpy(const_cast<void*>(output), value.data(), value.size());
  }

  vkc_status setBuffer(AHardwareBuffer& source, int fence = -1, uint32_t rotation = 0) const {
    const vkc_hardware_buffer given = {sizeof given, &source, VKC_COLOR_BT709_FULL, rotation};
    return vkc_method_set_hardware_buffer(pictures, kFrameInput, &given, fence);
  }

  /// Every call of the library, on a method of its own. A call that fails then succeeds.
  vkc_status everyCall(const vkc_vulkan_image& source, const vkc_vulkan_image& target) {
    auto inject = std::exchange(driver.inject, nullptr);
    const int allocations = allocationsLeft.exchange(-1);
    vkc_method* fresh = nullptr;
    EXPECT_TRUE(succeeds(vkc_method_bind_buffers(method("pictures"), nullptr, nullptr, &fresh)));
    use(fresh);
    produce(kPictureOutput, {0});
    driver.inject = inject;
    allocationsLeft = allocations;

    AHardwareBuffer frame = hardwareBuffer(kNv12, /*isExternal=*/true);
    const VkDescriptorBufferInfo rows = {buffer, 768, 256};
    const std::function<vkc_status()> calls[] = {
        [&] { return vkc_method_set_vulkan_image(fresh, kFrameInput, &source, nullptr); },
        [&] { return setBuffer(frame, STDERR_FILENO); },
        [&] { return vkc_method_get_vulkan_image(fresh, 0, &target, nullptr, nullptr); },
        [&] { return vkc_method_set_vulkan_rows(fresh, kShortsInput, &rows, 10, 12, nullptr); },
        [&] { return vkc_method_get_vulkan_rows(fresh, 1, &rows, 20, 24, nullptr, nullptr); }};
    vkc_status failure = VKC_OK;
    for (const auto& call : calls) {
      const vkc_status status = call();
      if (status == VKC_OK) continue;
      failure = status;
      EXPECT_TRUE(succeeds(call()));
    }
    inject = std::exchange(driver.inject, nullptr);
    vkc_method_unbind_buffers(fresh);
    driver.inject = inject;
    EXPECT_EQ(frame.references, 0);
    return failure;
  }

  AndroidDriver android{driver};
  vkc_method* pictures = nullptr;
  const std::vector<uint8_t> bytes = someBytes(kAppBytes);
  VkBuffer buffer = VK_NULL_HANDLE;
  uint8_t* appBytes = nullptr;
  std::vector<VkImage> images;
  std::vector<VkDeviceMemory> memories;
};

TEST_F(Camera, AnImageIsTheSameInputAsItsBytes) {
  const std::pair<VkFormat, vkc_image_format> formats[] = {
      {kRgba, VKC_IMAGE_RGBA}, {kNv12, VKC_IMAGE_NV12}, {VK_FORMAT_B8G8R8A8_UNORM, VKC_IMAGE_BGRA}};
  for (const auto& [format, same] : formats) {
    vkc_vulkan_image image = createImage(format);
    image.color_space = VKC_COLOR_BT709_FULL;
    for (image.rotation = 0; image.rotation < 360; image.rotation += 90) {
      image.mirror = image.rotation == 270;
      ASSERT_TRUE(succeeds(vkc_method_set_vulkan_image(pictures, kFrameInput, &image, nullptr)));
      expectInput(same, image.rotation, image.mirror);
    }
  }
}

TEST_F(Camera, AnOutputGoesToAnImageAndSignals) {
  const VkSemaphoreCreateInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO};
  VkSemaphore semaphore = VK_NULL_HANDLE;
  VKC_CALL(vkCreateSemaphore)(android.device, &info, nullptr, &semaphore);
  const vkc_vulkan_semaphores one = {1, &semaphore};
  for (const uint32_t index : {kPictureOutput, kDepthOutput}) {
    const std::vector<uint8_t> value = someBytes(60, 5 + index);
    const vkc_vulkan_image image = createImage(index == 0 ? kRgba : VK_FORMAT_R32_SFLOAT, {5, 3});
    produce(index, value);
    ASSERT_TRUE(succeeds(vkc_method_get_vulkan_image(
        pictures, index, &image, index == 0 ? nullptr : &one, index == 0 ? &one : nullptr)));
    execute([&](auto commands) {
      const VkBufferImageCopy all = {0, 0, 0, {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1}, {}, {5, 3, 1}};
      VKC_CALL(vkCmdCopyImageToBuffer)(commands, image.image, image.layout, buffer, 1, &all);
    });
    EXPECT_EQ(std::vector<uint8_t>(appBytes, appBytes + 60), value);
  }
  VKC_CALL(vkDestroySemaphore)(android.device, semaphore, nullptr);
}

TEST_F(Camera, PaddedRowsOfABufferGoInAndOut) {
  const VkDescriptorBufferInfo rows = {buffer, 7, 66};
  ASSERT_TRUE(succeeds(vkc_method_set_vulkan_rows(pictures, kShortsInput, &rows, 10, 13, nullptr)));
  const std::vector<uint8_t> value = someBytes(60, 100);
  produce(kPictureOutput, value);
  void* input = nullptr;
  ASSERT_TRUE(succeeds(vkc_method_map_input(pictures, kShortsInput, &input)));
  for (size_t i = 0; i < 30; ++i) {
    EXPECT_EQ(static_cast<uint8_t*>(input)[i], bytes[7 + i / 10 * 13 + i % 10]);
  }
  ASSERT_TRUE(succeeds(vkc_method_get_vulkan_rows(pictures, 0, &rows, 20, 23, nullptr, nullptr)));
  execute([](auto) {});
  for (size_t i = 0; i < 70; ++i) {
    EXPECT_EQ(appBytes[7 + i], i % 23 < 20 && i < 66 ? value[i / 23 * 20 + i % 23] : bytes[7 + i]);
  }
  EXPECT_TRUE(fails(vkc_method_get_vulkan_rows(pictures, 0, &rows, 20, 24, nullptr, nullptr),
                    VKC_ERROR_INVALID_ARGUMENT, "do not fit 66 bytes"));
  EXPECT_TRUE(fails(vkc_method_set_vulkan_rows(method("step"), 0, &rows, 4, 4, nullptr),
                    VKC_ERROR_INVALID_ARGUMENT, "'amount' decides a size"));
}

TEST_F(Camera, AWrongImageIsRefused) {
  const vkc_vulkan_image good = createImage(kRgba, {5, 3});
  const auto refuses = [&](bool isInput, uint32_t index, const char* why,
                           const std::function<void(vkc_vulkan_image&)>& spoil) {
    vkc_vulkan_image image = good;
    spoil(image);
    EXPECT_TRUE(fails(isInput
                          ? vkc_method_set_vulkan_image(pictures, index, &image, nullptr)
                          : vkc_method_get_vulkan_image(pictures, index, &image, nullptr, nullptr),
                      VKC_ERROR_INVALID_ARGUMENT, why));
  };
  refuses(true, 0, "is null", [](auto& image) { image.image = VK_NULL_HANDLE; });
  refuses(true, 0, "layout", [](auto& image) { image.layout = VK_IMAGE_LAYOUT_UNDEFINED; });
  refuses(true, 0, "VkFormat 43", [](auto& image) { image.format = VK_FORMAT_R8G8B8A8_SRGB; });
  refuses(true, 0, "a 500x3 image takes", [](auto& image) { image.width = 500; });
  refuses(true, 0, "rotation 1", [](auto& image) { image.rotation = 1; });
  refuses(true, 1, "is not an image", [](auto&) {});
  refuses(true, 2, "there is no input 2", [](auto&) {});
  refuses(false, 0, "no value until a run succeeds", [](auto&) {});
  produce(0, {0});
  refuses(false, 0, "cannot be an output", [](auto& image) { image.format = kNv12; });
  refuses(false, 1, "takes uint8 under --narrow-io", [](auto&) {});
  refuses(false, 0, "has shape [1, 3, 5, 4], but the image takes [5, 3, 4]",
          [](auto& image) { std::swap(image.width, image.height); });
}

TEST_F(Camera, AHardwareBufferIsTheSameInputAsItsBytes) {
  AHardwareBuffer frames[] = {hardwareBuffer(kNv12, /*isExternal=*/true), hardwareBuffer(kNv12),
                              hardwareBuffer(kRgba)};
  const vkc_image_format same[] = {VKC_IMAGE_NV21, VKC_IMAGE_NV12, VKC_IMAGE_RGBA};
  for (int turn = 0; turn < 6; ++turn) {
    ASSERT_TRUE(succeeds(setBuffer(frames[turn % 3], turn < 2 ? STDERR_FILENO : -1, 90)));
    expectInput(same[turn % 3], 90);
    EXPECT_FALSE(frames[turn % 3].isAcquired);
  }
  EXPECT_EQ(android.imports, 3);
  EXPECT_EQ(android.fencesAwaited, 2);
  EXPECT_NE(fcntl(STDERR_FILENO, F_GETFD), -1);
  vkc_model_destroy(std::exchange(model, nullptr));
  for (const AHardwareBuffer& frame : frames) EXPECT_EQ(frame.references, 0);
}

TEST_F(Camera, OnlyTheLastEightBuffersAreKept) {
  std::vector<AHardwareBuffer> frames(10, hardwareBuffer(kRgba));
  for (AHardwareBuffer& frame : frames) ASSERT_TRUE(succeeds(setBuffer(frame)));
  for (size_t i = 0; i < frames.size(); ++i) EXPECT_EQ(frames[i].references, i >= 2 ? 1 : 0);
  vkc_model_destroy(std::exchange(model, nullptr));
}

TEST_F(Camera, AWrongHardwareBufferIsRefused) {
  AHardwareBuffer frame = hardwareBuffer(kRgba);
  EXPECT_TRUE(fails(setBuffer(frame, 1 << 20), VKC_ERROR_INVALID_ARGUMENT, "cannot use the fence"));
  frame.description.height = 100;
  EXPECT_TRUE(fails(setBuffer(frame), VKC_ERROR_INVALID_ARGUMENT, "a 66x100 image takes"));
  frame.description.usage |= AHARDWAREBUFFER_USAGE_PROTECTED_CONTENT;
  EXPECT_TRUE(fails(setBuffer(frame), VKC_ERROR_INVALID_ARGUMENT, "is protected"));
  frame.description.usage = 0;
  EXPECT_TRUE(fails(setBuffer(frame), VKC_ERROR_INVALID_ARGUMENT, "lacks USAGE_GPU_SAMPLED_IMAGE"));
  vkc_model_destroy(std::exchange(model, nullptr));
}

class CameraOffAndroid : public Camera {
  void SetUp() override {
    android.isAndroid = false;
    open();
  }
};

TEST_F(CameraOffAndroid, AHardwareBufferIsUnsupported) {
  AHardwareBuffer frame = hardwareBuffer(kRgba);
  EXPECT_TRUE(fails(setBuffer(frame), VKC_ERROR_UNSUPPORTED, "VKC_FEATURE_HARDWARE_BUFFER"));
}

TEST_F(Camera, EachVulkanCallFailsInTurn) {
  const vkc_vulkan_image source = createImage(kRgba);
  const vkc_vulkan_image target = createImage(kRgba, {5, 3});
  const auto lowestFreeDescriptor = [] {
    const int descriptor = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    close(descriptor);
    return descriptor;
  };
  ASSERT_TRUE(succeeds(everyCall(source, target)));
  const int objects = driver.liveObjects;
  const int descriptor = lowestFreeDescriptor();
  const auto failed = failEachCall(driver, VK_ERROR_OUT_OF_DEVICE_MEMORY, VKC_ERROR_OUT_OF_MEMORY,
                                   [&] { return everyCall(source, target); });
  for (const char* function :
       {"vkGetAndroidHardwareBufferPropertiesANDROID", "vkImportSemaphoreFdKHR", "vkQueueSubmit",
        "vkCreateSamplerYcbcrConversion", "vkAllocateMemory", "vkWaitForFences"}) {
    EXPECT_TRUE(failed.count(function)) << function;
  }
  EXPECT_EQ(driver.liveObjects, objects);
  EXPECT_EQ(lowestFreeDescriptor(), descriptor);
}

TEST_F(Camera, EachAllocationFailsInTurn) {
  const vkc_vulkan_image source = createImage(kRgba);
  const vkc_vulkan_image target = createImage(kRgba, {5, 3});
  int turn = 1;
  for (;; ++turn) {
    allocationsLeft = turn;
    const vkc_status status = everyCall(source, target);
    if (allocationsLeft.exchange(-1) > 0) break;
    EXPECT_EQ(status, VKC_ERROR_OUT_OF_MEMORY) << turn;
  }
  EXPECT_GT(turn, 15);
}

}  // namespace
}  // namespace vkc::test
