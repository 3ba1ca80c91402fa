package vkc;

/** The functions of chat_jni.cpp. Text crosses as in {@link Native}. */
final class ChatNative {
  static {
    System.loadLibrary("vkc-jni");
  }

  private ChatNative() {}

  static native long openTokenizer(long bundle);
  static native void closeTokenizer(long tokenizer);
  static native int contextLength(long tokenizer);
  /** This text has no terminating zero. */
  static native int[] encode(long tokenizer, byte[] text);
  static native byte[] decode(long tokenizer, int[] tokens);

  static native long create(long model, long tokenizer);
  static native void destroy(long chat);
  /** Each of the stop strings ends with a zero. */
  static native void send(
      long chat,
      byte[] text,
      int maxTokens,
      float temperature,
      int topK,
      float topP,
      float minP,
      float repetitionPenalty,
      long seed,
      byte[] stopStrings,
      int stopStringCount,
      boolean speculate);
  /** Null at the end of the reply. */
  static native byte[] read(long chat);
  static native void cancel(long chat);
  static native void add(long chat, byte[] role, byte[] text);
  static native void remove(long chat, int first, int count);
  static native int messageCount(long chat);
  /** Null if the index is out of range. */
  static native byte[] message(long chat, int index, boolean role);
  static native int[] counts(long chat);
}
