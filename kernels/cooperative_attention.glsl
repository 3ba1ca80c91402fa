// Attention on matrix units, which never stores the score matrix.
//
// A workgroup takes TILE_ROWS queries and walks the keys in blocks with a running maximum, fetching
// the next block while it works on this one. Each subgroup scores one fragment of a block's keys.
// Teams of invocations turn each row of scores into weights, eight keys to a member. Each subgroup
// then weighs its own fragments of the values' columns.

#define SUBGROUPS (WORKGROUP_SIZE / SUBGROUP_SIZE)
#define BLOCK (SUBGROUPS * MATRIX_N)
#define FRAGMENTS_DOWN (TILE_ROWS / MATRIX_M)
#define KEY_PAIRS (KEY_FRAGMENTS * MATRIX_K / 8)
#define VALUE_PAIRS (VALUE_FRAGMENTS * MATRIX_N / 8)
#define OWN_FRAGMENTS ((VALUE_FRAGMENTS + SUBGROUPS - 1) / SUBGROUPS)
#define ROWS_PER_TEAM (TILE_ROWS / TEAMS)
#define KEY_FETCHES ((BLOCK * KEY_PAIRS + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE)
#define VALUE_FETCHES ((BLOCK * VALUE_PAIRS + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE)

#define KEY_PITCH (KEY_PAIRS + 1)
#define VALUE_PITCH (VALUE_PAIRS + 1)
#define SCORE_PITCH (BLOCK / 4 + 1)
#define WEIGHT_PITCH (BLOCK / 8 + 1)
#define FACTOR_PITCH (MATRIX_N / 4)
#define RESULT_PITCH (2 * VALUE_PAIRS + 1)
#define VALUES_AT (BLOCK * KEY_PITCH)

// The keys and then the values. Before them it holds the queries, and after them the result.
shared uvec4 tiles[max(VALUES_AT + BLOCK * VALUE_PITCH, TILE_ROWS* max(KEY_PITCH, RESULT_PITCH))];
shared uvec4 scores[TILE_ROWS * SCORE_PITCH];
shared uvec4 weights[TILE_ROWS * WEIGHT_PITCH];
// A number for each row, repeated across a fragment: the one way to scale a fragment's rows.
shared uvec4 factors[TILE_ROWS * FACTOR_PITCH];

DEFINE_TEAM_REDUCTION(maxOfTeam, vec4, max)
DEFINE_TEAM_REDUCTION(sumOfTeam, vec4, op_add)

uvec4 nextKeys[KEY_FETCHES];
uvec4 nextValues[VALUE_FETCHES];

uvec4 keepIf(bool live, uvec4 halves) { return mix(uvec4(0u), halves, bvec4(live)); }

void fetch(int batch, int firstKey, int keyCount, int invocation) {
  int lastKey = max(keyCount - 1, 0);
  [[unroll]] for (int i = 0; i < KEY_FETCHES; ++i) {
    int at = invocation + i * WORKGROUP_SIZE;
    int pair = min(at % KEY_PAIRS, LIVE_KEY_PAIRS - 1);
    uvec4 halves = loadKey(batch, min(firstKey + at / KEY_PAIRS, lastKey), pair);
    nextKeys[i] = keepIf(pair == at % KEY_PAIRS, halves);
  }
  [[unroll]] for (int i = 0; i < VALUE_FETCHES; ++i) {
    int at = invocation + i * WORKGROUP_SIZE;
    int pair = min(at % VALUE_PAIRS, LIVE_VALUE_PAIRS - 1);
    nextValues[i] = loadValue(batch, min(firstKey + at / VALUE_PAIRS, lastKey), pair);
  }
}

void stage(int invocation) {
  [[unroll]] for (int i = 0; i < KEY_FETCHES; ++i) {
    int at = invocation + i * WORKGROUP_SIZE;
    if (at < BLOCK * KEY_PAIRS) tiles[at / KEY_PAIRS * KEY_PITCH + at % KEY_PAIRS] = nextKeys[i];
  }
  [[unroll]] for (int i = 0; i < VALUE_FETCHES; ++i) {
    int at = invocation + i * WORKGROUP_SIZE;
    if (at < BLOCK * VALUE_PAIRS) {
      tiles[VALUES_AT + at / VALUE_PAIRS * VALUE_PITCH + at % VALUE_PAIRS] = nextValues[i];
    }
  }
}

void setFactor(int row, int member, float factor) {
  // With two subgroups or more, a team has a member for each of these vectors.
  if (member < FACTOR_PITCH) factors[row * FACTOR_PITCH + member] = toWords(vec4(factor));
}

vec4 finishScores(uvec4 products, int batch, int row, int firstKey, int keyCount) {
  ivec4 key = firstKey + ivec4(0, 1, 2, 3);
  ivec4 real = min(key, keyCount - 1);
  vec4 mask = vec4(loadMask(batch, row, real.x), loadMask(batch, row, real.y),
                   loadMask(batch, row, real.z), loadMask(batch, row, real.w));
  bvec4 filled = bvec4(isFilled(batch, row, real.x), isFilled(batch, row, real.y),
                       isFilled(batch, row, real.z), isFilled(batch, row, real.w));
  vec4 masked = mix(uintBitsToFloat(products), vec4(0.0), filled) * SCALE + mask;
  bvec4 visible = lessThan(key, ivec4(visibleKeys(batch, row)));
  return mix(vec4(HIDDEN_SCORE), masked, visible);
}

