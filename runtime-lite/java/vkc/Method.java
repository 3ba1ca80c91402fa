package vkc;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.ReadOnlyBufferException;

/**
 * An entry point of a model. Data passes through direct buffers in the machine's byte order, from
 * their position to their limit, and neither of those moves.
 */
public final class Method {
  private final Model model;
  private final long handle;

  Method(Model model, long handle) {
    this.model = model;
    this.handle = handle;
  }

  public TensorInfo[] inputs() {
    return describe(true);
  }

  public TensorInfo[] outputs() {
    return describe(false);
  }

  /** For an input with dynamic dimensions. A new shape needs new data. */
  public void setInputShape(int index, long... shape) {
    synchronized (model) {
      Native.setInputShape(handle(), index, shape.clone());
    }
  }

  public void setInput(int index, DType dtype, ByteBuffer data) {
    synchronized (model) {
      Native.setInput(handle(), index, dtype.ordinal(), elementsOf(data));
    }
  }

  public void run() {
    synchronized (model) {
      Native.run(handle());
    }
  }

  /** Copies an output of the last run, in its own type. */
  public void getOutput(int index, ByteBuffer data) {
    if (data.isReadOnly()) throw new ReadOnlyBufferException();
    synchronized (model) {
      Native.getOutput(handle(), index, elementsOf(data));
    }
  }

  private TensorInfo[] describe(boolean inputs) {
    synchronized (model) {
      TensorInfo[] tensors = new TensorInfo[Native.count(handle(), inputs)];
      for (int i = 0; i < tensors.length; ++i) tensors[i] = Native.describe(handle, inputs, i);
      return tensors;
    }
  }

  // A new buffer is big-endian, and its numbers would silently be read as others.
  private static ByteBuffer elementsOf(ByteBuffer data) {
    if (data.order() != ByteOrder.nativeOrder()) {
      throw new IllegalArgumentException("call order(ByteOrder.nativeOrder()) on the buffer");
    }
    return Native.remainderOf(data);
  }

  private long handle() {
    model.checkOpen();
    return handle;
  }
}
