/* vkc::camera, a static library beside runtime-lite: inputs and outputs that the CPU never touches.
 *
 * Each call is a vkc_method_set_input or a vkc_method_get_output that the GPU carries out. It
 * submits a short copy to the context's queue and returns. The copy is ordered against the commands
 * before and after it on that queue, the next run's included. Images and buffers are of the
 * context's device and queue family. `wait` and `signal` are as in vkc_method_submit_vulkan.
 *
 * A source, and the input that it fills, are in use until a wait has seen the next run finish.
 */
#ifndef VKC_CAMERA_H_
#define VKC_CAMERA_H_

#include "vkc/image.h"
#include "vkc/runtime_vulkan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN: the checks are made for C++. */

/* The first level and layer of a 2-D image with optimal tiling. */
typedef struct vkc_vulkan_image {
  /* sizeof(vkc_vulkan_image). Start from zeros and set this. */
  size_t struct_size;
  VkImage image;
  /* As the image was created. */
  VkFormat format;
  uint32_t width;
  uint32_t height;
  /* The layout in which it is left. A source must be in it to begin with. */
  VkImageLayout layout;
  /* Of a source, as in vkc_image. */
  vkc_color_space color_space;
  uint32_t rotation;
  bool mirror;
} vkc_vulkan_image;

/* Fills an image input from an image with VK_IMAGE_USAGE_SAMPLED_BIT. Its format is the UNORM one
 * of R8G8B8A8, B8G8R8A8, R8G8B8, R5G6B5 or A2B10G10R10, or R16G16B16A16_SFLOAT. With
 * VKC_FEATURE_YCBCR it may be G8_B8R8_2PLANE_420_UNORM or G8_B8_R8_3PLANE_420_UNORM. */
VKC_API vkc_status vkc_method_set_vulkan_image(vkc_method* method, uint32_t index,
                                               const vkc_vulkan_image* image,
                                               const vkc_vulkan_semaphores* wait);

/* Copies an output of the last run, which a wait has seen finish, to an image with
 * VK_IMAGE_USAGE_TRANSFER_DST_BIT. The output is [height, width, channels], give or take dimensions
 * of 1, and its elements are copied as they are:
 *
 *   R8, R8G8B8A8, B8G8R8A8 (UNORM, SRGB or UINT)   uint8 or bool, under `--narrow-io`
 *   R16_SFLOAT, R16G16B16A16_SFLOAT                float16, under `--narrow-io`
 *   R32_SFLOAT, R32G32B32A32_SFLOAT                any other floating output
 */
VKC_API vkc_status vkc_method_get_vulkan_image(vkc_method* method, uint32_t index,
                                               const vkc_vulkan_image* image,
                                               const vkc_vulkan_semaphores* wait,
                                               const vkc_vulkan_semaphores* signal);

/* As vkc_method_set_input_rows and vkc_method_get_output_rows, with a buffer that has
 * VK_BUFFER_USAGE_TRANSFER_SRC_BIT or _DST_BIT. Its elements are as in vkc_method_map_input. A
 * buffer without padding needs no copy: give it to vkc_method_bind_buffers. */
VKC_API vkc_status vkc_method_set_vulkan_rows(vkc_method* method, uint32_t index,
                                              const VkDescriptorBufferInfo* buffer,
                                              size_t row_bytes, size_t row_stride,
                                              const vkc_vulkan_semaphores* wait);
VKC_API vkc_status vkc_method_get_vulkan_rows(vkc_method* method, uint32_t index,
                                              const VkDescriptorBufferInfo* buffer,
                                              size_t row_bytes, size_t row_stride,
                                              const vkc_vulkan_semaphores* wait,
                                              const vkc_vulkan_semaphores* signal);

struct AHardwareBuffer;

typedef struct vkc_hardware_buffer {
  /* sizeof(vkc_hardware_buffer). Start from zeros and set this. */
  size_t struct_size;
  /* RGB or YUV in any format, with AHARDWAREBUFFER_USAGE_GPU_SAMPLED_IMAGE. */
  struct AHardwareBuffer* buffer;
  /* As in vkc_image. */
  vkc_color_space color_space;
  uint32_t rotation;
  bool mirror;
} vkc_hardware_buffer;

/* Android only. Fills an image input, once the sync file `fence_fd` has signalled; -1 if there is
 * none. The caller still owns `fence_fd`. It needs VKC_FEATURE_HARDWARE_BUFFER and
 * VKC_FEATURE_YCBCR. A camera cycles through a few buffers, so the input keeps its last 8 imported,
 * and holds a reference to each until the model is destroyed. */
VKC_API vkc_status vkc_method_set_hardware_buffer(vkc_method* method, uint32_t index,
                                                  const vkc_hardware_buffer* buffer, int fence_fd);

/* NOLINTEND */

#ifdef __cplusplus
}
#endif

#endif
