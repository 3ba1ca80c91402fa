// Matrix products and convolutions on register tiles, for GPUs without matrix units.
//
// An invocation sums TILE_ROWS rows by TILE_VECTORS vectors of columns. It reads both operands
// straight from the caches, since on most phones shared memory is no faster. A workgroup is ACROSS
// by DOWN such tiles. Where those are too few to fill the GPU, SLICES invocations share each tile,
// take the runs of the depth in turn, and add their sums through shared memory.
//
// A step is four elements of the depth, which both operands pad with zeros. A run is RUN_LENGTH
// steps that lie in one tap of a convolution, so that they share their bounds tests. With
// INTEGER_DOTS both operands are bytes, a run is what shares their scales, and TILE_VECTORS is 1.

#define TILES (ACROSS * DOWN)
#define TILE_SIZE (TILE_ROWS * TILE_VECTORS)

#if SLICES > 1
shared vec4 partialSums[WORKGROUP_SIZE * TILE_SIZE];
#endif

// Stores vector `i` of the workgroup's tile number `tile`. A tile's rows are DOWN apart, so that
// neighbouring invocations read neighbouring pixels.
void storeInTile(int batch, ivec2 corner, int tile, int i, vec4 sums) {
  int row = corner.y + tile / ACROSS + i / TILE_VECTORS * DOWN;
  int column = (corner.x + tile % ACROSS) * TILE_VECTORS + i % TILE_VECTORS;
  if (row < ROWS && column < COLUMNS) store(batch, row, column, sums);
}

void run(int group, int invocation) {
  int columnTiles = COLUMNS / TILE_VECTORS;
  int groupsAcross = divideUp(columnTiles, ACROSS);
  int groupsDown = divideUp(ROWS, TILE_ROWS * DOWN);
  int batch = group / (groupsAcross * groupsDown);
  ivec2 corner =
      ivec2(group % groupsAcross * ACROSS, group / groupsAcross % groupsDown * TILE_ROWS * DOWN);
  int tile = invocation % TILES;
  int columnTile = min(corner.x + tile % ACROSS, columnTiles - 1);

  vec4 sums[TILE_SIZE];
  [[unroll]] for (int i = 0; i < TILE_SIZE; ++i) sums[i] = vec4(0.0);

  for (int run = invocation / TILES; run < RUNS; run += SLICES) {
#if INTEGER_DOTS
    int firstRow = min(corner.y + tile / ACROSS, ROWS - 1);
    vec4 products[TILE_ROWS] = multiplyRun(batch, firstRow, columnTile, run);
    [[unroll]] for (int r = 0; r < TILE_ROWS; ++r) sums[r] += products[r];
#else
    [[unroll]] for (int step = 0; step < RUN_LENGTH; ++step) {
      vec4 right[4 * TILE_VECTORS] = loadRight(batch, columnTile, run, step);
      [[unroll]] for (int r = 0; r < TILE_ROWS; ++r) {
        int row = min(corner.y + tile / ACROSS + r * DOWN, ROWS - 1);
        vec4 left = loadLeft(batch, row, run, step);
        [[unroll]] for (int v = 0; v < TILE_VECTORS; ++v) {
          vec4 sum = fma(left.xxxx, right[4 * v], sums[r * TILE_VECTORS + v]);
          sum = fma(left.yyyy, right[4 * v + 1], sum);
          sum = fma(left.zzzz, right[4 * v + 2], sum);
          sums[r * TILE_VECTORS + v] = fma(left.wwww, right[4 * v + 3], sum);
        }
      }
    }
#endif
  }

#if SLICES > 1
  [[unroll]] for (int i = 0; i < TILE_SIZE; ++i) {
    partialSums[(invocation / TILES * TILE_SIZE + i) * TILES + tile] = sums[i];
  }
  barrier();
  for (int at = invocation; at < TILE_SIZE * TILES; at += WORKGROUP_SIZE) {
    vec4 total = partialSums[at];
    for (int slice = 1; slice < SLICES; ++slice)
      total += partialSums[slice * TILE_SIZE * TILES + at];
    storeInTile(batch, corner, at % TILES, at / TILES, total);
  }
#else
  [[unroll]] for (int i = 0; i < TILE_SIZE; ++i) storeInTile(batch, corner, tile, i, sums[i]);
#endif
}
