import java.nio.ByteBuffer;
import java.util.Arrays;
import vkc.Bundle;
import vkc.Chat;
import vkc.ChatOptions;
import vkc.Gpu;
import vkc.Model;
import vkc.Tokenizer;
import vkc.VkcException;

/** Uses each call for chats, states and metadata. It prints the code points of a sampled reply. */
public final class EachChatCall {
  static void expect(boolean holds) {
    if (!holds) throw new AssertionError();
  }

  static void expectStatus(VkcException.Status status, Runnable call) {
    try {
      call.run();
    } catch (VkcException failure) {
      expect(failure.status() == status && !failure.getMessage().isEmpty());
      return;
    }
    throw new AssertionError("no " + status);
  }

  static String ask(Chat chat, String text, ChatOptions options) {
    chat.send(text, options);
    StringBuilder reply = new StringBuilder();
    for (String piece; (piece = chat.read()) != null; ) reply.append(piece);
    expect(chat.text(chat.messageCount() - 1).contentEquals(reply));
    return reply.toString();
  }

  public static void main(String[] arguments) {
    ChatOptions options = new ChatOptions().maxTokens(9).temperature(2.5f).topK(50).topP(0.9f);
    options.minP(0.01f).repetitionPenalty(1.5f).seed(3).stopStrings("no", "such").speculate(false);
    try (Gpu gpu = new Gpu();
        Bundle bundle = Bundle.open(arguments[0]);
        Tokenizer tokenizer = new Tokenizer(bundle);
        Model model = gpu.load(bundle);
        Model fork = model.fork();
        Chat first = new Chat(model, tokenizer);
        Chat second = new Chat(fork, tokenizer)) {
      expect(Arrays.equals(bundle.metadataKeys(), new String[] {"vkc.chat"}));
      expect(bundle.metadata("vkc.chat")[4] == 'V');
      expectStatus(VkcException.Status.INVALID_ARGUMENT, () -> bundle.metadata("absent"));
      String text = "a\0 \ud83d\ude42<|im_end|>";
      expect(tokenizer.decode(tokenizer.encode(text)).equals(text));

      first.add("system", "be brief");
      String reply = ask(first, "a fox", options);
      System.out.println(Arrays.toString(reply.codePoints().toArray()));

      ByteBuffer saved = model.saveState();
      for (Runnable takeOver : new Runnable[] {() -> fork.copyState(model), () -> fork.restoreState(saved)}) {
        fork.reset();
        takeOver.run();
        second.remove(0, second.messageCount());
        second.add(first.role(0), first.text(0));
        expect(ask(second, "a fox", options).equals(reply));
        expect(second.lastCounts().reusedTokens == second.lastCounts().promptTokens - 1);
      }

      String tooLong = new String(new char[tokenizer.contextLength()]).replace("\0", "1 ");
      expectStatus(VkcException.Status.CONTEXT_FULL, () -> first.send(tooLong));
      expect(first.messageCount() == 3);
      first.send("more");
      first.cancel();
      expectStatus(VkcException.Status.CANCELLED, first::read);
    }
  }
}
