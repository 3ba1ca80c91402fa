package vkc;

import java.nio.charset.StandardCharsets;
import java.util.Objects;

/** The tokenizer and chat template of a bundle from {@code python -m vkc export --chat}. */
public final class Tokenizer implements AutoCloseable {
  private long handle;

  /** The bundle may be closed afterwards. It needs no GPU. */
  public Tokenizer(Bundle bundle) {
    synchronized (bundle) {
      handle = ChatNative.openTokenizer(bundle.handle());
    }
  }

  /** The most tokens that a prompt and its reply may have together. */
  public synchronized int contextLength() {
    return ChatNative.contextLength(handle());
  }

  /** Text that spells a control token stays text. */
  public synchronized int[] encode(String text) {
    return ChatNative.encode(handle(), text.getBytes(StandardCharsets.UTF_8));
  }

  /** Leaves out control tokens. */
  public synchronized String decode(int[] tokens) {
    return Native.decode(ChatNative.decode(handle(), Objects.requireNonNull(tokens)));
  }

  /** Chats that use it keep working. */
  @Override
  public synchronized void close() {
    ChatNative.closeTokenizer(handle);
    handle = 0;
  }

  long handle() {
    if (handle == 0) throw new IllegalStateException("the tokenizer has been closed");
    return handle;
  }
}
