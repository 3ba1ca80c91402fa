/* Pictures as inputs. A model that starts with vkc.vision.ImageInput takes a camera's frame as it
 * is, and converts, rotates and resizes it on the GPU.
 */
#ifndef VKC_IMAGE_H_
#define VKC_IMAGE_H_

#include "vkc/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN: the checks are made for C++. */

typedef enum vkc_image_format {
  /* One plane with four bytes a pixel. Alpha is ignored. */
  VKC_IMAGE_RGBA = 0,
  VKC_IMAGE_BGRA = 1,
  /* A plane of Y, and one with a pair of bytes for each 2x2 pixels: V then U, or U then V. */
  VKC_IMAGE_NV21 = 2,
  VKC_IMAGE_NV12 = 3,
  /* Planes of Y, U and V, the last two with a byte for each 2x2 pixels: Android's YUV_420_888. */
  VKC_IMAGE_YUV420 = 4,
  VKC_IMAGE_FORMAT_MAX_ENUM = 0x7fffffff
} vkc_image_format;

/* The matrix and the range of YUV. Limited Y runs from 16 to 235, and full Y from 0 to 255. */
typedef enum vkc_color_space {
  /* What OpenCV's cvtColor assumes of NV21, NV12 and I420. */
  VKC_COLOR_BT601_LIMITED = 0,
  /* JPEG's, and that of most Android cameras. */
  VKC_COLOR_BT601_FULL = 1,
  VKC_COLOR_BT709_LIMITED = 2,
  VKC_COLOR_BT709_FULL = 3,
  VKC_COLOR_SPACE_MAX_ENUM = 0x7fffffff
} vkc_color_space;

typedef struct vkc_image_plane {
  /* NULL if the plane follows the one before it, whose `size` then covers both. */
  const void* data;
  /* The bytes at `data`. The last row needs no padding. */
  size_t size;
  /* In bytes. 0 means no padding; or for a plane without `data`, the stride of the one before it,
   * of which U of VKC_IMAGE_YUV420 takes half. */
  uint32_t row_stride;
  /* In bytes; 0 for the format's own. Only U and V of VKC_IMAGE_YUV420 may have another. */
  uint32_t pixel_stride;
} vkc_image_plane;

typedef struct vkc_image {
  /* sizeof(vkc_image). Start from zeros and set this. */
  size_t struct_size;
  vkc_image_format format;
  /* Before the rotation. Each is 1 to 16384. */
  uint32_t width;
  uint32_t height;
  /* RGBA and BGRA ignore it. */
  vkc_color_space color_space;
  /* The degrees clockwise that make the picture upright: 0, 90, 180 or 270. */
  uint32_t rotation;
  /* Swap left and right after the rotation, as for a front camera. */
  bool mirror;
  vkc_image_plane planes[3];
} vkc_image;

/* Copies a picture's bytes, unconverted, into an input whose `is_image` is set. */
VKC_API vkc_status vkc_method_set_image(vkc_method* method, uint32_t index, const vkc_image* image);

/* Declares the input to be such a picture, and gives the memory from which the GPU reads it. The
 * app writes each frame there, while the method is not running. Of the planes only the first's
 * `row_stride` is read. The others follow it, as those without `data` do, in `*out_size` bytes in
 * all. `out_size` may be NULL. The memory may be very slow to read. */
VKC_API vkc_status vkc_method_map_image(vkc_method* method, uint32_t index, const vkc_image* image,
                                        void** out_data, size_t* out_size);

/* Writes what an image input holds to the `size` bytes at `data`: for a file of sample inputs, or
 * for a buffer of vkc_method_bind_buffers. 128 bytes and 4 a pixel are always enough. */
VKC_API vkc_status vkc_image_pack(const vkc_image* image, void* data, size_t size);

/* NOLINTEND */

#ifdef __cplusplus
}
#endif

#endif
