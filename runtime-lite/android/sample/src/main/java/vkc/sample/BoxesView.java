package vkc.sample;

import android.content.Context;
import android.graphics.Canvas;
import android.graphics.Color;
import android.graphics.Paint;
import android.view.View;

/** Draws boxes over a preview that fills it. */
final class BoxesView extends View {
  private final Paint outline = new Paint();
  private final int frameWidth;
  private volatile float[] boxes = {};

  BoxesView(Context context, int frameWidth) {
    super(context);
    this.frameWidth = frameWidth;
    outline.setColor(Color.GREEN);
    outline.setStyle(Paint.Style.STROKE);
    outline.setStrokeWidth(4);
  }

  /** From any thread. */
  void show(float[] found) {
    boxes = found;
    postInvalidate();
  }

  @Override
  protected void onDraw(Canvas canvas) {
    float scale = (float) getWidth() / frameWidth;
    canvas.scale(scale, scale);
    float[] shown = boxes;
    for (int i = 0; i < shown.length; i += 4) {
      canvas.drawRect(shown[i], shown[i + 1], shown[i + 2], shown[i + 3], outline);
    }
  }
}
