import java.awt.image.BufferedImage;
import java.io.File;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Paths;
import javax.imageio.ImageIO;
import vkc.Bundle;
import vkc.DType;
import vkc.Gpu;
import vkc.Method;
import vkc.Model;
import vkc.TensorInfo;
import vkc.VkcException;

/** {@code Classify MODEL.vkb PICTURE} checks the API's refusals, and prints each class's score. */
public final class Classify {
  public static void main(String[] arguments) throws Exception {
    ByteBuffer file;
    try (FileChannel channel = FileChannel.open(Paths.get(arguments[0]))) {
      file = channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size());
    }
    BufferedImage picture = ImageIO.read(new File(arguments[1]));
    Method method;
    try (Gpu gpu = new Gpu();
        Bundle bundle = Bundle.open(file);
        Model model = gpu.load(bundle)) {
      if (!gpu.supports(bundle)) throw new AssertionError("a loaded bundle is unsupported");
      method = model.method();
      checkRefusals(model, method);
      method.setInputShape(0, 1, 3, picture.getHeight(), picture.getWidth());
      method.setInput(0, DType.FLOAT32, planesOf(picture));
      method.run();
      TensorInfo output = method.outputs()[0];
      ByteBuffer scores = allocate(output.byteSize);
      method.getOutput(0, scores);
      for (int i = 0; i < output.shape[1]; ++i) System.out.println(scores.getFloat());
    }
    refused(IllegalStateException.class, "closed", method::run);
  }

  private static ByteBuffer allocate(long size) {
    return ByteBuffer.allocateDirect((int) size).order(ByteOrder.nativeOrder());
  }

  private static ByteBuffer planesOf(BufferedImage picture) {
    ByteBuffer planes = allocate(12L * picture.getHeight() * picture.getWidth());
    for (int shift = 16; shift >= 0; shift -= 8) {
      for (int y = 0; y < picture.getHeight(); ++y) {
        for (int x = 0; x < picture.getWidth(); ++x) {
          planes.putFloat((picture.getRGB(x, y) >> shift & 255) / 255f);
        }
      }
    }
    planes.flip();
    return planes;
  }

  private static void checkRefusals(Model model, Method method) {
    refused(VkcException.class, "missing.vkb: cannot open", () -> Bundle.open("missing.vkb"));
    refused(VkcException.class, "no method '\ud83d\ude00'", () -> model.method("\ud83d\ude00"));
    refused(VkcException.class, "has shape [2]", () -> method.setInputShape(0, 2));
    refused(VkcException.class, "4 bytes", () -> method.setInput(0, DType.FLOAT32, allocate(4)));
    ByteBuffer bigEndian = ByteBuffer.allocateDirect(4);
    refused(IllegalArgumentException.class, "nativeOrder", () -> method.getOutput(0, bigEndian));
    ByteBuffer onHeap = ByteBuffer.allocate(4).order(ByteOrder.nativeOrder());
    refused(IllegalArgumentException.class, "direct", () -> method.getOutput(0, onHeap));
  }

  private static void refused(Class<?> type, String part, Runnable action) {
    try {
      action.run();
    } catch (RuntimeException failure) {
      if (type.isInstance(failure) && failure.getMessage().contains(part)) return;
      throw failure;
    }
    throw new AssertionError("not refused: " + part);
  }
}
