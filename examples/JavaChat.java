import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import vkc.Bundle;
import vkc.Chat;
import vkc.ChatOptions;
import vkc.Gpu;
import vkc.Model;
import vkc.Tokenizer;
import vkc.VkcException;

/** {@code java JavaChat model.vkb [MAX_TOKENS]} chats with a bundle, one message to a line. */
public final class JavaChat {
  public static void main(String[] arguments) throws IOException {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    PrintStream out = new PrintStream(System.out, true, "UTF-8");
    ChatOptions options =
        new ChatOptions().maxTokens(arguments.length > 1 ? Integer.parseInt(arguments[1]) : 256);
    try (Gpu gpu = new Gpu();
        Bundle bundle = Bundle.open(arguments[0]);
        Tokenizer tokenizer = new Tokenizer(bundle);
        Model model = gpu.load(bundle);
        Chat chat = new Chat(model, tokenizer)) {
      for (String line; (line = in.readLine()) != null; out.println()) {
        try {
          chat.send(line, options);
          for (String piece; (piece = chat.read()) != null; ) out.print(piece);
        } catch (VkcException failure) {
          if (failure.status() != VkcException.Status.CONTEXT_FULL) throw failure;
          System.err.println(failure.getMessage() + "; starting a new conversation");
          chat.remove(0, chat.messageCount());
        }
      }
    }
  }
}
