package vkc;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** A checked .vkb file. Models that were loaded from it keep working after it is closed. */
public final class Bundle implements AutoCloseable {
  private long handle;
  /** Keeps the bytes from being collected while native code reads them. */
  private final ByteBuffer memory;

  private Bundle(long handle, ByteBuffer memory) {
    this.handle = handle;
    this.memory = memory;
  }

  public static Bundle open(String path) {
    return new Bundle(Native.openFile(Native.encode(path)), null);
  }

  /** Part of a file, such as an uncompressed asset. The descriptor may be closed afterwards. */
  public static Bundle open(int fd, long offset, long size) {
    return new Bundle(Native.openFd(fd, offset, size), null);
  }

  /** The remaining bytes of a direct buffer, which must not change while a model uses them. */
  public static Bundle open(ByteBuffer bytes) {
    ByteBuffer memory = Native.remainderOf(bytes);
    return new Bundle(Native.openMemory(memory), memory);
  }

  /** Reads all the weights, and throws if a checksum is wrong. */
  public synchronized void checkWeights() {
    Native.checkWeights(handle());
  }

  /** The keys of the entries that the bundle carries for the app. */
  public synchronized String[] metadataKeys() {
    List<String> keys = new ArrayList<>();
    for (byte[] key; (key = Native.metadataKey(handle(), keys.size())) != null; ) {
      keys.add(Native.decode(key));
    }
    return keys.toArray(new String[0]);
  }

  /** Throws if there is no such entry. */
  public synchronized byte[] metadata(String key) {
    return Native.metadata(handle(), Native.encode(key));
  }

  @Override
  public synchronized void close() {
    Native.closeBundle(handle);
    handle = 0;
  }

  long handle() {
    if (handle == 0) throw new IllegalStateException("the bundle has been closed");
    return handle;
  }
}
