package vkc;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.ReadOnlyBufferException;
import java.util.Arrays;
import java.util.concurrent.TimeUnit;

/**
 * An entry point of a model. Data passes through arrays, or through direct buffers from their
 * position to their limit, neither of which moves. A buffer of elements wider than a byte must be in
 * the machine's byte order. A short[] holds int16, or the bits of float16.
 */
public final class Method {
  final Model model;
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
    synchronized (model.turn) {
      Native.setInputShape(handle(), index, shape.clone());
    }
  }

  public void setInput(int index, DType dtype, ByteBuffer data) {
    synchronized (model.turn) {
      Native.setInput(handle(), index, dtype.ordinal(), elementsOf(data, dtype));
    }
  }

  /** From rows of {@code rowBytes} that start {@code rowStride} bytes apart. */
  public void setInputRows(int index, DType dtype, ByteBuffer data, int rowBytes, int rowStride) {
    checkRows(rowBytes, rowStride);
    synchronized (model.turn) {
      Native.setInputRows(
          handle(), index, dtype.ordinal(), elementsOf(data, dtype), rowBytes, rowStride);
    }
  }

  /** Copies a picture's bytes, unconverted, into an image input. */
  public void setImage(int index, Frame frame) {
    ByteBuffer[] planes = frame.planes;
    synchronized (model.turn) {
      Native.setImage(handle(), index, frame.numbers(), planes[0], planes[1], planes[2]);
    }
  }

  public void setInput(int index, float[] data) {
    setArray(index, data, data.length, DType.FLOAT32);
  }

  public void setInput(int index, double[] data) {
    setArray(index, data, data.length, DType.FLOAT64);
  }

  public void setInput(int index, boolean[] data) {
    setArray(index, data, data.length, DType.BOOL);
  }

  public void setInput(int index, byte[] data) {
    setArray(index, data, data.length, DType.UINT8, DType.INT8, DType.BOOL);
  }

  public void setInput(int index, short[] data) {
    setArray(index, data, data.length, DType.INT16, DType.FLOAT16);
  }

  public void setInput(int index, int[] data) {
    setArray(index, data, data.length, DType.INT32);
  }

  public void setInput(int index, long[] data) {
    setArray(index, data, data.length, DType.INT64);
  }

  public void run() {
    synchronized (model.turn) {
      submit();
      Native.await(handle, -1);
    }
  }

  /** Starts a run. Until {@link #await} sees it finish, the inputs and outputs are the GPU's. */
  public void submit() {
    synchronized (model.turn) {
      Native.submit(handle());
      model.cancelIfClosing();
    }
  }

  /** Whether the run has finished. A time of 0 only asks. It throws if the run failed. */
  public boolean await(long timeout, TimeUnit unit) {
    synchronized (model.turn) {
      return Native.await(handle(), Math.max(0, unit.toNanos(timeout)));
    }
  }

  /** Copies an output of the last run, in its own type. */
  public void getOutput(int index, ByteBuffer data) {
    if (data.isReadOnly()) throw new ReadOnlyBufferException();
    synchronized (model.turn) {
      Native.getOutput(handle(), index, elementsOf(data, typeOf(false, index, DType.UINT8)));
    }
  }

  /** Into padded rows, as {@link #setInputRows} has them. */
  public void getOutputRows(int index, ByteBuffer data, int rowBytes, int rowStride) {
    if (data.isReadOnly()) throw new ReadOnlyBufferException();
    checkRows(rowBytes, rowStride);
    synchronized (model.turn) {
      ByteBuffer elements = elementsOf(data, typeOf(false, index, DType.UINT8));
      Native.getOutputRows(handle, index, elements, rowBytes, rowStride);
    }
  }

  public void getOutput(int index, float[] data) {
    getArray(index, data, data.length, DType.FLOAT32);
  }

  public void getOutput(int index, double[] data) {
    getArray(index, data, data.length, DType.FLOAT64);
  }

  public void getOutput(int index, boolean[] data) {
    getArray(index, data, data.length, DType.BOOL);
  }

  public void getOutput(int index, byte[] data) {
    getArray(index, data, data.length, DType.UINT8, DType.INT8, DType.BOOL);
  }

  public void getOutput(int index, short[] data) {
    getArray(index, data, data.length, DType.INT16, DType.FLOAT16);
  }

  public void getOutput(int index, int[] data) {
    getArray(index, data, data.length, DType.INT32);
  }

  public void getOutput(int index, long[] data) {
    getArray(index, data, data.length, DType.INT64);
  }

  /**
   * The memory that the GPU itself reads, which saves a copy. It has room for the largest shape,
   * with a float for each element of a floating type and an int for any other, unless {@link
   * TensorInfo#gpuElementSize} is smaller. Touching it after the model is closed crashes the
   * process.
   */
  public ByteBuffer mapInput(int index) {
    synchronized (model.turn) {
      return Native.map(handle(), true, index).order(ByteOrder.nativeOrder());
    }
  }

  /** As {@link #mapInput}, and read-only. */
  public ByteBuffer mapOutput(int index) {
    synchronized (model.turn) {
      return Native.map(handle(), false, index).asReadOnlyBuffer().order(ByteOrder.nativeOrder());
    }
  }

  /**
   * Declares an image input to be such a picture, and gives the memory from which the GPU reads it.
   * Its planes lie there one after another; of the frame's own, only the first's row stride counts.
   * Touching it after the model is closed crashes the process.
   */
  public ByteBuffer mapImage(int index, Frame frame) {
    synchronized (model.turn) {
      return Native.mapImage(handle(), index, frame.numbers());
    }
  }

  private static void checkRows(int rowBytes, int rowStride) {
    if (rowBytes < 0 || rowStride < 0) {
      throw new IllegalArgumentException("a row's size or stride is negative");
    }
  }

  /** {@code types} are those that such an array can hold, the usual one first. */
  private void setArray(int index, Object array, long length, DType... types) {
    synchronized (model.turn) {
      DType own = typeOf(true, index, types[0]);
      DType given = Arrays.asList(types).contains(own) ? own : types[0];
      Native.setInputArray(handle, index, given.ordinal(), array, length * given.bytes);
    }
  }

  private void getArray(int index, Object array, long length, DType... types) {
    synchronized (model.turn) {
      DType own = typeOf(false, index, types[0]);
      if (!Arrays.asList(types).contains(own)) {
        throw new IllegalArgumentException(
            "output " + index + " is " + own + ", which no " + array.getClass().getSimpleName()
                + " holds");
      }
      Native.getOutputArray(handle, index, array, length * own.bytes);
    }
  }

  /** Gives {@code unknown} for an index out of range, which the call that follows refuses. */
  private DType typeOf(boolean input, int index, DType unknown) {
    int ordinal = Native.typeOf(handle(), input, index);
    return ordinal < 0 ? unknown : DType.values()[ordinal];
  }

  private TensorInfo[] describe(boolean inputs) {
    synchronized (model.turn) {
      TensorInfo[] tensors = new TensorInfo[Native.count(handle(), inputs)];
      for (int i = 0; i < tensors.length; ++i) tensors[i] = Native.describe(handle, inputs, i);
      return tensors;
    }
  }

  // A new buffer is big-endian, and its numbers would silently be read as others.
  private static ByteBuffer elementsOf(ByteBuffer data, DType dtype) {
    if (dtype.bytes > 1 && data.order() != ByteOrder.nativeOrder()) {
      throw new IllegalArgumentException("call order(ByteOrder.nativeOrder()) on the buffer");
    }
    return Native.remainderOf(data);
  }

  /** The caller must be synchronized on the model's turn. */
  long handle() {
    model.checkOpen();
    return handle;
  }
}
