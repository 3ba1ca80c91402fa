import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import vkc.Bundle;
import vkc.Gpu;
import vkc.Method;
import vkc.Model;

/** {@code KeepsItsBundle MODEL.vkb} collects garbage while only vkc refers to the mapped file. */
public final class KeepsItsBundle {
  public static void main(String[] arguments) throws Exception {
    try (Gpu gpu = new Gpu();
        Model model = load(gpu, arguments[0])) {
      collect();
      model.reset();
      Method method = model.method();
      method.run();
      ByteBuffer output =
          ByteBuffer.allocateDirect((int) method.outputs()[0].byteSize)
              .order(ByteOrder.nativeOrder());
      method.getOutput(0, output);
      while (output.hasRemaining()) System.out.println(output.getFloat());
    }
  }

  private static Model load(Gpu gpu, String path) throws Exception {
    try (Bundle bundle = open(path)) {
      collect();
      return gpu.load(bundle);
    }
  }

  private static Bundle open(String path) throws IOException {
    try (RandomAccessFile file = new RandomAccessFile(path, "r")) {
      return Bundle.open(file.getChannel().map(FileChannel.MapMode.READ_ONLY, 0, file.length()));
    }
  }

  /** Another thread unmaps a buffer once it has been collected. */
  private static void collect() throws InterruptedException {
    for (int i = 0; i < 3; ++i) {
      System.gc();
      Thread.sleep(50);
    }
  }
}
