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
  /** The bytes of an element in mapped memory: 4, or fewer under {@code --narrow-io}. */
  public final int gpuElementSize;
  /** It is an input that takes a {@link Frame}. */
  public final boolean isImage;

  /** Called by the native code. */
  TensorInfo(
      byte[] name,
      byte[] alias,
      int dtype,
      long[] shape,
      long[] maxShape,
      long byteSize,
      int gpuElementSize,
      boolean isImage) {
    this.name = Native.decode(name);
    this.alias = alias == null ? null : Native.decode(alias);
    this.dtype = DType.values()[dtype];
    this.shape = shape;
    this.maxShape = maxShape;
    this.byteSize = byteSize;
    this.gpuElementSize = gpuElementSize;
    this.isImage = isImage;
  }
}
