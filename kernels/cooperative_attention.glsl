// Attention on matrix units, which never stores the score matrix.
//
// A workgroup takes TILE_ROWS queries and stages TILE_KEYS keys at a time, fetching the next while
// it works on these. Its subgroups are DOWN parts of the queries by SLICES parts of the keys, and
// each keeps a softmax of its own, so they meet only to stage keys and at the end.
//
// A weight is exp(score - peak), where a row's peak is the largest score when it was last looked
// for. Finding it takes a trip through shared memory, as a mask does, because Vulkan hides which
// invocation holds which element. Most blocks stay near their peaks, and need no such trip.

#define SUBGROUPS (DOWN * SLICES)
#define OWN_ROWS (FRAGMENTS_DOWN * MATRIX_M)
#define TILE_ROWS (DOWN * OWN_ROWS)
#define BLOCK_FRAGMENTS (BLOCK / MATRIX_N)
#define WEIGHT_FRAGMENTS (BLOCK / MATRIX_K)
#define KEY_PAIRS (KEY_FRAGMENTS * MATRIX_K / 8)
#define VALUE_PAIRS (VALUE_FRAGMENTS * MATRIX_N / 8)
#define KEY_FETCHES ((TILE_KEYS * KEY_PAIRS + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE)
#define VALUE_FETCHES ((TILE_KEYS * VALUE_PAIRS + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE)
// A team weighs one row of a block, eight keys to a member.
#define TEAM_SIZE (BLOCK / 8)
#define TEAMS (SUBGROUP_SIZE / TEAM_SIZE)
// No weight is above the exponential of this.
#define MOST_ABOVE_PEAK 5.0
// What each invocation holds of a fragment, unless the GPU gives it duplicates too.
#define ELEMENTS (MATRIX_M * MATRIX_N / SUBGROUP_SIZE)
#define LOG2_E 1.44269504089

#define KEY_PITCH (KEY_PAIRS + 1)
#define VALUE_PITCH (VALUE_PAIRS + 1)
#define SCORE_PITCH (BLOCK / 4 + 1)
#define VALUES_AT (TILE_KEYS * KEY_PITCH)
#define SCORES_AT (VALUES_AT + TILE_KEYS * VALUE_PITCH)
// The sums go out a band at a time, and each row of it ends with its total weight.
#define BAND_VECTORS (BAND_FRAGMENTS * MATRIX_N / 4)
#define BANDS_ACROSS (VALUE_FRAGMENTS / BAND_FRAGMENTS)
#define BAND_PITCH (BAND_VECTORS + MATRIX_N / 4 + 1)

// The keys, the values, and a row of fragments of scores for each subgroup. Before them it holds the
// queries, and after them the bands.
shared uvec4 tiles[TILE_VECTORS];
shared float rowPeaks[SUBGROUPS * OWN_ROWS];
shared float rowDecays[SUBGROUPS * MATRIX_M];
shared uvec4 numbering[MATRIX_M * MATRIX_N * 3 / 8];

uvec4 nextKeys[KEY_FETCHES];
uvec4 nextValues[VALUE_FETCHES];
Left queries[FRAGMENTS_DOWN * KEY_FRAGMENTS];
Sums scores[FRAGMENTS_DOWN * BLOCK_FRAGMENTS];
Left weights[FRAGMENTS_DOWN * WEIGHT_FRAGMENTS];
Sums sums[FRAGMENTS_DOWN * VALUE_FRAGMENTS];
// In these two, each element holds the figure of its row.
Sums totals[FRAGMENTS_DOWN];
Sums peaks[FRAGMENTS_DOWN];

void meetSubgroup() {
#if WIDENS_SUBGROUP_BARRIERS
  // Each use has an operation of the whole subgroup beside it.
  memoryBarrier(gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
#else
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared,
                 gl_SemanticsAcquireRelease);
#endif
}

uvec4 keepIf(bool live, uvec4 halves) { return mix(uvec4(0u), halves, bvec4(live)); }

