// Attention that never stores the score matrix, for GPUs without matrix units and for few queries.
//
// A team takes up to four queries, one in each lane of its vectors, and walks the keys in blocks
// with a running maximum. In each block a member first scores KEYS_PER_MEMBER keys. The weights
// then pass through shared memory, and the members regroup as ACROSS columns of the values by as
// many slices of the block as that leaves. float_attention.glsl or half_attention.glsl follows, and
// defines the four functions that are declared here.

#define BLOCK (TEAM_SIZE * KEYS_PER_MEMBER)
#define SLICES (TEAM_SIZE / ACROSS)
#define GROUP_ROWS (TEAMS * QUERIES)
#define SUMS (COLUMNS_PER_MEMBER * QUERIES)

DEFINE_TEAM_REDUCTION(maxOfTeam, vec4, max)
DEFINE_TEAM_REDUCTION(sumOfTeam, vec4, op_add)
DEFINE_REDUCTION(sumOfSlices, vec4, op_add, ACROSS, TEAM_SIZE)

// Where registers are few, what only the softmax needs waits in shared memory during the products.
#if PARKS_SOFTMAX
shared vec4 peaks[WORKGROUP_SIZE];
shared vec4 totals[WORKGROUP_SIZE];
#define peak peaks[invocation]
#define total totals[invocation]
#endif

void stageQueries(int batch, int firstRow, int invocation);
// Adds to each of `scores` the products of one of `keys` with the team's queries.
void scoreKeys(int batch, int firstRow, int team, int keys[KEYS_PER_MEMBER],
               inout vec4 scores[KEYS_PER_MEMBER]);
// Puts the weights of one key in shared memory, and gives them as they are there.
vec4 shareWeights(int place, vec4 weight);
// Adds the member's slice of the block's first `count` values, times their weights, to `sums`.
void weighValues(int batch, int team, int member, int firstKey, int count, inout vec4 sums[SUMS]);

void run(int group, int invocation) {
  int groupsDown = divideUp(ROWS, GROUP_ROWS);
  int batch = over(group, groupsDown);
  int firstRow = modulo(group, groupsDown) * GROUP_ROWS;
  int team = teamOf(invocation);
  int member = memberOf(invocation);
  stageQueries(batch, firstRow, invocation);

  // The same for the whole workgroup, whose invocations must all reach the same barriers.
  // SwiftShader leaves it at 0 if it starts there and every row sees a literal number of keys.
  int keyCount = visibleKeys(batch, firstRow);
  for (int i = 1; i < GROUP_ROWS; ++i) {
    keyCount = max(keyCount, visibleKeys(batch, min(firstRow + i, ROWS - 1)));
  }

#if !PARKS_SOFTMAX
  vec4 peak, total;
#endif
  peak = vec4(FIRST_PEAK);
  total = vec4(0.0);
  vec4 sums[SUMS];
  [[unroll]] for (int i = 0; i < SUMS; ++i) sums[i] = vec4(0.0);

  for (int firstKey = 0; firstKey < keyCount; firstKey += BLOCK) {
    vec4 scores[KEYS_PER_MEMBER];
    int keys[KEYS_PER_MEMBER];
    [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) {
      scores[k] = vec4(0.0);
      keys[k] = min(firstKey + k * TEAM_SIZE + member, keyCount - 1);
    }
    scoreKeys(batch, firstRow, team, keys, scores);

    vec4 newPeak = peak;
    [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) {
      int key = firstKey + k * TEAM_SIZE + member;
      [[unroll]] for (int q = 0; q < QUERIES; ++q) {
        int row = min(firstRow + team * QUERIES + q, ROWS - 1);
        float product = mix(safe_idx(scores[k], q), 0.0, isFilled(batch, row, keys[k]));
        float score = product * SCALE + loadMask(batch, row, keys[k]);
        scores[k] = safe_set(scores[k], q, mix(HIDDEN_SCORE, score, key < visibleKeys(batch, row)));
      }
      newPeak = max(newPeak, scores[k]);
    }
    newPeak = maxOfTeam(newPeak, invocation);
    vec4 decay = weightAt(peak - newPeak);
    peak = newPeak;
    vec4 newTotal = total * decay;
    [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) {
      int place = team * BLOCK + k * TEAM_SIZE + member;
      newTotal += shareWeights(place, weightAt(scores[k] - newPeak));
    }
    total = newTotal;
    [[unroll]] for (int i = 0; i < SUMS; ++i) {
      sums[i] *= safe_idx(decay, i % QUERIES);
    }
    barrier();
    weighValues(batch, team, member, firstKey, min(BLOCK, keyCount - firstKey), sums);
    barrier();
  }

  vec4 whole = sumOfTeam(total, invocation);
  vec4 share = mix(1.0 / whole, vec4(0.0), equal(whole, vec4(0.0)));
  [[unroll]] for (int i = 0; i < SUMS; ++i) {
    vec4 result = sumOfSlices(sums[i], invocation) * safe_idx(share, i % QUERIES);
    int row = firstRow + team * QUERIES + i % QUERIES;
    int column = modulo(member, ACROSS) + i / QUERIES * ACROSS;
    if (member < ACROSS && row < ROWS && column < COLUMNS) store(batch, row, column, result);
  }
#if WITH_TOTALS
  [[unroll]] for (int q = 0; q < QUERIES; ++q) {
    int row = firstRow + team * QUERIES + q;
    vec4 softmax = vec4(safe_idx(peak, q), safe_idx(whole, q), 0.0, 0.0);
    if (member == 0 && row < ROWS) store(batch, row, COLUMNS, softmax);
  }
#endif
}
