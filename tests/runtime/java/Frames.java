import java.nio.ByteBuffer;
import java.util.Arrays;
import vkc.Bundle;
import vkc.DType;
import vkc.Frame;
import vkc.Gpu;
import vkc.Method;
import vkc.Model;
import vkc.VkcException;

/** {@code Frames MODEL.vkb} uses the model "framed" of test_java.py, and prints its outputs. */
public final class Frames {
  public static void main(String[] arguments) {
    try (Gpu gpu = new Gpu();
        Bundle bundle = Bundle.open(arguments[0]);
        Model model = gpu.load(bundle)) {
      Method method = model.method();
      System.out.println(method.inputs()[0].isImage + " " + method.inputs()[1].gpuElementSize);
      method.setInputRows(1, DType.UINT8, direct(1, 2, 3, 99, 4, 5, 6), 3, 4);

      Frame grey = new Frame(Frame.Format.YUV420, 2, 2).colorSpace(Frame.ColorSpace.BT601_FULL);
      grey.plane(0, direct(10, 20, 99, 30, 40), 3, 1);
      grey.plane(1, direct(128), 0, 2).plane(2, direct(128), 0, 2);
      method.setImage(0, grey.rotation(90));
      printReds(method);

      Frame blue = new Frame(Frame.Format.BGRA, 2, 1).mirror(true);
      method.mapImage(0, blue).put(direct(9, 9, 50, 9, 9, 9, 60, 9));
      printReds(method);

      ByteBuffer rows = direct(0, 0, 0, 0, 0, 0, 0, 0);
      method.getOutputRows(1, rows, 3, 5);
      System.out.println(Long.toHexString(rows.getLong()) + " " + method.mapOutput(1).capacity());
      try {
        method.setImage(0, grey.plane(0, direct(10, 20, 99, 30), 3, 1));
      } catch (VkcException error) {
        System.out.println(error.getMessage());
      }
    }
  }

  private static void printReds(Method method) {
    method.run();
    byte[] reds = new byte[4];
    method.getOutput(0, reds);
    System.out.println(Arrays.toString(reds));
  }

  private static ByteBuffer direct(int... values) {
    ByteBuffer buffer = ByteBuffer.allocateDirect(values.length);
    for (int i = 0; i < values.length; ++i) buffer.put(i, (byte) values[i]);
    return buffer;
  }
}