void fetch(int batch, int part, int firstKey, int keyCount, int invocation) {
  int lastKey = max(keyCount - 1, 0);
  [[unroll]] for (int i = 0; i < KEY_FETCHES; ++i) {
    int at = invocation + i * WORKGROUP_SIZE;
    int pair = min(modulo(at, KEY_PAIRS), LIVE_KEY_PAIRS - 1);
    uvec4 halves = loadKey(batch, min(firstKey + over(at, KEY_PAIRS), lastKey), pair);
    nextKeys[i] = keepIf(pair == modulo(at, KEY_PAIRS), halves);
  }
  [[unroll]] for (int i = 0; i < VALUE_FETCHES; ++i) {
    int at = invocation + i * WORKGROUP_SIZE;
    int pair = min(part * VALUE_PAIRS + modulo(at, VALUE_PAIRS), LIVE_VALUE_PAIRS - 1);
    nextValues[i] = loadValue(batch, min(firstKey + over(at, VALUE_PAIRS), lastKey), pair);
  }
}

void stage(int invocation) {
  [[unroll]] for (int i = 0; i < KEY_FETCHES; ++i) {
    int at = invocation + i * WORKGROUP_SIZE;
    if (TILE_KEYS * KEY_PAIRS % WORKGROUP_SIZE == 0 || at < TILE_KEYS * KEY_PAIRS) {
      tiles[at + over(at, KEY_PAIRS)] = nextKeys[i];
    }
  }
  [[unroll]] for (int i = 0; i < VALUE_FETCHES; ++i) {
    int at = invocation + i * WORKGROUP_SIZE;
    if (TILE_KEYS * VALUE_PAIRS % WORKGROUP_SIZE == 0 || at < TILE_KEYS * VALUE_PAIRS) {
      tiles[VALUES_AT + at + over(at, VALUE_PAIRS)] = nextValues[i];
    }
  }
}

