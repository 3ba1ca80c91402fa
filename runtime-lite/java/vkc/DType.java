package vkc;

/** The types of vkc_dtype, in its order. */
public enum DType {
  FLOAT32,
  FLOAT16,
  FLOAT64,
  BOOL,
  UINT8,
  INT8,
  INT16,
  INT32,
  INT64
}
