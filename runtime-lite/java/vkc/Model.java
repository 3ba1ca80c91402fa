package vkc;

import java.nio.ByteBuffer;

/** A bundle on a GPU. Calls to it and to its methods take turns, but for {@link #cancel}. */
public final class Model implements AutoCloseable {
  /** Guards the handle for a cancel, which cannot wait for its turn. */
  private final Object cancelLock = new Object();
  private volatile boolean closing;
  private long handle;
  /** A reset reads the bundle's memory again. */
  private final Bundle bundle;
  /** The lock that calls take. A model's forks share it, as they share its scratch memory. */
  final Object turn;

  Model(long handle, Bundle bundle) {
    this.handle = handle;
    this.bundle = bundle;
    turn = this;
  }

  private Model(long handle, Model origin) {
    this.handle = handle;
    bundle = origin.bundle;
    turn = origin.turn;
  }

  /** The only method, or else the one named "forward". */
  public Method method() {
    return method(null);
  }

  public Method method(String name) {
    synchronized (turn) {
      checkOpen();
      return new Method(this, Native.findMethod(handle, Native.encode(name)));
    }
  }

  public String[] methodNames() {
    synchronized (turn) {
      checkOpen();
      String[] names = new String[Native.methodCount(handle)];
      for (int i = 0; i < names.length; ++i) {
        names[i] = Native.decode(Native.methodName(handle, i));
      }
      return names;
    }
  }

  /** The GPU memory that the model has allocated. */
  public long memoryBytes() {
    synchronized (turn) {
      checkOpen();
      return Native.memoryBytes(handle);
    }
  }

  /** The program that was chosen for this GPU. */
  public String programName() {
    synchronized (turn) {
      checkOpen();
      return Native.decode(Native.programName(handle));
    }
  }

  /** Gives the state, such as a KV cache, the values that it had at load. */
  public void reset() {
    synchronized (turn) {
      checkOpen();
      Native.reset(handle);
    }
  }

  /** Starts the model's random numbers from {@code seed}, now and at each {@link #reset}. */
  public void seed(long seed) {
    synchronized (turn) {
      checkOpen();
      Native.seed(handle, seed);
    }
  }

  /** A model that shares this one's weights, and has a new state. Their calls take turns. */
  public Model fork() {
    synchronized (turn) {
      return new Model(Native.fork(handle()), this);
    }
  }

  /** Takes over the state of another model of the same bundle. */
  public void copyState(Model source) {
    if (source.turn != turn) {
      restoreState(source.saveState());
      return;
    }
    synchronized (turn) {
      Native.copyState(handle(), source.handle());
    }
  }

  /** The state, in a new direct buffer. */
  public ByteBuffer saveState() {
    synchronized (turn) {
      long size = Native.stateBytes(handle());
      if (size > Integer.MAX_VALUE) throw new ArithmeticException("no buffer holds a state of 2 GiB");
      ByteBuffer data = ByteBuffer.allocateDirect((int) size);
      Native.saveState(handle, data);
      return data;
    }
  }

  /** From a direct buffer. A state that is damaged, or is another bundle's, changes nothing. */
  public void restoreState(ByteBuffer data) {
    synchronized (turn) {
      Native.restoreState(handle(), Native.remainderOf(data));
    }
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
    synchronized (turn) {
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

  /** The caller must have the turn. */
  long handle() {
    checkOpen();
    return handle;
  }

  void checkOpen() {
    if (closing) throw new IllegalStateException("the model has been closed");
  }
}
