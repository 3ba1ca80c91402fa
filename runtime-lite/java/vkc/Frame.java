package vkc;

import java.nio.ByteBuffer;
import java.util.Objects;

/**
 * A picture for an input whose {@link TensorInfo#isImage} is set: vkc_image of the C API. It refers
 * to its planes and does not copy them.
 */
public final class Frame {
  /** Those of vkc_image_format, in its order. YUV420 is Android's YUV_420_888. */
  public enum Format {
    RGBA,
    BGRA,
    NV21,
    NV12,
    YUV420
  }

  /** Those of vkc_color_space, in its order. Most Android cameras give BT601_FULL. */
  public enum ColorSpace {
    BT601_LIMITED,
    BT601_FULL,
    BT709_LIMITED,
    BT709_FULL
  }

  private final Format format;
  private final int width;
  private final int height;
  private ColorSpace colorSpace = ColorSpace.BT601_LIMITED;
  private int rotation;
  private boolean mirror;
  private final int[] rowStrides = new int[3];
  private final int[] pixelStrides = new int[3];
  final ByteBuffer[] planes = new ByteBuffer[3];

  /** The size is that before the rotation. */
  public Frame(Format format, int width, int height) {
    this.format = Objects.requireNonNull(format);
    this.width = width;
    this.height = height;
  }

  /**
   * Gives a plane a direct buffer, from its position to its limit. A plane that has none follows
   * the one before it. Strides are in bytes, and 0 means no padding.
   */
  public Frame plane(int index, ByteBuffer data, int rowStride, int pixelStride) {
    if (index < 0 || index >= planes.length || rowStride < 0 || pixelStride < 0) {
      throw new IllegalArgumentException("a frame has planes 0 to 2, and no negative stride");
    }
    planes[index] = data == null ? null : Native.remainderOf(data);
    rowStrides[index] = rowStride;
    pixelStrides[index] = pixelStride;
    return this;
  }

  /** The degrees clockwise that make the picture upright: 0, 90, 180 or 270. */
  public Frame rotation(int degrees) {
    rotation = degrees;
    return this;
  }

  /** Swaps left and right after the rotation, as for a front camera. */
  public Frame mirror(boolean swaps) {
    mirror = swaps;
    return this;
  }

  public Frame colorSpace(ColorSpace space) {
    colorSpace = Objects.requireNonNull(space);
    return this;
  }

  /** In the order in which jni.cpp reads them. */
  int[] numbers() {
    return new int[] {
      format.ordinal(), width, height, colorSpace.ordinal(), rotation, mirror ? 1 : 0,
      rowStrides[0], rowStrides[1], rowStrides[2], pixelStrides[0], pixelStrides[1], pixelStrides[2]
    };
  }
}
