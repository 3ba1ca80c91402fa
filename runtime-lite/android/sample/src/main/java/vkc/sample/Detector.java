package vkc.sample;

import android.content.Context;
import android.media.Image;
import java.io.IOException;
import java.util.concurrent.TimeUnit;
import vkc.Android;
import vkc.Bundle;
import vkc.Gpu;
import vkc.LoadOptions;
import vkc.Method;
import vkc.Model;

/** The bundle that examples/detect writes, from the asset detector.vkb. */
final class Detector implements AutoCloseable {
  private final Model model;
  private final Method forward;

  /** It compiles shaders, so keep it off the UI thread. */
  Detector(Context context) throws IOException {
    try (Gpu gpu = new Gpu();
        Bundle bundle = Android.openAsset(context.getAssets(), "detector.vkb")) {
      model = gpu.loadWith(bundle, new LoadOptions()
          .pipelineCache(context.getCodeCacheDir() + "/detector.pipelines")
          .submissionBudget(4, TimeUnit.MILLISECONDS));
    }
    forward = model.method();
  }

  /** Left, top, right and bottom of each box, in pixels of the upright frame. */
  float[] detect(Image image, int rotation) {
    forward.setImage(0, Android.frameOf(image).rotation(rotation));
    forward.run();
    float[] boxes = new float[(int) forward.outputs()[0].shape[0] * 4];
    forward.getOutput(0, boxes);
    return boxes;
  }

  @Override
  public void close() {
    model.close();
  }
}
