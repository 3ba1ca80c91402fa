// Stands between runtime-lite and the TestDriver, and gives that Android's hardware buffers. It
// holds each call to the rules of the Vulkan specification, whose numbers are in its checks, and
// turns it into a call on an ordinary image.
#pragma once

#include <android/hardware_buffer.h>

#include "tests/runtime/test_driver.h"

struct AHardwareBuffer {  // NOLINT(readability-identifier-naming)
  AHardwareBuffer_Desc description;
  /// An image gets these only when it is acquired from the foreign queue.
  VkBuffer pixels;
  VkFormat format;
  /// The driver calls the format undefined, and says that U and V are swapped.
  bool isExternal = false;
  int references = 0;
  bool isAcquired = false;
};

/// The device's function of that name, as the TestDriver has it.
#define VKC_CALL(name) reinterpret_cast<PFN_##name>(vkc::test::AndroidDriver::find(#name))

namespace vkc::test {

/// One exists at a time.
class AndroidDriver {
 public:
  explicit AndroidDriver(TestDriver& below);

  static PFN_vkGetInstanceProcAddr entryPoint();
  static PFN_vkVoidFunction find(const char* name);

  TestDriver& below;
  /// If false, the device lacks Android's extensions.
  bool isAndroid = true;
  VkDevice device = VK_NULL_HANDLE;
  int imports = 0;
  int fencesAwaited = 0;
};

/// Records that `image` gets the tightly packed planes in `pixels`, and ends in `layout`.
void recordUpload(VkCommandBuffer commands, VkBuffer pixels, VkImage image, VkFormat format,
                  VkExtent2D extent, VkImageLayout layout);

}  // namespace vkc::test
