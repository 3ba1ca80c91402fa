package vkc;

/** A bundle on a GPU. Calls to it and to its methods take turns, but for {@link #cancel}. */
public final class Model implements AutoCloseable {
  /** Guards the handle for a cancel, which cannot wait for its turn. */
  private final Object cancelLock = new Object();
  private volatile boolean closing;
  private long handle;
  /** A reset reads the bundle's memory again. */
  private final Bundle bundle;

  Model(long handle, Bundle bundle) {
    this.handle = handle;
    this.bundle = bundle;
  }

  /** The only method, or else the one named "forward". */
  public Method method() {
    return method(null);
  }

  public synchronized Method method(String name) {
    checkOpen();
    return new Method(this, Native.findMethod(handle, Native.encode(name)));
  }

  public synchronized String[] methodNames() {
    checkOpen();
    String[] names = new String[Native.methodCount(handle)];
    for (int i = 0; i < names.length; ++i) names[i] = Native.decode(Native.methodName(handle, i));
    return names;
  }

  /** The GPU memory that the model has allocated. */
  public synchronized long memoryBytes() {
    checkOpen();
    return Native.memoryBytes(handle);
  }

  /** The program that was chosen for this GPU. */
  public synchronized String programName() {
    checkOpen();
    return Native.decode(Native.programName(handle));
  }

  /** Gives the state, such as a KV cache, the values that it had at load. */
  public synchronized void reset() {
    checkOpen();
    Native.reset(handle);
  }

  /** Starts the model's random numbers from {@code seed}, now and at each {@link #reset}. */
  public synchronized void seed(long seed) {
    checkOpen();
    Native.seed(handle, seed);
  }

  /**
   * Stops the run in progress at the end of its current submission, from any thread. That needs a
   * {@link LoadOptions#submissionBudget}. The run throws with the status CANCELLED, and if it had
   * begun to write the state, the model needs a {@link #reset}.
   */
  public void cancel() {
    synchronized (cancelLock) {
      Native.cancel(handle);
    }
  }

  /** Refuses further calls, cancels, and waits only for what the GPU has already been given. */
  @Override
  public void close() {
    closing = true;
    cancel();
    synchronized (this) {
      long closed;
      synchronized (cancelLock) {
        closed = handle;
        handle = 0;
      }
      Native.destroyModel(closed);
    }
  }

  /** A close may have cancelled just before a run began. */
  void cancelIfClosing() {
    if (closing) cancel();
  }

  void checkOpen() {
    if (closing) throw new IllegalStateException("the model has been closed");
  }
}
