package vkc;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/** The functions of jni.cpp. Text crosses as bytes, since JNI's own encoding is not UTF-8. */
final class Native {
  static {
    System.loadLibrary("vkc-jni");
  }

  private Native() {}

  /** Null stays null. Other text gets a terminating zero. */
  static byte[] encode(String text) {
    if (text == null) return null;
    if (text.indexOf(0) >= 0) throw new IllegalArgumentException("the text has a NUL character");
    return (text + '\0').getBytes(StandardCharsets.UTF_8);
  }

  static String decode(byte[] text) {
    return new String(text, StandardCharsets.UTF_8);
  }

  /** From the buffer's position to its limit. */
  static ByteBuffer remainderOf(ByteBuffer buffer) {
    if (!buffer.isDirect()) throw new IllegalArgumentException("the buffer must be direct");
    return buffer.slice();
  }

  // The native code calls these two.
  static void log(Gpu.Log log, boolean isWarning, byte[] text) {
    log.message(isWarning, decode(text));
  }

  static boolean report(LoadOptions.Progress progress, float fraction) {
    return progress.report(fraction);
  }

  static native long createContext(byte[] device, Gpu.Log log);
  static native void destroyContext(long context);
  static native byte[] deviceName(long context);

  static native long openFile(byte[] path);
  static native long openFd(int fd, long offset, long size);
  static native long openMemory(ByteBuffer bytes);
  static native void closeBundle(long bundle);
  static native void checkWeights(long bundle);
  static native void checkSupport(long bundle, long context);
  /** Null after the last. */
  static native byte[] metadataKey(long bundle, int index);
  static native byte[] metadata(long bundle, byte[] key);

  static native long load(
      long context,
      long bundle,
      byte[] pipelineCache,
      int selfTestRuns,
      boolean poll,
      long submissionBudgetNs,
      LoadOptions.Progress progress,
      Gpu.Log log);
  static native void destroyModel(long model);
  static native byte[] programName(long model);
  static native void reset(long model);

  static native void seed(long model, long seed);
  static native void cancel(long model);
  static native long fork(long model);
  static native void copyState(long model, long source);
  static native long stateBytes(long model);
  static native void saveState(long model, ByteBuffer data);
  static native void restoreState(long model, ByteBuffer data);
  static native long memoryBytes(long model);
  static native int methodCount(long model);
  static native byte[] methodName(long model, int index);
  static native long findMethod(long model, byte[] name);

  static native int count(long method, boolean inputs);
  static native TensorInfo describe(long method, boolean input, int index);
  /** The ordinal of a DType, or -1 if the index is out of range. */
  static native int typeOf(long method, boolean input, int index);
  static native void setInputShape(long method, int index, long[] shape);
  static native void setInput(long method, int index, int dtype, ByteBuffer data);
  static native void setInputArray(long method, int index, int dtype, Object array, long bytes);
  static native void setInputRows(
      long method, int index, int dtype, ByteBuffer data, int rowBytes, int rowStride);
  static native void setImage(
      long method, int index, int[] numbers, ByteBuffer first, ByteBuffer second, ByteBuffer third);
  static native ByteBuffer mapImage(long method, int index, int[] numbers);
  /** Android only. {@code buffer} is a HardwareBuffer. */
  static native void setHardwareBuffer(
      long method, int index, Object buffer, int fence, int colorSpace, int rotation, boolean mirror);
  static native void submit(long method);
  /** A negative time is no limit. Gives false if the time ran out. */
  static native boolean await(long method, long timeoutNs);
  static native void getOutput(long method, int index, ByteBuffer data);
  static native void getOutputRows(
      long method, int index, ByteBuffer data, int rowBytes, int rowStride);
  static native void getOutputArray(long method, int index, Object array, long bytes);
  static native ByteBuffer map(long method, boolean input, int index);
}