// Stages the queries, and numbers the elements of one fragment of floats and of one of halves.
void stageQueries(int batch, int firstRow, int invocation) {
  [[unroll]] for (int i = 0; i < (TILE_ROWS * KEY_PAIRS + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE; ++i) {
    int at = invocation + i * WORKGROUP_SIZE;
    int pair = min(modulo(at, KEY_PAIRS), LIVE_KEY_PAIRS - 1);
    uvec4 halves = loadQuery(batch, min(firstRow + over(at, KEY_PAIRS), ROWS - 1), pair);
    if (at < TILE_ROWS * KEY_PAIRS) {
      tiles[at + over(at, KEY_PAIRS)] = keepIf(pair == modulo(at, KEY_PAIRS), halves);
    }
  }
  for (int at = invocation; at < SUBGROUPS * OWN_ROWS; at += WORKGROUP_SIZE) {
    rowPeaks[at] = FIRST_PEAK;
  }
#if WEIGHS_IN_PLACE
  for (int at = invocation; at < MATRIX_M * MATRIX_N / 8; at += WORKGROUP_SIZE) {
    vec4 low = vec4(at * 8 + ivec4(0, 1, 2, 3));
    numbering[2 * at] = toWords(low);
    numbering[2 * at + 1] = toWords(low + 4.0);
    numbering[MATRIX_M * MATRIX_N / 4 + at] = uvec4(toHalves(low), toHalves(low + 4.0));
  }
#endif
}

#if WEIGHS_IN_PLACE
// Whether this GPU deals a Left's elements among invocations just as it deals those of Sums.
bool areDealtAlike() {
  Sums floats;
  Left halves;
  coopMatLoad(floats, numbering, 0, MATRIX_N / 4, ROW_MAJOR);
  coopMatLoad(halves, numbering, MATRIX_M * MATRIX_N / 4, MATRIX_N / 8, ROW_MAJOR);
  bool alike = floats.length() == ELEMENTS && halves.length() == ELEMENTS;
  [[unroll]] for (int e = 0; e < ELEMENTS; ++e) {
    alike = all(bvec2(alike, floats[e] == float(halves[e])));
  }
  return subgroupAll(alike);
}

bool staysNearPeaks(int i) {
  float excess = 0.0;
  // A maximum may drop NaN, which a sum keeps.
  float sum = 0.0;
  [[unroll]] for (int e = 0; e < ELEMENTS; ++e) {
    float best = scores[i * BLOCK_FRAGMENTS][e];
    float both = best;
    [[unroll]] for (int j = 1; j < BLOCK_FRAGMENTS; ++j) {
      best = max(best, scores[i * BLOCK_FRAGMENTS + j][e]);
      both += scores[i * BLOCK_FRAGMENTS + j][e];
    }
    excess = max(excess, fma(best, SCALE, -peaks[i][e]));
    sum += both;
  }
  return all(bvec2(excess <= MOST_ABOVE_PEAK, isFinite(sum)));
}

// Weighs row `i` of the fragments in the registers that hold it.
void weighInPlace(int i) {
  [[unroll]] for (int e = 0; e < ELEMENTS; ++e) {
    float peak = peaks[i][e] * LOG2_E;
    [[unroll]] for (int j = 0; j < BLOCK_FRAGMENTS; ++j) {
      int at = i * BLOCK_FRAGMENTS + j;
      weights[at][e] = float16_t(exp2(fma(scores[at][e], SCALE * LOG2_E, -peak)));
    }
  }
}
#endif

vec4 hideFrom(int end, int firstKey, vec4 score) {
  return mix(vec4(HIDDEN_SCORE), score, lessThan(ivec4(0, 1, 2, 3), ivec4(end - firstKey)));
}

// Masks row `i` of the fragments, finds its peaks again, and rescales what has been summed.
void weighWithNewPeaks(int i, int batch, int firstRow, int firstKey) {
  int scoresAt = SCORES_AT + int(gl_SubgroupID) * MATRIX_M * SCORE_PITCH;
  int peaksAt = int(gl_SubgroupID) * OWN_ROWS + i * MATRIX_M;
  int decaysAt = int(gl_SubgroupID) * MATRIX_M;
  int team = over(int(gl_SubgroupInvocationID), TEAM_SIZE);
  int member = modulo(int(gl_SubgroupInvocationID), TEAM_SIZE);
  int key = firstKey + member * 8;

  meetSubgroup();
  [[unroll]] for (int j = 0; j < BLOCK_FRAGMENTS; ++j) {
    int at = scoresAt + j * MATRIX_N / 4;
    coopMatStore(scores[i * BLOCK_FRAGMENTS + j], tiles, at, SCORE_PITCH, ROW_MAJOR);
  }
  meetSubgroup();
  uvec4 halves[MATRIX_M / TEAMS];
  [[unroll]] for (int r = 0; r < MATRIX_M / TEAMS; ++r) {
    int line = r * TEAMS + team;
    int row = min(firstRow + i * MATRIX_M + line, ROWS - 1);
    int at = scoresAt + line * SCORE_PITCH + member * 2;
    vec4 masked[2] = vec4[2](uintBitsToFloat(tiles[at]), uintBitsToFloat(tiles[at + 1]));
    masked = maskScores(batch, row, min(over(key, 8), KEY_EIGHTS - 1), masked);
    vec4 low = hideFrom(visibleKeys(batch, row), key, masked[0]);
    vec4 high = hideFrom(visibleKeys(batch, row), key + 4, masked[1]);

    vec4 both = max(low, high);
    float peak = max(max(both.x, both.y), max(both.z, both.w));
    float oldPeak = FIRST_PEAK;
    if (member == 0) oldPeak = rowPeaks[peaksAt + line];
    peak = max(peak, oldPeak);
    [[unroll]] for (int level = 0; level < TEAM_LEVELS; ++level) {
      peak = max(peak, subgroupShuffleXor(peak, 1u << level));
    }
    if (member == 0) {
      rowPeaks[peaksAt + line] = peak;
      rowDecays[decaysAt + line] = weightAt(oldPeak - peak);
    }
    halves[r] = uvec4(toHalves(weightAt(low - peak)), toHalves(weightAt(high - peak)));
  }
  meetSubgroup();
  [[unroll]] for (int r = 0; r < MATRIX_M / TEAMS; ++r) {
    tiles[scoresAt + (r * TEAMS + team) * SCORE_PITCH + member] = halves[r];
  }
  meetSubgroup();
  [[unroll]] for (int k = 0; k < WEIGHT_FRAGMENTS; ++k) {
    int at = scoresAt + k * MATRIX_K / 8;
    coopMatLoad(weights[i * WEIGHT_FRAGMENTS + k], tiles, at, SCORE_PITCH, ROW_MAJOR);
  }

  // With a stride of 0, every column is the same.
  Sums decay;
  coopMatLoad(decay, rowDecays, decaysAt, 0, COLUMN_MAJOR);
  coopMatLoad(peaks[i], rowPeaks, peaksAt, 0, COLUMN_MAJOR);
  totals[i] = totals[i] * decay;
  [[unroll]] for (int j = 0; j < VALUE_FRAGMENTS; ++j) {
    sums[i * VALUE_FRAGMENTS + j] = sums[i * VALUE_FRAGMENTS + j] * decay;
  }
}

// `line` is the place of the block's first key among those that are staged.
void scoreBlock(int line) {
  [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN * BLOCK_FRAGMENTS; ++i) scores[i] = Sums(0.0);
  [[unroll]] for (int k = 0; k < KEY_FRAGMENTS; ++k) {
    [[unroll]] for (int j = 0; j < BLOCK_FRAGMENTS; ++j) {
      Right keys;
      int at = (line + j * MATRIX_N) * KEY_PITCH + k * MATRIX_K / 8;
      coopMatLoad(keys, tiles, at, KEY_PITCH, COLUMN_MAJOR);
      [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN; ++i) {
        scores[i * BLOCK_FRAGMENTS + j] =
            coopMatMulAdd(queries[i * KEY_FRAGMENTS + k], keys, scores[i * BLOCK_FRAGMENTS + j]);
      }
    }
  }
}

void addBlock(int line) {
  [[unroll]] for (int k = 0; k < WEIGHT_FRAGMENTS; ++k) {
    [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN; ++i) {
      totals[i] = coopMatMulAdd(weights[i * WEIGHT_FRAGMENTS + k], Right(1.0), totals[i]);
    }
    [[unroll]] for (int j = 0; j < VALUE_FRAGMENTS; ++j) {
      Right values;
      int at = VALUES_AT + (line + k * MATRIX_K) * VALUE_PITCH + j * MATRIX_N / 8;
      coopMatLoad(values, tiles, at, VALUE_PITCH, ROW_MAJOR);
      [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN; ++i) {
        sums[i * VALUE_FRAGMENTS + j] =
            coopMatMulAdd(weights[i * WEIGHT_FRAGMENTS + k], values, sums[i * VALUE_FRAGMENTS + j]);
      }
    }
  }
}

// Joins the slices of one vector of the band that row `i` of the fragments has made.
vec4 joinSlices(int i, int line, int vector) {
  int peakAt = over(line, MATRIX_M) * OWN_ROWS + i * MATRIX_M + modulo(line, MATRIX_M);
  float peak = rowPeaks[peakAt];
  [[unroll]] for (int s = 1; s < SLICES; ++s) peak = max(peak, rowPeaks[peakAt + s * TILE_ROWS]);
  vec4 sum = vec4(0.0);
  float total = 0.0;
  [[unroll]] for (int s = 0; s < SLICES; ++s) {
    float share = SLICES == 1 ? 1.0 : weightAt(rowPeaks[peakAt + s * TILE_ROWS] - peak);
    int at = (s * DOWN * MATRIX_M + line) * BAND_PITCH;
    sum += uintBitsToFloat(tiles[at + vector]) * share;
    total += uintBitsToFloat(tiles[at + BAND_VECTORS].x) * share;
  }
  return sum * mix(1.0 / total, 0.0, total == 0.0);
}

void storeBand(int band, int batch, ivec2 corner, int invocation) {
  int i = over(band, BANDS_ACROSS);
  int own = int(gl_SubgroupID) * MATRIX_M * BAND_PITCH;
  barrier();
  // An array of matrices stays in registers only if every index into it is a literal.
  [[unroll]] for (int each = 0; each < FRAGMENTS_DOWN * VALUE_FRAGMENTS; ++each) {
    int at = own + each % BAND_FRAGMENTS * MATRIX_N / 4;
    if (each / BAND_FRAGMENTS == band) coopMatStore(sums[each], tiles, at, BAND_PITCH, ROW_MAJOR);
  }
  [[unroll]] for (int each = 0; each < FRAGMENTS_DOWN; ++each) {
    if (each == i) coopMatStore(totals[each], tiles, own + BAND_VECTORS, BAND_PITCH, ROW_MAJOR);
  }
  barrier();
  for (int at = invocation; at < DOWN * MATRIX_M * BAND_VECTORS; at += WORKGROUP_SIZE) {
    int line = over(at, BAND_VECTORS);
    int row = corner.y + over(line, MATRIX_M) * OWN_ROWS + i * MATRIX_M + modulo(line, MATRIX_M);
    int column = corner.x + modulo(band, BANDS_ACROSS) * BAND_VECTORS + modulo(at, BAND_VECTORS);
    if (row < ROWS && column < COLUMNS) {
      store(batch, row, column, joinSlices(i, line, modulo(at, BAND_VECTORS)));
    }
  }
}

void run(int group, int invocation) {
  int part = modulo(group, PARTS);
  int batches = BATCHES;
  int batch = modulo(over(group, PARTS), batches);
  // Under a causal mask the last rows see the most keys, so they start first.
  int firstRow = (divideUp(ROWS, TILE_ROWS) - 1 - over(group, PARTS * batches)) * TILE_ROWS;
  int down = modulo(int(gl_SubgroupID), DOWN);
  int slice = over(int(gl_SubgroupID), DOWN);
  int ownRow = firstRow + down * OWN_ROWS;

  // No row sees fewer keys than the one before it.
  int keyCount = visibleKeys(batch, min(firstRow + TILE_ROWS, ROWS) - 1);

  fetch(batch, part, 0, keyCount, invocation);
  stageQueries(batch, firstRow, invocation);
  barrier();
  [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN * KEY_FRAGMENTS; ++i) {
    int line = down * OWN_ROWS + i / KEY_FRAGMENTS * MATRIX_M;
    int at = line * KEY_PITCH + i % KEY_FRAGMENTS * MATRIX_K / 8;
    coopMatLoad(queries[i], tiles, at, KEY_PITCH, ROW_MAJOR);
  }
  [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN * VALUE_FRAGMENTS; ++i) sums[i] = Sums(0.0);
  [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN; ++i) {
    totals[i] = Sums(0.0);
    peaks[i] = Sums(FIRST_PEAK);
  }
#if WEIGHS_IN_PLACE
  // Those that every row of the subgroup sees.
  int plainKeys = mix(0, visibleKeys(batch, min(ownRow, ROWS - 1)), areDealtAlike());
#endif

  for (int firstKey = 0; firstKey < keyCount; firstKey += TILE_KEYS) {
    barrier();
    stage(invocation);
    barrier();
    if (firstKey + TILE_KEYS < keyCount) {
      fetch(batch, part, firstKey + TILE_KEYS, keyCount, invocation);
    }
    [[dont_unroll]] for (int step = 0; step < TILE_KEYS / (SLICES * BLOCK); ++step) {
      int line = (step * SLICES + slice) * BLOCK;
      scoreBlock(line);
      int key = firstKey + line;
      [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN; ++i) {
#if WEIGHS_IN_PLACE
        if (subgroupAll(all(bvec2(key + BLOCK <= plainKeys, staysNearPeaks(i))))) {
          weighInPlace(i);
        } else {
          weighWithNewPeaks(i, batch, ownRow, key);
        }
#else
        weighWithNewPeaks(i, batch, ownRow, key);
#endif
      }
      addBlock(line);
    }
  }

  ivec2 corner = ivec2(part * 2 * VALUE_PAIRS, firstRow);
  for (int band = 0; band < FRAGMENTS_DOWN * BANDS_ACROSS; ++band) {
    storeBand(band, batch, corner, invocation);
  }
}
