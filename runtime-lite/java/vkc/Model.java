package vkc;

/** A bundle on a GPU. Calls to it and to its methods take turns. */
public final class Model implements AutoCloseable {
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

  @Override
  public synchronized void close() {
    Native.destroyModel(handle);
    handle = 0;
  }

  void checkOpen() {
    if (handle == 0) throw new IllegalStateException("the model has been closed");
  }
}
