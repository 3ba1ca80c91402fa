// Elementwise work, views and gathers.
//
// Each invocation computes one strip: a vector of the result, or a few neighbours that share loads.
// Neighbouring invocations write neighbouring memory.

void run(int group, int invocation) {
  int strip = group * WORKGROUP_SIZE + invocation;
  if (strip < STRIPS) computeStrip(strip);
}
