// Updates of chosen elements, in place: scatters, index_put and cache writes.
//
// Each invocation applies one line of updates in order. No two lines touch the same vector, so
// there are no atomics, and repeated indices give the same result on every run.

void run(int group, int invocation) {
  int line = group * WORKGROUP_SIZE + invocation;
  if (line >= LINES) return;
  for (int step = 0; step < STEPS; ++step) update(line, step);
}