void run(int group, int invocation) {
  int groupsDown = divideUp(ROWS, TILE_ROWS);
  int batches = BATCHES;
  int batch = group % batches;
  // Under a causal mask the last rows see the most keys, so they start first.
  int firstRow = (groupsDown - 1 - group / batches) * TILE_ROWS;
  int subgroup = int(gl_SubgroupID);
  int member = memberOf(invocation);

  int keyCount = 0;
  for (int i = 0; i < TILE_ROWS; ++i) {
    keyCount = max(keyCount, visibleKeys(batch, min(firstRow + i, ROWS - 1)));
  }
  fetch(batch, 0, keyCount, invocation);

  for (int at = invocation; at < TILE_ROWS * KEY_PAIRS; at += WORKGROUP_SIZE) {
    int pair = min(at % KEY_PAIRS, LIVE_KEY_PAIRS - 1);
    uvec4 halves = loadQuery(batch, min(firstRow + at / KEY_PAIRS, ROWS - 1), pair);
    tiles[at / KEY_PAIRS * KEY_PITCH + at % KEY_PAIRS] = keepIf(pair == at % KEY_PAIRS, halves);
  }
  barrier();
  Left queries[FRAGMENTS_DOWN * KEY_FRAGMENTS];
  [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN * KEY_FRAGMENTS; ++i) {
    int at = i / KEY_FRAGMENTS * MATRIX_M * KEY_PITCH + i % KEY_FRAGMENTS * MATRIX_K / 8;
    coopMatLoad(queries[i], tiles, at, KEY_PITCH, ROW_MAJOR);
  }

  Sums sums[FRAGMENTS_DOWN * OWN_FRAGMENTS];
  [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN * OWN_FRAGMENTS; ++i) sums[i] = Sums(0.0);
  float peak[ROWS_PER_TEAM];
  float total[ROWS_PER_TEAM];
  [[unroll]] for (int r = 0; r < ROWS_PER_TEAM; ++r) {
    peak[r] = FIRST_PEAK;
    total[r] = 0.0;
  }

  for (int firstKey = 0; firstKey < keyCount; firstKey += BLOCK) {
    barrier();
    stage(invocation);
    barrier();
    if (firstKey + BLOCK < keyCount) fetch(batch, firstKey + BLOCK, keyCount, invocation);

    [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN; ++i) {
      Sums products = Sums(0.0);
      [[unroll]] for (int k = 0; k < KEY_FRAGMENTS; ++k) {
        Right keys;
        int at = subgroup * MATRIX_N * KEY_PITCH + k * MATRIX_K / 8;
        coopMatLoad(keys, tiles, at, KEY_PITCH, COLUMN_MAJOR);
        products = coopMatMulAdd(queries[i * KEY_FRAGMENTS + k], keys, products);
      }
      int at = i * MATRIX_M * SCORE_PITCH + subgroup * MATRIX_N / 4;
      coopMatStore(products, scores, at, SCORE_PITCH, ROW_MAJOR);
    }
    barrier();

    [[unroll]] for (int r = 0; r < ROWS_PER_TEAM; ++r) {
      int line = r * TEAMS + teamOf(invocation);
      int row = min(firstRow + line, ROWS - 1);
      int key = firstKey + member * 8;
      int at = line * SCORE_PITCH + member * 2;
      vec4 low = finishScores(scores[at], batch, row, key, keyCount);
      vec4 high = finishScores(scores[at + 1], batch, row, key + 4, keyCount);
      vec4 both = max(low, high);
      float best = max(max(both.x, both.y), max(max(both.z, both.w), peak[r]));
      best = maxOfTeam(vec4(best), invocation).x;
      low = weightAt(low - best);
      high = weightAt(high - best);
      weights[line * WEIGHT_PITCH + member] = uvec4(toHalves(low), toHalves(high));
      float decay = weightAt(peak[r] - best);
      setFactor(line, member, decay);
      total[r] = total[r] * decay + dot(low + high, vec4(1.0));
      peak[r] = best;
    }
    barrier();

    [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN * OWN_FRAGMENTS; ++i) {
      int line = i / OWN_FRAGMENTS * MATRIX_M;
      int fragment = min(i % OWN_FRAGMENTS * SUBGROUPS + subgroup, VALUE_FRAGMENTS - 1);
      Sums decay;
      coopMatLoad(decay, factors, line * FACTOR_PITCH, FACTOR_PITCH, ROW_MAJOR);
      sums[i] = sums[i] * decay;
      [[unroll]] for (int k = 0; k < BLOCK; k += MATRIX_K) {
        Left weight;
        Right values;
        coopMatLoad(weight, weights, line * WEIGHT_PITCH + k / 8, WEIGHT_PITCH, ROW_MAJOR);
        int at = VALUES_AT + k * VALUE_PITCH + fragment * MATRIX_N / 8;
        coopMatLoad(values, tiles, at, VALUE_PITCH, ROW_MAJOR);
        sums[i] = coopMatMulAdd(weight, values, sums[i]);
      }
    }
  }

  barrier();
  [[unroll]] for (int i = 0; i < FRAGMENTS_DOWN * OWN_FRAGMENTS; ++i) {
    int fragment = i % OWN_FRAGMENTS * SUBGROUPS + subgroup;
    int at = i / OWN_FRAGMENTS * MATRIX_M * RESULT_PITCH + fragment * MATRIX_N / 4;
    if (fragment < VALUE_FRAGMENTS) coopMatStore(sums[i], tiles, at, RESULT_PITCH, ROW_MAJOR);
  }
  barrier();
  [[unroll]] for (int r = 0; r < ROWS_PER_TEAM; ++r) {
    int line = r * TEAMS + teamOf(invocation);
    float whole = sumOfTeam(vec4(total[r]), invocation).x;
    float share = mix(1.0 / whole, 0.0, whole == 0.0);
    for (int column = member; column < COLUMNS && firstRow + line < ROWS; column += TEAM_SIZE) {
      store(batch, firstRow + line, column,
            uintBitsToFloat(tiles[line * RESULT_PITCH + column]) * share);
    }
  }
}
