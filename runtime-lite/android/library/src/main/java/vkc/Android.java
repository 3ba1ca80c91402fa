package vkc;

import android.content.res.AssetFileDescriptor;
import android.content.res.AssetManager;
import android.graphics.Bitmap;
import android.graphics.ImageFormat;
import android.graphics.PixelFormat;
import android.graphics.Rect;
import android.hardware.HardwareBuffer;
import android.media.Image;
import android.os.ParcelFileDescriptor;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;

/** Android's own classes as bundles, inputs and outputs. */
public final class Android {
  private Android() {}

  /** The asset must be stored uncompressed, as {@code noCompress += "vkb"} has it. */
  public static Bundle openAsset(AssetManager assets, String name) throws IOException {
    try (AssetFileDescriptor asset = assets.openFd(name)) {
      return Bundle.open(
          asset.getParcelFileDescriptor().getFd(), asset.getStartOffset(), asset.getLength());
    }
  }

  /**
   * The crop rectangle of a YUV_420_888 or RGBA_8888 image, such as CameraX's {@code
   * ImageProxy.getImage()}, for {@link Method#setImage}. Keep the image open until that returns.
   * Its colour space is a camera's, BT601_FULL.
   */
  public static Frame frameOf(Image image) {
    boolean isYuv = image.getFormat() == ImageFormat.YUV_420_888;
    if (!isYuv && image.getFormat() != PixelFormat.RGBA_8888) {
      throw new IllegalArgumentException(
          "the image has format " + image.getFormat() + ", and not YUV_420_888 or RGBA_8888");
    }
    Rect crop = image.getCropRect();
    if (isYuv && (crop.left % 2 != 0 || crop.top % 2 != 0)) {
      throw new IllegalArgumentException("the crop of a YUV image must start at even coordinates");
    }
    Frame frame =
        new Frame(isYuv ? Frame.Format.YUV420 : Frame.Format.RGBA, crop.width(), crop.height());
    Image.Plane[] planes = image.getPlanes();
    for (int i = 0; i < planes.length; ++i) {
      int rowStride = planes[i].getRowStride();
      int pixelStride = planes[i].getPixelStride();
      int shift = i == 0 ? 0 : 1;
      ByteBuffer data = planes[i].getBuffer().duplicate();
      data.position((crop.top >> shift) * rowStride + (crop.left >> shift) * pixelStride);
      frame.plane(i, data, rowStride, pixelStride);
    }
    return frame.colorSpace(Frame.ColorSpace.BT601_FULL);
  }

  /** Copies an ARGB_8888 bitmap into an image input. {@code rotation} is as in {@link Frame}. */
  public static void setBitmap(Method method, int index, Bitmap bitmap, int rotation) {
    requireConfig(bitmap, Bitmap.Config.ARGB_8888);
    // Whatever its name says, such a bitmap's bytes are in the order RGBA.
    Frame frame = new Frame(Frame.Format.RGBA, bitmap.getWidth(), bitmap.getHeight());
    frame.plane(0, null, bitmap.getRowBytes(), 0).rotation(rotation);
    synchronized (method.model.turn) {
      bitmap.copyPixelsToBuffer(method.mapImage(index, frame));
    }
  }

  /**
   * Copies a uint8 output of the last run into a mutable bitmap: [height, width, 4] of RGBA into an
   * ARGB_8888 one, or [height, width] into an ALPHA_8 one. Dimensions of 1 do not count.
   */
  public static void getBitmap(Method method, int index, Bitmap bitmap) {
    boolean isMask = bitmap.getConfig() == Bitmap.Config.ALPHA_8;
    if (!isMask) requireConfig(bitmap, Bitmap.Config.ARGB_8888);
    long[] wanted = {bitmap.getHeight(), bitmap.getWidth(), isMask ? 1 : 4};
    ByteBuffer pixels = ByteBuffer.allocateDirect(bitmap.getByteCount());
    synchronized (method.model.turn) {
      TensorInfo[] outputs = method.outputs();
      if (index < 0 || index >= outputs.length || outputs[index].dtype != DType.UINT8
          || !Arrays.equals(withoutOnes(outputs[index].shape), withoutOnes(wanted))) {
        throw new IllegalArgumentException(
            "the bitmap takes uint8 of " + Arrays.toString(wanted) + ", which output " + index
                + " is not");
      }
      method.getOutputRows(index, pixels, (int) (wanted[1] * wanted[2]), bitmap.getRowBytes());
    }
    bitmap.copyPixelsFromBuffer(pixels);
  }

  /**
   * Has the GPU copy a buffer with USAGE_GPU_SAMPLED_IMAGE into an image input, once the sync file
   * {@code fence} has signalled. That is null for a buffer of an ImageReader's image, which is ready
   * when it is acquired. Keep the image open until the next run has finished. The rest is as in
   * {@link Frame}.
   */
  public static void setHardwareBuffer(
      Method method,
      int index,
      HardwareBuffer buffer,
      ParcelFileDescriptor fence,
      Frame.ColorSpace colorSpace,
      int rotation,
      boolean mirror) {
    if (buffer.isClosed()) throw new IllegalStateException("the hardware buffer has been closed");
    int descriptor = fence == null ? -1 : fence.getFd();
    synchronized (method.model.turn) {
      Native.setHardwareBuffer(
          method.handle(), index, buffer, descriptor, colorSpace.ordinal(), rotation, mirror);
    }
  }

  private static void requireConfig(Bitmap bitmap, Bitmap.Config config) {
    if (bitmap.getConfig() == config) return;
    throw new IllegalArgumentException(
        "the bitmap is " + bitmap.getConfig() + "; copy it to one of " + config);
  }

  private static long[] withoutOnes(long[] shape) {
    long[] kept = new long[shape.length];
    int count = 0;
    for (long extent : shape) {
      if (extent != 1) kept[count++] = extent;
    }
    return Arrays.copyOf(kept, count);
  }
}
