// Matrix products and convolutions on register tiles, for GPUs without matrix units.
//
// An invocation sums a tile: TILE_ROWS neighbouring rows by TILE_VECTORS vectors of columns. It
// reads both operands straight from the caches, since on most phones shared memory is no faster.
// Where the tiles are too few to fill the GPU, SLICES invocations share each, take the chunks of the
// depth in turn, and add their sums through shared memory.
//
// A chunk is CHUNK_TAPS taps of CHUNK_RUNS runs each, and addRun multiplies one run. With HALVES, a
// chunk is summed in halves and then added to totals that are floats. With GUARDS_CHUNKS, a row in a
// convolution's padding is multiplied like any other, and then its sums are dropped.

#define TILES (WORKGROUP_SIZE / SLICES)

#if SLICES > 1
shared TOTAL4 sliceTotals[WORKGROUP_SIZE * TILE_SIZE];
#endif

// A chunk is known by its line of the window, its first tap and its first run.
SUM4[TILE_SIZE] addRuns(ivec3 tile, ivec3 chunk, SUM4 sums[TILE_SIZE]) {
#if CHUNK_TAPS > 1
  TAP_LOOP for (int tap = 0; tap < CHUNK_TAPS; ++tap)
#else
  int tap = chunk.y;
#endif
  {
#if UNROLLS_RUNS
    [[unroll]] for (int i = 0; i < CHUNK_RUNS; ++i) {
      sums = addRun(tile.x, tile.y, tile.z, chunk.x, tap, chunk.z + i, sums);
    }
#else
    int run = chunk.z;
    int end = CHUNKS_ARE_WHOLE != 0 ? run + CHUNK_RUNS : min(run + CHUNK_RUNS, RUNS);
    [[dont_unroll]] do {
      sums = addRun(tile.x, tile.y, tile.z, chunk.x, tap, run, sums);
    } while (++run < end);
#endif
  }
  return sums;
}

void addChunk(ivec3 tile, ivec3 chunk, inout TOTAL4 totals[TILE_SIZE]) {
#if HALVES
  f16vec4 sums[TILE_SIZE];
  [[unroll]] for (int i = 0; i < TILE_SIZE; ++i) sums[i] = f16vec4(0);
  sums = addRuns(tile, chunk, sums);
  [[unroll]] for (int i = 0; i < TILE_SIZE; ++i) {
#ifdef GUARDS_CHUNKS
    sums[i] = mix(f16vec4(0), sums[i], bvec4(isInside(tile.x, tile.y, i / TILE_VECTORS, chunk.x, chunk.y)));
#endif
    totals[i] += vec4(sums[i]);
  }
#else
  totals = addRuns(tile, chunk, totals);
#endif
}

void storeInTile(ivec3 tile, int i, TOTAL4 total) {
  store(tile.x, tile.y, tile.z, over(i, TILE_VECTORS), modulo(i, TILE_VECTORS), vec4(total));
}

int placeOf(int id) { return modulo(id, TILES); }
int sliceOf(int id) { return modulo(over(id, TILES), SLICES); }
// Its batch, its place down the rows and across the columns, and whether it exists.
ivec4 tileOf(int id) { return tileAt(over(id, WORKGROUP_SIZE) * TILES + placeOf(id)); }

void run(int group, int invocation) {
  int id = group * WORKGROUP_SIZE + invocation;
  ivec4 tile = tileOf(id);
  TOTAL4 totals[TILE_SIZE];
  [[unroll]] for (int i = 0; i < TILE_SIZE; ++i) totals[i] = TOTAL4(0);
  int chunk = SLICES == 1 ? 0 : sliceOf(id);
#if STAGED_ACROSS > 0
  ivec4 first = tileOf(group * WORKGROUP_SIZE);
  for (; chunk < CHUNKS; ++chunk) {
    stageChunk(first.x, first.z, chunkAt(chunk).xyz, invocation);
    barrier();
    if (tile.w != 0) addChunk(tile.xyz, chunkAt(chunk).xyz, totals);
    barrier();
  }
#else
  for (; chunk < CHUNKS; chunk += SLICES) addChunk(tile.xyz, chunkAt(chunk).xyz, totals);
#endif

  // This adds zero. Unable to see that, a driver finds the tile again, where it would otherwise keep
  // all that the stores need in registers through the loop.
  id += chunk >> 31;
#ifdef IS_SHARED
  sharerBit += uint(chunk >> 31);
#endif
  tile = tileOf(id);

#if SLICES > 1
  int place = placeOf(id);
  int slice = sliceOf(id);
  [[unroll]] for (int i = 0; i < TILE_SIZE; ++i) {
    sliceTotals[(slice * TILE_SIZE + i) * TILES + place] = totals[i];
  }
  barrier();
  for (int i = slice; i < TILE_SIZE; i += SLICES) {
    TOTAL4 total = sliceTotals[i * TILES + place];
    for (int other = 1; other < SLICES; ++other) {
      total += sliceTotals[(other * TILE_SIZE + i) * TILES + place];
    }
    if (tile.w != 0) storeInTile(tile.xyz, i, total);
  }
#else
  if (tile.w != 0) {
    [[unroll]] for (int i = 0; i < TILE_SIZE; ++i) storeInTile(tile.xyz, i, totals[i]);
  }
#endif
}
