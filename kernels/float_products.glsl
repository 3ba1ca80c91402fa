// One run of the depth for matmul.glsl, in floats or in halves.
//
// A step is four elements of the depth, which both operands pad with zeros; only STEP_LANES of them
// can be anything else. A run is RUN_LENGTH steps. The left operand is fetched SPAN steps at a time.
//
// Quantised weights take longer to unpack than a small tile takes to multiply them. So a workgroup
// that is one block of tiles, STAGED_ACROSS wide, may unpack each chunk of them once for all its rows.

#if STAGED_ACROSS > 0
#define STAGED_VECTORS (STAGED_ACROSS * TILE_VECTORS)
#define CHUNK_PIECES (CHUNK_RUNS * RUN_LENGTH / PIECE_STEPS)

shared SUM4 staged[CHUNK_PIECES * PIECE_STEPS * 4 * STAGED_VECTORS];

// Two elements of the depth lie together, which in halves is one fetch; then come the other tiles.
int stagedAt(int across, int vector, int pair) {
  return ((pair * TILE_VECTORS + vector) * STAGED_ACROSS + across) * 2;
}

// A chunk is known by its line of the window, its tap and its first run.
void stageChunk(int batch, int firstTile, ivec3 chunk, int invocation) {
  const int units = STAGED_VECTORS * CHUNK_PIECES;
  [[dont_unroll]] for (int unit = invocation; unit < units; unit += WORKGROUP_SIZE) {
    int piece = modulo(unit, CHUNK_PIECES);
    int vector = over(unit, CHUNK_PIECES);
    int stored = chunk.z * (RUN_LENGTH / PIECE_STEPS) + piece;
    if (CHUNKS_ARE_WHOLE == 0) stored = min(stored, RUNS * (RUN_LENGTH / PIECE_STEPS) - 1);
    SUM4 elements[4 * PIECE_STEPS] = loadToStage(
        batch, min(firstTile * TILE_VECTORS + vector, COLUMN_VECTORS - 1), chunk.x, chunk.y, stored);
    int first =
        stagedAt(over(vector, TILE_VECTORS), modulo(vector, TILE_VECTORS), piece * 2 * PIECE_STEPS);
    [[unroll]] for (int k = 0; k < 4 * PIECE_STEPS; ++k) {
      staged[first + stagedAt(0, 0, k / 2) + k % 2] = elements[k];
    }
  }
}

SUM4[4 * TILE_VECTORS] loadRight(int batch, int tile, int line, int tap, int run, int step) {
  int first = stagedAt(modulo(tile, STAGED_ACROSS), 0, modulo(run, CHUNK_RUNS) * RUN_LENGTH * 2);
  SUM4 right[4 * TILE_VECTORS];
  [[unroll]] for (int i = 0; i < 4 * TILE_VECTORS; ++i) {
    right[i] = staged[first + (stagedAt(0, i / 4, step * 2 + i % 4 / 2) + i % 2)];
  }
  return right;
}
#endif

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
