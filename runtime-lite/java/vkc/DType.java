package vkc;

/** The types of vkc_dtype, in its order. */
public enum DType {
  FLOAT32(4),
  FLOAT16(2),
  FLOAT64(8),
  BOOL(1),
  UINT8(1),
  INT8(1),
  INT16(2),
  INT32(4),
  INT64(8);

  /** Of one element. */
  final int bytes;

  DType(int bytes) {
    this.bytes = bytes;
  }
}
