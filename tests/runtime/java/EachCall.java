import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import vkc.Bundle;
import vkc.DType;
import vkc.Gpu;
import vkc.LoadOptions;
import vkc.Method;
import vkc.Model;
import vkc.VkcException;

/** {@code EachCall MODEL.vkb} uses the model "mixed" of test_java.py, and prints "done". */
public final class EachCall {
  private static final float[] X = {1, 2, 3, 4, 5, 6};
  private static final byte[] B = {1, 0, (byte) 200};
  private static final float[] SUMS = {601, 1204};

  public static void main(String[] arguments) throws Exception {
    List<String> log = new ArrayList<>();
    try (Gpu gpu = new Gpu(null, (isWarning, text) -> log.add(isWarning + " " + text));
        Bundle bundle = Bundle.open(arguments[0])) {
      expect(log.get(0).equals("false using " + gpu.name()), log);
      loadWithProgress(gpu, bundle);
      expect(log.toString().contains("false loaded program 'portable"), log);
      try (Model model = gpu.load(bundle, null)) {
        describe(model);
        model.seed(-1);
        passArrays(model.method());
        passBytesInAnyOrder(model.method());
        useMappedMemory(model.method());
      }
      cancelAndClose(gpu, bundle);
    }
    System.out.println("done");
  }

  private static void loadWithProgress(Gpu gpu, Bundle bundle) {
    List<Float> fractions = new ArrayList<>();
    gpu.loadWith(bundle, new LoadOptions().selfTestRuns(0).progress(fractions::add)).close();
    expect(fractions.size() > 2 && fractions.get(fractions.size() - 1) == 1, fractions);
    LoadOptions stops = new LoadOptions().progress(fraction -> false);
    refused("the load was cancelled", () -> gpu.loadWith(bundle, stops));
    LoadOptions fails = new LoadOptions().progress(fraction -> Integer.parseInt("mine") > 0);
    refused("mine", () -> gpu.loadWith(bundle, fails));
    refused("mine", () -> new Gpu(null, (isWarning, text) -> Integer.parseInt("mine")));
    refused("negative", () -> new LoadOptions().submissionBudget(-1, TimeUnit.SECONDS));
  }

  private static void describe(Model model) {
    expect(Arrays.equals(model.methodNames(), new String[] {"forward", "other"}), "methods");
    expect(model.memoryBytes() > 0, "memory");
    expect(model.method().inputs()[0].alias.equals("X"), "alias");
    expect(model.method().inputs()[1].alias == null, "no alias");
  }

  private static void passArrays(Method method) {
    method.setInput(0, X);
    method.setInput(1, B);
    method.submit();
    refused("still running", () -> method.setInput(0, X));
    while (!method.await(1, TimeUnit.MILLISECONDS)) Thread.yield();
    expectSums(method);
    byte[] bytes = new byte[3];
    method.getOutput(1, bytes);
    expect(Arrays.equals(bytes, new byte[] {2, 1, (byte) 201}), Arrays.toString(bytes));
    long[] longs = new long[3];
    method.getOutput(2, longs);
    expect(Arrays.equals(longs, new long[] {2, 1, 201}), Arrays.toString(longs));

    refused("FLOAT32, which no int[] holds", () -> method.getOutput(0, new int[2]));
    refused("room for 4", () -> method.getOutput(0, new float[1]));
    refused("no output 9", () -> method.getOutput(9, new float[1]));
    refused("has type int32", () -> method.setInput(0, new int[6]));
    refused("20 bytes", () -> method.setInput(0, new float[5]));
    method.setInput(0, new double[] {1, 2, 3, 4, 5, 6});
  }

  private static void passBytesInAnyOrder(Method method) {
    ByteBuffer bytes = ByteBuffer.allocateDirect(3);
    method.setInput(1, DType.UINT8, bytes);
    method.run();
    method.getOutput(1, bytes);
    expect(bytes.get(2) == 1, bytes.get(2));
  }

  private static void useMappedMemory(Method method) {
    method.mapInput(1).asIntBuffer().put(new int[] {1, 0, 200});
    ByteBuffer sums = method.mapOutput(0);
    method.run();
    expect(sums.isReadOnly() && sums.capacity() == 8 && sums.getFloat(4) == SUMS[1], sums);
    refused("no input 2", () -> method.mapInput(2));
  }

  private static void cancelAndClose(Gpu gpu, Bundle bundle) throws InterruptedException {
    Model model = gpu.loadWith(bundle, new LoadOptions().submissionBudget(1, TimeUnit.NANOSECONDS));
    Method method = model.method();
    method.setInput(0, X);
    method.setInput(1, B);
    method.submit();
    model.cancel();
    try {
      method.await(1, TimeUnit.MINUTES);
      expect(false, "a cancelled run finished");
    } catch (VkcException failure) {
      expect(failure.status() == VkcException.Status.CANCELLED, failure);
    }
    method.run();
    expectSums(method);

    // This thread never lets go of the model of its own accord.
    CountDownLatch running = new CountDownLatch(1);
    AtomicReference<RuntimeException> end = new AtomicReference<>();
    Thread worker =
        new Thread(
            () -> {
              try {
                synchronized (model) {
                  for (; ; running.countDown()) method.run();
                }
              } catch (RuntimeException failure) {
                end.set(failure);
              }
            });
    worker.start();
    running.await();
    model.close();
    worker.join();
    expect(end.get().getMessage().matches(".*(closed|cancelled)"), end.get());
    model.cancel();
    model.close();
  }

  private static void expectSums(Method method) {
    float[] sums = new float[2];
    method.getOutput(0, sums);
    expect(Arrays.equals(sums, SUMS), Arrays.toString(sums));
  }

  private static void expect(boolean holds, Object seen) {
    if (!holds) throw new AssertionError(seen);
  }

  private static void refused(String part, Runnable action) {
    try {
      action.run();
    } catch (RuntimeException failure) {
      if (failure.getMessage().contains(part)) return;
      throw failure;
    }
    throw new AssertionError("not refused: " + part);
  }
}
