package vkc.sample;

import android.Manifest;
import android.app.Activity;
import android.content.pm.PackageManager;
import android.os.Bundle;
import android.view.SurfaceHolder;
import android.view.SurfaceView;
import android.widget.FrameLayout;
import android.widget.Toast;

/** Shows the back camera, with a box around each object. It is made for a phone held upright. */
public final class DetectActivity extends Activity
    implements SurfaceHolder.Callback, CameraLoop.Listener {
  private BoxesView boxes;
  private CameraLoop loop;

  @Override
  protected void onCreate(Bundle saved) {
    super.onCreate(saved);
    if (checkSelfPermission(Manifest.permission.CAMERA) == PackageManager.PERMISSION_GRANTED) {
      showPreview();
    } else {
      requestPermissions(new String[] {Manifest.permission.CAMERA}, 0);
    }
  }

  @Override
  public void onRequestPermissionsResult(int request, String[] permissions, int[] results) {
    if (results.length > 0 && results[0] == PackageManager.PERMISSION_GRANTED) {
      showPreview();
    } else {
      onFailure("the sample needs the camera");
    }
  }

  private void showPreview() {
    SurfaceView preview = new SurfaceView(this);
    preview.getHolder().setFixedSize(CameraLoop.WIDTH, CameraLoop.HEIGHT);
    preview.getHolder().addCallback(this);
    // The sensor lies on its side, so the upright frame's width is the sensor's height.
    boxes = new BoxesView(this, CameraLoop.HEIGHT);
    int width = getResources().getDisplayMetrics().widthPixels;
    int height = width * CameraLoop.WIDTH / CameraLoop.HEIGHT;
    FrameLayout layers = new FrameLayout(this);
    layers.addView(preview, width, height);
    layers.addView(boxes, width, height);
    setContentView(layers);
  }

  @Override
  public void surfaceCreated(SurfaceHolder holder) {
    loop = new CameraLoop(getApplicationContext(), holder.getSurface(), this);
  }

  @Override
  public void surfaceChanged(SurfaceHolder holder, int format, int width, int height) {}

  @Override
  public void surfaceDestroyed(SurfaceHolder holder) {
    loop.close();
  }

  @Override
  public void onBoxes(float[] found) {
    boxes.show(found);
  }

  @Override
  public void onFailure(String message) {
    runOnUiThread(() -> Toast.makeText(this, message, Toast.LENGTH_LONG).show());
  }
}
