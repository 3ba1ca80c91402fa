package vkc.sample;

import android.content.Context;
import android.graphics.ImageFormat;
import android.hardware.camera2.CameraAccessException;
import android.hardware.camera2.CameraCaptureSession;
import android.hardware.camera2.CameraCharacteristics;
import android.hardware.camera2.CameraDevice;
import android.hardware.camera2.CameraManager;
import android.hardware.camera2.CaptureRequest;
import android.media.Image;
import android.media.ImageReader;
import android.os.Handler;
import android.os.HandlerThread;
import android.view.Surface;
import java.io.IOException;
import java.util.Arrays;
import vkc.VkcException;

/** Runs the detector on the back camera's newest frame, on a thread of its own, until closed. */
final class CameraLoop extends CameraDevice.StateCallback implements AutoCloseable {
  static final int WIDTH = 1920;
  static final int HEIGHT = 1080;

  interface Listener {
    void onBoxes(float[] boxes);

    void onFailure(String message);
  }

  private final HandlerThread thread = new HandlerThread("detect");
  private final Handler handler;
  private final Surface preview;
  private final Listener listener;

  // Only the thread touches these.
  private Detector detector;
  private ImageReader reader;
  private CameraDevice camera;
  private int rotation;
  private boolean closed;

  CameraLoop(Context context, Surface preview, Listener listener) {
    this.preview = preview;
    this.listener = listener;
    thread.start();
    handler = new Handler(thread.getLooper());
    handler.post(() -> open(context));
  }

  private void open(Context context) {
    try {
      detector = new Detector(context);
      CameraManager manager = context.getSystemService(CameraManager.class);
      for (String id : manager.getCameraIdList()) {
        CameraCharacteristics traits = manager.getCameraCharacteristics(id);
        int facing = traits.get(CameraCharacteristics.LENS_FACING);
        if (facing != CameraCharacteristics.LENS_FACING_BACK) continue;
        rotation = traits.get(CameraCharacteristics.SENSOR_ORIENTATION);
        manager.openCamera(id, this, handler);
        return;
      }
      fail("there is no back camera");
    } catch (IOException | CameraAccessException | SecurityException | VkcException error) {
      fail(error.toString());
    }
  }

  @Override
  public void onOpened(CameraDevice opened) {
    camera = opened;
    if (closed) {
      release();
      return;
    }
    reader = ImageReader.newInstance(WIDTH, HEIGHT, ImageFormat.YUV_420_888, 3);
    reader.setOnImageAvailableListener(this::detect, handler);
    try {
      camera.createCaptureSession(
          Arrays.asList(preview, reader.getSurface()), new SessionCallback(), handler);
    } catch (CameraAccessException | IllegalArgumentException error) {
      fail(error.toString());
    }
  }

  private final class SessionCallback extends CameraCaptureSession.StateCallback {
    @Override
    public void onConfigured(CameraCaptureSession session) {
      if (closed) return;
      try {
        CaptureRequest.Builder request = camera.createCaptureRequest(CameraDevice.TEMPLATE_PREVIEW);
        request.addTarget(preview);
        request.addTarget(reader.getSurface());
        session.setRepeatingRequest(request.build(), null, handler);
      } catch (CameraAccessException | IllegalStateException error) {
        fail(error.toString());
      }
    }

    @Override
    public void onConfigureFailed(CameraCaptureSession session) {
      fail("the camera cannot give 1080p");
    }
  }

  private void detect(ImageReader frames) {
    if (closed) return;
    try (Image image = frames.acquireLatestImage()) {
      if (image != null) listener.onBoxes(detector.detect(image, rotation));
    } catch (VkcException error) {
      fail(error.getMessage());
    }
  }

  @Override
  public void onDisconnected(CameraDevice lost) {
    camera = lost;
    fail("another app took the camera");
  }

  @Override
  public void onError(CameraDevice lost, int error) {
    camera = lost;
    fail("the camera failed with error " + error);
  }

  private void fail(String message) {
    if (!closed) listener.onFailure(message);
    release();
  }

  private void release() {
    closed = true;
    if (camera != null) camera.close();
    if (reader != null) reader.close();
    if (detector != null) detector.close();
  }

  /** Returns at once. The thread stays a little longer, for a camera that is still opening. */
  @Override
  public void close() {
    handler.post(() -> {
      release();
      handler.postDelayed(thread::quitSafely, 5000);
    });
  }
}
