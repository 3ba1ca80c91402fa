/* runtime-lite for an app that uses Vulkan itself: its own device, buffers and semaphores.
 * An app that uses volk includes volk.h first.
 */
#ifndef VKC_RUNTIME_VULKAN_H_
#define VKC_RUNTIME_VULKAN_H_

#include <vulkan/vulkan_core.h>

#include "vkc/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN: the checks are made for C++. */

/* Optional features of a device. Each names what must be enabled for it. */
typedef enum vkc_feature {
  /* shaderFloat16. */
  VKC_FEATURE_FLOAT16 = 1 << 0,
  /* storageBuffer16BitAccess. */
  VKC_FEATURE_STORAGE16 = 1 << 1,
  /* shaderInt8. */
  VKC_FEATURE_INT8 = 1 << 2,
  /* shaderIntegerDotProduct. */
  VKC_FEATURE_INTEGER_DOT_PRODUCT = 1 << 3,
  /* cooperativeMatrix and vulkanMemoryModel. */
  VKC_FEATURE_COOPERATIVE_MATRIX = 1 << 4,
  /* VK_KHR_shader_float_controls alone. */
  VKC_FEATURE_FLOAT_CONTROLS = 1 << 5,
  /* subgroupSizeControl and computeFullSubgroups. */
  VKC_FEATURE_SUBGROUP_SIZE_CONTROL = 1 << 16,
  /* samplerYcbcrConversion, for the YUV images of vkc/camera.h. */
  VKC_FEATURE_YCBCR = 1 << 17,
  /* VK_ANDROID_external_memory_android_hardware_buffer, VK_EXT_queue_family_foreign and
   * VK_KHR_external_semaphore_fd, for its hardware buffers. */
  VKC_FEATURE_HARDWARE_BUFFER = 1 << 18,
  VKC_FEATURE_MAX_ENUM = 0x7fffffff
} vkc_feature;

/* The app's Vulkan objects, which must outlive the context and its models. */
typedef struct vkc_vulkan_device {
  /* sizeof(vkc_vulkan_device). Start from zeros and set this. */
  size_t struct_size;
  /* NULL takes the system's loader. */
  PFN_vkGetInstanceProcAddr get_instance_proc_addr;
  /* If this is NULL the rest is ignored, and the context makes its own instance and device. */
  VkInstance instance;
  /* The instance's VkApplicationInfo.apiVersion: 1.1 or later. */
  uint32_t api_version;
  VkPhysicalDevice physical_device;
  VkDevice device;
  /* The vkc_feature bits that `device` was created with. Programs that need others are skipped. */
  uint32_t enabled_features;
  /* A queue that supports compute. */
  uint32_t queue_family_index;
  VkQueue queue;
  /* Called around each use of `queue`. NULL if the app never uses it during a call to vkc. */
  void (*lock_queue)(void* user_data);
  void (*unlock_queue)(void* user_data);
  void* queue_user_data;
} vkc_vulkan_device;

VKC_API vkc_status vkc_context_create_vulkan(const vkc_vulkan_device* device,
                                             const vkc_context_options* options,
                                             vkc_context** out_context);

/* A cooperative-matrix product of a subgroup: (m x k) times (k x n), with 32-bit sums. */
typedef struct vkc_matrix_shape {
  /* Of the factors: VKC_DTYPE_FLOAT16 or VKC_DTYPE_INT8. */
  vkc_dtype dtype;
  uint32_t m;
  uint32_t n;
  uint32_t k;
} vkc_matrix_shape;

/* A context's GPU, and what decides which programs run on it. */
typedef struct vkc_vulkan_gpu {
  /* For asking the driver anything else. */
  PFN_vkGetInstanceProcAddr get_instance_proc_addr;
  VkInstance instance;
  VkPhysicalDevice physical_device;
  /* The vkc_feature bits that are enabled. */
  uint32_t features;
  /* Those that the driver only emulates. A program that needs one is tried after all others. */
  uint32_t emulated_features;
  /* The range of subgroup sizes, or zeros if the driver does not say. */
  uint32_t min_subgroup_size;
  uint32_t max_subgroup_size;
  /* The sizes that a compute shader can rely on, which are powers of two, as a mask. */
  uint32_t subgroup_sizes;
  /* The most subgroups in a workgroup of a pinned size; 0 if the size cannot be pinned. */
  uint32_t max_pinned_subgroups;
  uint32_t matrix_shape_count;
  const vkc_matrix_shape* matrix_shapes;
} vkc_vulkan_gpu;

/* The context owns the result. */
VKC_API const vkc_vulkan_gpu* vkc_context_vulkan_gpu(const vkc_context* context);

typedef struct vkc_vulkan_needs {
  /* vkc_feature bits. */
  uint32_t features;
  /* The device extensions that those features come from. The strings are static. */
  uint32_t extension_count;
  const char* extensions[32];
} vkc_vulkan_needs;

/* Says what to enable in vkCreateDevice so that each of the bundle's programs that suits the GPU
 * can run, and so that vkc/camera.h can fill its image inputs. Reads `device` only as far as
 * `physical_device`. */
VKC_API vkc_status vkc_bundle_vulkan_needs(const vkc_bundle* bundle,
                                           const vkc_vulkan_device* device,
                                           vkc_vulkan_needs* out_needs);

/* Records `method` again with the app's buffers, and gives that recording as a method of its own.
 *
 * `inputs` and `outputs` have an entry for each input and output, or are NULL. An entry with a null
 * buffer keeps memory that is set and read from the host. The others are storage buffers that the
 * context's queue family may use. Their elements are as in vkc_method_map_input, and `range` must
 * hold the largest shape, rounded up to 16 bytes. The run is ordered against the commands before
 * and after it on the same queue, so the app needs no barrier for them. With a
 * `submission_budget_ns`, the commands after it are those that the app submits once a wait has seen
 * it finish. */
VKC_API vkc_status vkc_method_bind_buffers(vkc_method* method, const VkDescriptorBufferInfo* inputs,
                                           const VkDescriptorBufferInfo* outputs,
                                           vkc_method** out_method);
/* Waits for and destroys a method that vkc_method_bind_buffers made, so that its buffers can go.
 * Destroying the model does this too. Other methods, and NULL, are ignored. */
VKC_API void vkc_method_unbind_buffers(vkc_method* method);

typedef struct vkc_vulkan_semaphores {
  uint32_t count;
  const VkSemaphore* semaphores;
  /* A value for each if any is a timeline semaphore, and NULL otherwise. */
  const uint64_t* values;
} vkc_vulkan_semaphores;

/* As vkc_method_submit, but the GPU starts after `wait` and then signals `signal`. Either may be
 * NULL, and each has at most 16 semaphores. A run that signals any is submitted whole, whatever the
 * `submission_budget_ns`, so that the app can wait for the semaphores alone. If the method has
 * sizes that come from data, the call then waits for those. */
VKC_API vkc_status vkc_method_submit_vulkan(vkc_method* method, const vkc_vulkan_semaphores* wait,
                                            const vkc_vulkan_semaphores* signal);

/* NOLINTEND */

#ifdef __cplusplus
}
#endif

#endif
