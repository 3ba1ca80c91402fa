// Elementwise work, views, gathers, and small windows (pooling and depthwise convolution).
//
// Each invocation computes one strip: one vector of the result, or two neighbours that share loads.
// Neighbouring invocations write neighbouring memory.

void run(int group, int invocation) {
  int strip = group * WORKGROUP_SIZE + invocation;
  if (strip < STRIPS) computeStrip(strip);
}
