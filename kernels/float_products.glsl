// One run of the depth for matmul.glsl, in floats or in halves.
//
// A step is four elements of the depth, which both operands pad with zeros; only STEP_LANES of them
// can be anything else. A run is RUN_LENGTH steps. The left operand is fetched SPAN steps at a time.

SUM4[TILE_SIZE] addRun(int batch, int rowTile, int columnTile, int line, int tap, int run, SUM4 sums[TILE_SIZE]) {
  [[unroll]] for (int part = 0; part < RUN_LENGTH / SPAN; ++part) {
    SUM4 left[TILE_ROWS * SPAN] = loadLeft(batch, rowTile, line, tap, run, part);
    [[unroll]] for (int step = 0; step < SPAN; ++step) {
      SUM4 right[4 * TILE_VECTORS] = loadRight(batch, columnTile, line, tap, run, part * SPAN + step);
      [[unroll]] for (int k = 0; k < STEP_LANES; ++k) {
        [[unroll]] for (int i = 0; i < TILE_SIZE; ++i) {
          SUM4 element = SUM4(left[i / TILE_VECTORS * SPAN + step][k]);
          sums[i] = fma(element, right[i % TILE_VECTORS * 4 + k], sums[i]);
        }
      }
    }
  }
  return sums;
}
