// Reductions over a small window: pooling and depthwise convolution.
//
// Each invocation computes one strip of STRIP_LENGTH neighbouring vectors, whose windows overlap and
// so share loads. A window is written out whole, or else is a sum of LINES lines that are.

void run(int group, int invocation) {
  int strip = group * WORKGROUP_SIZE + invocation;
  if (strip >= STRIPS) return;
#if LINES == 1
  store(strip, combineLine(strip, 0));
#else
  vec4 totals[STRIP_LENGTH];
  [[unroll]] for (int i = 0; i < STRIP_LENGTH; ++i) totals[i] = vec4(0.0);
  [[dont_unroll]] for (int line = 0; line < LINES; ++line) {
    vec4 sums[STRIP_LENGTH] = combineLine(strip, line);
    [[unroll]] for (int i = 0; i < STRIP_LENGTH; ++i) totals[i] += sums[i];
  }
  store(strip, totals);
#endif
}
