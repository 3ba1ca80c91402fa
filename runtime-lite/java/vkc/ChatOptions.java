package vkc;

import java.io.ByteArrayOutputStream;
import java.util.Objects;

/** The settings of one reply. Each setter returns this object. */
public final class ChatOptions {
  int maxTokens;
  float temperature;
  int topK;
  float topP = 1;
  float minP;
  float repetitionPenalty = 1;
  long seed = -1;
  byte[] stopStrings;
  int stopStringCount;
  boolean speculate = true;

  /** The most tokens of the reply; 0, the default, for no limit. */
  public ChatOptions maxTokens(int count) {
    if (count < 0) throw new IllegalArgumentException("maxTokens is negative");
    maxTokens = count;
    return this;
  }

  /** 0, the default, takes the likeliest token each time. */
  public ChatOptions temperature(float value) {
    temperature = value;
    return this;
  }

  /** Draw from this many of the likeliest tokens, up to 128; 0 for all. */
  public ChatOptions topK(int count) {
    if (count < 0) throw new IllegalArgumentException("topK is negative");
    topK = count;
    return this;
  }

  /** Draw from the fewest tokens that hold this share of the probability. */
  public ChatOptions topP(float share) {
    topP = share;
    return this;
  }

  /** Leave out tokens with less than this share of the likeliest one's probability. */
  public ChatOptions minP(float share) {
    minP = share;
    return this;
  }

  /** Divides the logits of tokens that the prompt or the reply has already. */
  public ChatOptions repetitionPenalty(float divisor) {
    repetitionPenalty = divisor;
    return this;
  }

  /** The same seed and prompt give the same reply. A negative one is new each time. */
  public ChatOptions seed(long value) {
    seed = value;
    return this;
  }

  /** The reply ends before the first of these. */
  public ChatOptions stopStrings(String... texts) {
    ByteArrayOutputStream joined = new ByteArrayOutputStream();
    for (String text : texts) {
      byte[] encoded = Native.encode(Objects.requireNonNull(text));
      joined.write(encoded, 0, encoded.length);
    }
    stopStrings = joined.toByteArray();
    stopStringCount = texts.length;
    return this;
  }

  /** Guess tokens from earlier text, and check several in one step. The reply is the same. */
  public ChatOptions speculate(boolean on) {
    speculate = on;
    return this;
  }
}
