package vkc;

/** A GPU: the C API's context. Its models keep working after it is closed. */
public final class Gpu implements AutoCloseable {
  private long handle;

  /** The GPU that is likeliest to be fast. */
  public Gpu() {
    this(null);
  }

  /** The GPU with this index, or with this in its name. */
  public Gpu(String device) {
    handle = Native.createContext(Native.encode(device));
  }

  public synchronized String name() {
    return Native.decode(Native.deviceName(handle()));
  }

  /** Whether one of the bundle's programs suits this GPU. It loads nothing. */
  public synchronized boolean supports(Bundle bundle) {
    synchronized (bundle) {
      try {
        Native.checkSupport(bundle.handle(), handle());
        return true;
      } catch (VkcException failure) {
        if (failure.status() == VkcException.Status.UNSUPPORTED) return false;
        throw failure;
      }
    }
  }

  public Model load(Bundle bundle) {
    return load(bundle, null);
  }

  /** As {@link #load(Bundle)}, and keeps compiled pipelines in a file to make later loads faster. */
  public synchronized Model load(Bundle bundle, String pipelineCachePath) {
    synchronized (bundle) {
      return new Model(
          Native.load(handle(), bundle.handle(), Native.encode(pipelineCachePath)), bundle);
    }
  }

  @Override
  public synchronized void close() {
    Native.destroyContext(handle);
    handle = 0;
  }

  private long handle() {
    if (handle == 0) throw new IllegalStateException("the GPU has been closed");
    return handle;
  }
}
