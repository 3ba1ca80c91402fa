package vkc;

/** An input or output, as it was when it was asked for. Its elements are dense and row-major. */
public final class TensorInfo {
  public final String name;
  public final DType dtype;
  /** An input's as it was last set, and an output's in the last run. */
  public final long[] shape;
  public final long[] maxShape;
  /** The size of {@link #shape}. */
  public final long byteSize;

  /** Called by the native code. */
  TensorInfo(byte[] name, int dtype, long[] shape, long[] maxShape, long byteSize) {
    this.name = Native.decode(name);
    this.dtype = DType.values()[dtype];
    this.shape = shape;
    this.maxShape = maxShape;
    this.byteSize = byteSize;
  }
}
