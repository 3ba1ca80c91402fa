package vkc;

/** A GPU: the C API's context. Its models keep working after it is closed. */
public final class Gpu implements AutoCloseable {
  /** Hears of the runtime's choices, and of faults that it worked around, on the calling thread. */
  public interface Log {
    void message(boolean isWarning, String text);
  }

  private final Log log;
  private long handle;

  /** The GPU that is likeliest to be fast. */
  public Gpu() {
    this(null);
  }

  /** The GPU with this index, or with this in its name. */
  public Gpu(String device) {
    this(device, null);
  }

  /** Either may be null. */
  public Gpu(String device, Log log) {
    this.log = log;
    handle = Native.createContext(Native.encode(device), log);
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
  public Model load(Bundle bundle, String pipelineCachePath) {
    return loadWith(bundle, new LoadOptions().pipelineCache(pipelineCachePath));
  }

  public synchronized Model loadWith(Bundle bundle, LoadOptions options) {
    synchronized (bundle) {
      long model =
          Native.load(
              handle(),
              bundle.handle(),
              Native.encode(options.pipelineCachePath),
              options.selfTestRuns,
              options.poll,
              options.submissionBudgetNs,
              options.progress,
              log);
      return new Model(model, bundle);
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
