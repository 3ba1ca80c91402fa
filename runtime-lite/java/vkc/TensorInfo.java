package vkc;

/** An input or output, as it was when it was asked for. Its elements are dense and row-major. */
public final class TensorInfo {
  public final String name;
  /** The name as the model's source spells it, where that is not {@link #name}. Otherwise null. */
  public final String alias;
  public final DType dtype;
  /** An input's as it was last set, and an output's in the last run. */
  public final long[] shape;
  public final long[] maxShape;
  /** The size of {@link #shape}. */
  public final long byteSize;

  /** Called by the native code. */
  TensorInfo(byte[] name, byte[] alias, int dtype, long[] shape, long[] maxShape, long byteSize) {
    this.name = Native.decode(name);
    this.alias = alias == null ? null : Native.decode(alias);
    this.dtype = DType.values()[dtype];
    this.shape = shape;
    this.maxShape = maxShape;
    this.byteSize = byteSize;
  }
}
