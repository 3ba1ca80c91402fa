package vkc;

/** Messages, and the model that replies to them. Its calls take turns with the model's. */
public final class Chat implements AutoCloseable {
  /** Of one reply. */
  public static final class Counts {
    public final int promptTokens;
    /** Those of the prompt that the model's state held already. */
    public final int reusedTokens;
    public final int replyTokens;
    /** The runs of the model after the prompt. */
    public final int steps;

    Counts(int[] counts) {
      promptTokens = counts[0];
      reusedTokens = counts[1];
      replyTokens = counts[2];
      steps = counts[3];
    }
  }

  private final Model model;
  /** Guards the handle for a cancel, which cannot wait for its turn. */
  private final Object cancelLock = new Object();
  private long handle;

  /** Both come from one bundle. From a send to the end of its reply, the model is this chat's. */
  public Chat(Model model, Tokenizer tokenizer) {
    this.model = model;
    synchronized (model.turn) {
      synchronized (tokenizer) {
        handle = ChatNative.create(model.handle(), tokenizer.handle());
      }
    }
  }

  public void send(String text) {
    send(text, new ChatOptions());
  }

  /**
   * Adds the user's message, and an empty one for {@link #read} to fill. If it throws, as it does
   * with the status CONTEXT_FULL when there is no room for a reply, the messages are as they were.
   */
  public void send(String text, ChatOptions options) {
    synchronized (model.turn) {
      ChatNative.send(
          handle(),
          Native.encode(text),
          options.maxTokens,
          options.temperature,
          options.topK,
          options.topP,
          options.minP,
          options.repetitionPenalty,
          options.seed,
          options.stopStrings,
          options.stopStringCount,
          options.speculate);
    }
  }

  /**
   * Runs the model until there is more of the reply, and gives null at its end. A reply that fills
   * the context throws with the status CONTEXT_FULL instead. Its message holds what was read.
   */
  public String read() {
    synchronized (model.turn) {
      model.checkOpen();
      byte[] piece = ChatNative.read(handle());
      return piece == null ? null : Native.decode(piece);
    }
  }

  /** Makes {@link #read} throw with the status CANCELLED after its current step, from any thread. */
  public void cancel() {
    synchronized (cancelLock) {
      ChatNative.cancel(handle);
    }
  }

  /** Adds a message of the "system", the "user" or the "assistant", without a reply. */
  public void add(String role, String text) {
    synchronized (model.turn) {
      ChatNative.add(handle(), Native.encode(role), Native.encode(text));
    }
  }

  public void remove(int first, int count) {
    if (first < 0 || count < 0) throw new IllegalArgumentException("first or count is negative");
    synchronized (model.turn) {
      ChatNative.remove(handle(), first, count);
    }
  }

  public int messageCount() {
    synchronized (model.turn) {
      return ChatNative.messageCount(handle());
    }
  }

  public String role(int index) {
    return message(index, true);
  }

  public String text(int index) {
    return message(index, false);
  }

  public Counts lastCounts() {
    synchronized (model.turn) {
      return new Counts(ChatNative.counts(handle()));
    }
  }

  /** Cancels the reply. The model stays open. */
  @Override
  public void close() {
    cancel();
    synchronized (model.turn) {
      synchronized (cancelLock) {
        ChatNative.destroy(handle);
        handle = 0;
      }
    }
  }

  private String message(int index, boolean role) {
    synchronized (model.turn) {
      byte[] text = ChatNative.message(handle(), index, role);
      if (text == null) throw new IndexOutOfBoundsException("there is no message " + index);
      return Native.decode(text);
    }
  }

  private long handle() {
    if (handle == 0) throw new IllegalStateException("the chat has been closed");
    return handle;
  }
}
