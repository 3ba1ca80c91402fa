// Matrix products and convolutions on matrix units.
//
// A workgroup computes TILE_ROWS by TILE_COLUMNS. Each round, it fetches the next TILE_DEPTH of
// both operands into registers while it multiplies the last, which waits in shared memory. Its
// subgroups are DOWN by ACROSS parts of the tile by SLICES parts of the depth. The sums leave
// through shared memory too, where the slices are added and the epilogue gets whole vectors.

#define PAIRS (TILE_DEPTH / 8)
#define PITCH (PAIRS + 1)
#define LINES_PER_FETCH (WORKGROUP_SIZE / PAIRS)
#define LEFT_FETCHES ((TILE_ROWS + LINES_PER_FETCH - 1) / LINES_PER_FETCH)
#define RIGHT_FETCHES ((TILE_COLUMNS + LINES_PER_FETCH - 1) / LINES_PER_FETCH)
#define FRAGMENTS_DOWN (TILE_ROWS / DOWN / MATRIX_M)
#define FRAGMENTS_ACROSS (TILE_COLUMNS / ACROSS / MATRIX_N)
#define SLICE_DEPTH (TILE_DEPTH / SLICES)

// The sums go out a band at a time: one row of fragments from each subgroup.
#define BAND_ROWS (DOWN * MATRIX_M)
#define BAND_VECTORS (TILE_COLUMNS / 4)
#define BAND_PITCH (BAND_VECTORS + 1)
#define BAND_STORES ((BAND_ROWS * BAND_VECTORS + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE)

shared uvec4 tiles[max((TILE_ROWS + TILE_COLUMNS) * PITCH, SLICES* BAND_ROWS* BAND_PITCH)];

uvec4 nextLeft[LEFT_FETCHES];
uvec4 nextRight[RIGHT_FETCHES];

void fetch(int batch, ivec2 corner, int firstPair, int invocation) {
  int wanted = firstPair + invocation % PAIRS;
  int pair = min(wanted, DEPTH_PAIRS - 1);
  bvec4 live = bvec4(DEPTH_IS_WHOLE_TILES != 0 || wanted == pair);
  [[unroll]] for (int i = 0; i < LEFT_FETCHES; ++i) {
    int row = corner.y + min(invocation / PAIRS + i * LINES_PER_FETCH, TILE_ROWS - 1);
    nextLeft[i] = mix(uvec4(0u), loadLeft(batch, min(row, ROWS - 1), pair), live);
  }
  [[unroll]] for (int i = 0; i < RIGHT_FETCHES; ++i) {
    int column = corner.x + min(invocation / PAIRS + i * LINES_PER_FETCH, TILE_COLUMNS - 1);
    nextRight[i] = mix(uvec4(0u), loadRight(batch, min(column, COLUMNS * 4 - 1), pair), live);
  }
}

void stage(int invocation) {
  [[unroll]] for (int i = 0; i < LEFT_FETCHES; ++i) {
    int row = invocation / PAIRS + i * LINES_PER_FETCH;
    if (TILE_ROWS % LINES_PER_FETCH == 0 || row < TILE_ROWS) {
      tiles[row * PITCH + invocation % PAIRS] = nextLeft[i];
    }
  }
  [[unroll]] for (int i = 0; i < RIGHT_FETCHES; ++i) {
    int column = invocation / PAIRS + i * LINES_PER_FETCH;
    if (TILE_COLUMNS % LINES_PER_FETCH == 0 || column < TILE_COLUMNS) {
      tiles[(TILE_ROWS + column) * PITCH + invocation % PAIRS] = nextRight[i];
    }
  }
}

// The column and the row of an invocation's vector `n`, which may lie below the band.
ivec2 placeInBand(int n, int invocation) {
  int at = invocation + n * WORKGROUP_SIZE;
  return ivec2(modulo(at, BAND_VECTORS), over(at, BAND_VECTORS));
}

