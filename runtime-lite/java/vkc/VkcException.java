package vkc;

import java.nio.charset.StandardCharsets;

/** A failure of runtime-lite. */
public final class VkcException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** The failures of vkc_status, in its order. */
  public enum Status {
    INVALID_ARGUMENT,
    IO,
    INVALID_BUNDLE,
    NO_DEVICE,
    UNSUPPORTED,
    OUT_OF_MEMORY,
    DEVICE_LOST,
    DRIVER,
    TIMEOUT,
    SELF_TEST,
    CANCELLED,
    CONTEXT_FULL
  }

  private final Status status;

  /** Called by the native code. */
  VkcException(int code, byte[] message) {
    super(new String(message, StandardCharsets.UTF_8));
    status = Status.values()[code - 1];
  }

  public Status status() {
    return status;
  }
}
