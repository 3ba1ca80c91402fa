// Attention that never stores the score matrix, for GPUs without matrix units and for few queries.
//
// A team takes up to four queries, one in each lane of its vectors, and walks the keys in blocks
// with a running maximum. In each block a member first scores KEYS_PER_MEMBER keys. The weights
// then pass through shared memory, and the members regroup as ACROSS columns of the values by as
// many slices of the block as that leaves.

#define BLOCK (TEAM_SIZE * KEYS_PER_MEMBER)
#define SLICES (TEAM_SIZE / ACROSS)
#define GROUP_ROWS (TEAMS * QUERIES)

DEFINE_TEAM_REDUCTION(maxOfTeam, vec4, max)
DEFINE_REDUCTION(sumOfSlices, vec4, op_add, ACROSS, TEAM_SIZE)

shared vec4 weights[TEAMS * BLOCK];

#if STAGED_STEPS > 0
shared vec4 queries[GROUP_ROWS * STAGED_STEPS * SPAN];

void stageQueries(int batch, int firstRow, int invocation) {
  for (int i = invocation; i < GROUP_ROWS * WIDTH_STEPS; i += WORKGROUP_SIZE) {
    vec4 part[SPAN] = loadQuery(batch, min(firstRow + i / WIDTH_STEPS, ROWS - 1), i % WIDTH_STEPS);
    [[unroll]] for (int v = 0; v < SPAN; ++v) queries[i * SPAN + v] = part[v];
  }
  barrier();
}
#endif

vec4 queryVector(int batch, int firstRow, int row, int step, int v) {
#if STAGED_STEPS > 0
  return queries[(row * WIDTH_STEPS + step) * SPAN + v];
#else
  return loadQuery(batch, min(firstRow + row, ROWS - 1), step)[v];
#endif
}

void run(int group, int invocation) {
  int groupsDown = divideUp(ROWS, GROUP_ROWS);
  int batch = group / groupsDown;
  int firstRow = group % groupsDown * GROUP_ROWS;
  int team = teamOf(invocation);
  int member = memberOf(invocation);
#if STAGED_STEPS > 0
  stageQueries(batch, firstRow, invocation);
#endif

  // The same for the whole workgroup, whose invocations must all reach the same barriers.
  // SwiftShader leaves it at 0 if it starts there and every row sees a literal number of keys.
  int keyCount = visibleKeys(batch, firstRow);
  for (int i = 1; i < GROUP_ROWS; ++i) {
    keyCount = max(keyCount, visibleKeys(batch, min(firstRow + i, ROWS - 1)));
  }

  vec4 peak = vec4(FIRST_PEAK);
  vec4 total = vec4(0.0);
  vec4 sums[COLUMNS_PER_MEMBER * QUERIES];
  [[unroll]] for (int i = 0; i < COLUMNS_PER_MEMBER * QUERIES; ++i) sums[i] = vec4(0.0);

  for (int firstKey = 0; firstKey < keyCount; firstKey += BLOCK) {
    vec4 scores[KEYS_PER_MEMBER];
    [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) scores[k] = vec4(0.0);
    for (int step = 0; step < WIDTH_STEPS; ++step) {
      [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) {
        vec4 key[SPAN] = loadKey(batch, min(firstKey + k * TEAM_SIZE + member, keyCount - 1), step);
        [[unroll]] for (int v = 0; v < SPAN; ++v) {
          [[unroll]] for (int q = 0; q < QUERIES; ++q) {
            float part = dot(queryVector(batch, firstRow, team * QUERIES + q, step, v), key[v]);
            scores[k] = safe_set(scores[k], q, safe_idx(scores[k], q) + part);
          }
        }
      }
    }

    vec4 newPeak = peak;
    [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) {
      int key = firstKey + k * TEAM_SIZE + member;
      [[unroll]] for (int q = 0; q < QUERIES; ++q) {
        int row = min(firstRow + team * QUERIES + q, ROWS - 1);
        int real = min(key, keyCount - 1);
        float product = mix(safe_idx(scores[k], q), 0.0, isFilled(batch, row, real));
        float score = product * SCALE + loadMask(batch, row, real);
        scores[k] = safe_set(scores[k], q, mix(HIDDEN_SCORE, score, key < visibleKeys(batch, row)));
      }
      newPeak = max(newPeak, scores[k]);
    }
    newPeak = maxOfTeam(newPeak, invocation);
    [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) {
      weights[team * BLOCK + k * TEAM_SIZE + member] = weightAt(scores[k] - newPeak);
    }
    vec4 decay = weightAt(peak - newPeak);
    peak = newPeak;
    total *= decay;
    [[unroll]] for (int i = 0; i < COLUMNS_PER_MEMBER * QUERIES; ++i) {
      sums[i] *= safe_idx(decay, i % QUERIES);
    }
    barrier();

    for (int k = member / ACROSS; k < min(BLOCK, keyCount - firstKey); k += SLICES) {
      vec4 weight = weights[team * BLOCK + k];
      total += weight;
      [[unroll]] for (int c = 0; c < COLUMNS_PER_MEMBER; ++c) {
        int column = min(member % ACROSS + c * ACROSS, COLUMNS - 1);
        vec4 value = loadValue(batch, firstKey + k, column)[0];
        [[unroll]] for (int q = 0; q < QUERIES; ++q) {
          sums[c * QUERIES + q] += safe_idx(weight, q) * value;
        }
      }
    }
    barrier();
  }

  total = sumOfSlices(total, invocation);
  vec4 share = mix(1.0 / total, vec4(0.0), equal(total, vec4(0.0)));
  [[unroll]] for (int i = 0; i < COLUMNS_PER_MEMBER * QUERIES; ++i) {
    vec4 result = sumOfSlices(sums[i], invocation) * safe_idx(share, i % QUERIES);
    int row = firstRow + team * QUERIES + i % QUERIES;
    int column = member % ACROSS + i / QUERIES * ACROSS;
    if (member < ACROSS && row < ROWS && column < COLUMNS) store(batch, row, column, result);
  }
}