// Adds up the slices of one vector of the band that starts at `first`, and stores it.
void finish(int batch, ivec2 first, ivec2 place, vec4 addend) {
  vec4 total = vec4(0.0);
  [[unroll]] for (int s = 0; s < SLICES; ++s) {
    total += uintBitsToFloat(tiles[(s * BAND_ROWS + min(place.y, BAND_ROWS - 1)) * BAND_PITCH + place.x]);
  }
  ivec2 whole = first + place;
  if (place.y < BAND_ROWS && whole.y < ROWS && whole.x < COLUMNS) store(batch, whole.y, whole.x, total, addend);
}

void run(int group, int invocation) {
  int groupsDown = divideUp(ROWS, TILE_ROWS);
  int groupsAcross = divideUp(COLUMNS, BAND_VECTORS);
  int batch = group / (groupsAcross * groupsDown);
  ivec2 corner =
      ivec2(group / groupsDown % groupsAcross * TILE_COLUMNS, group % groupsDown * TILE_ROWS);
  int across = int(gl_SubgroupID) % ACROSS;
  int down = int(gl_SubgroupID) / ACROSS % DOWN;
  int slice = int(gl_SubgroupID) / (ACROSS * DOWN);

  Sums sums[FRAGMENTS_DOWN * FRAGMENTS_ACROSS];
  [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN * FRAGMENTS_ACROSS; ++i) sums[i] = Sums(0.0);

  fetch(batch, corner, 0, invocation);
  for (int firstPair = 0; firstPair < DEPTH_PAIRS; firstPair += PAIRS) {
    stage(invocation);
    barrier();
    if (firstPair + PAIRS < DEPTH_PAIRS) fetch(batch, corner, firstPair + PAIRS, invocation);

    [[unroll]] for (int k = 0; k < SLICE_DEPTH; k += MATRIX_K) {
      int pair = (slice * SLICE_DEPTH + k) / 8;
      Right right[FRAGMENTS_ACROSS];
      [[unroll]] for (int j = 0; j < FRAGMENTS_ACROSS; ++j) {
        int column = (across * FRAGMENTS_ACROSS + j) * MATRIX_N;
        coopMatLoad(right[j], tiles, (TILE_ROWS + column) * PITCH + pair, PITCH, COLUMN_MAJOR);
      }
      [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN; ++i) {
        Left left;
        coopMatLoad(left, tiles, (i * DOWN + down) * MATRIX_M * PITCH + pair, PITCH, ROW_MAJOR);
        [[unroll]] for (int j = 0; j < FRAGMENTS_ACROSS; ++j) {
          sums[i * FRAGMENTS_ACROSS + j] =
              coopMatMulAdd(left, right[j], sums[i * FRAGMENTS_ACROSS + j]);
        }
      }
    }
    barrier();
  }

  // Code that is written out runs only once, so it goes no faster than it can be fetched.
  [[dont_unroll]] for (int i = 0; i < FRAGMENTS_DOWN; ++i) {
    ivec2 first = ivec2(corner.x / 4, corner.y + i * BAND_ROWS);
#if HAS_ADDEND
    vec4 addends[BAND_STORES];
    [[unroll]] for (int n = 0; n < BAND_STORES; ++n) {
      ivec2 place = min(first + placeInBand(n, invocation), ivec2(COLUMNS, ROWS) - 1);
      addends[n] = loadAddend(batch, place.y, place.x);
    }
#endif
    if (i > 0) barrier();
    [[unroll]] for (int each = 0; each < FRAGMENTS_DOWN * FRAGMENTS_ACROSS; ++each) {
      int place = (slice * BAND_ROWS + down * MATRIX_M) * BAND_PITCH +
                  (across * FRAGMENTS_ACROSS + each % FRAGMENTS_ACROSS) * MATRIX_N / 4;
      if (each / FRAGMENTS_ACROSS == i) coopMatStore(sums[each], tiles, place, BAND_PITCH, ROW_MAJOR);
    }
    barrier();
#if HAS_ADDEND
    [[unroll]] for (int n = 0; n < BAND_STORES; ++n) {
      finish(batch, first, placeInBand(n, invocation), addends[n]);
    }
#else
    [[dont_unroll]] for (int n = 0; n < BAND_STORES; ++n) {
      finish(batch, first, placeInBand(n, invocation), vec4(0.0));
    }
#endif
  }
}
