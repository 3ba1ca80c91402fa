package android.hardware;

/** For tests alone: the part that vkc uses of a class which came with API 26. */
public final class HardwareBuffer {
  public native boolean isClosed();
}
