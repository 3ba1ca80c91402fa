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

// Where registers are few, what only the softmax needs waits in shared memory during the products,
// and so may the running sums. These name the copies of the invocation `self`.
#if PARKS_SOFTMAX
shared vec4 peaks[WORKGROUP_SIZE];
shared vec4 totals[WORKGROUP_SIZE];
#define peak peaks[self]
#define total totals[self]
#endif
#if PARKS_SUMS
shared vec4 runningSums[SUMS * WORKGROUP_SIZE];
#define sumAt(i) runningSums[(i) * WORKGROUP_SIZE + self]
#else
vec4 runningSums[SUMS];
#define sumAt(i) runningSums[i]
#endif

// This adds zero. Unable to see that, a driver works out each address where it is needed, and
// does not keep them all in registers through the loop.
int disguised(int invocation, int key) {
  // With one block, the key is a literal, and it takes a register to hide the zero.
  int zero = IS_ONE_BLOCK != 0 ? int(gl_WorkGroupID.z) * (key + 1) : key >> 31;
  return invocation + PARKS_SOFTMAX * zero;
}

// A member's keys are KEY_SPACING apart: side by side, or else dealt out among the team in turn.
// This is the place of its first among the weights of all teams.
int firstWeightOf(int self) {
  return KEY_SPACING == 1 ? self * KEYS_PER_MEMBER : teamOf(self) * BLOCK + memberOf(self);
}

// A member's columns come in runs of VALUE_SPAN, which are fetched together.
int spanOf(int member, int c) { return modulo(member, ACROSS) + c / VALUE_SPAN * ACROSS; }

void stageQueries(int batch, int firstRow, int invocation);
// Adds to each of `scores` the products of the team's queries with one of the member's keys, from
// `firstKey` on. Past `lastKey` it takes that one again.
void scoreKeys(int batch, int firstRow, int self, int firstKey, int lastKey,
               inout vec4 scores[KEYS_PER_MEMBER]);
// Puts the weights of one key in shared memory, and gives them as they are there.
vec4 shareWeights(int place, vec4 weight);
// Scales the running sums by `decay`, and adds the member's slice of the block's first `count` values,
// times their weights.
void weighValues(int batch, int self, int firstKey, int count, vec4 decay);

void run(int group, int invocation) {
  int groupsDown = divideUp(ROWS, GROUP_ROWS);
  int batch = over(group, groupsDown);
  int firstRow = modulo(group, groupsDown) * GROUP_ROWS;
  stageQueries(batch, firstRow, invocation);

  // The same for the whole workgroup, whose invocations must all reach the same barriers.
  // SwiftShader leaves it at 0 if it starts there and every row sees a literal number of keys.
  int keyCount = visibleKeys(batch, firstRow);
  for (int i = 1; i < GROUP_ROWS; ++i) {
    keyCount = max(keyCount, visibleKeys(batch, min(firstRow + i, ROWS - 1)));
  }

  int self = invocation;
#if !PARKS_SOFTMAX
  vec4 peak, total;
#endif
  peak = vec4(FIRST_PEAK);
  total = vec4(0.0);
  [[unroll]] for (int i = 0; i < SUMS; ++i) sumAt(i) = vec4(0.0);

  int firstKey = 0;
  [[dont_unroll]] for (; firstKey < keyCount; firstKey += BLOCK) {
    self = disguised(invocation, firstKey);
    int ownKey = firstKey + memberOf(self) * (KEY_SPACING == 1 ? KEYS_PER_MEMBER : 1);
    vec4 scores[KEYS_PER_MEMBER];
    // Unlike zero, minus zero can be added without an instruction.
    [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) scores[k] = vec4(-0.0);
    scoreKeys(batch, firstRow, self, ownKey, keyCount - 1, scores);

    vec4 newPeak = peak;
    [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) {
      int key = min(ownKey + k * KEY_SPACING, keyCount - 1);
      [[unroll]] for (int q = 0; q < QUERIES; ++q) {
        int row = min(firstRow + teamOf(self) * QUERIES + q, ROWS - 1);
        float product = mix(safe_idx(scores[k], q), 0.0, isFilled(batch, row, key));
        float score = fma(product, SCALE, loadMask(batch, row, key));
        bool isVisible = k * KEY_SPACING < visibleKeys(batch, row) - ownKey;
        scores[k] = safe_set(scores[k], q, mix(HIDDEN_SCORE, score, isVisible));
      }
      newPeak = max(newPeak, scores[k]);
    }
    newPeak = maxOfTeam(newPeak, self);
    vec4 added = vec4(-0.0);
    // No distance is positive, so their sum is NaN only if one of them is.
    vec4 distances = vec4(-0.0);
    [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) {
      vec4 distance = scores[k] - newPeak;
      distances += distance;
      vec4 weight = exp2(atLeast(distance, -128.0) * 1.44269504089);
      added += shareWeights(firstWeightOf(self) + k * KEY_SPACING, weight);
    }
    vec4 decay = weightAt(peak - newPeak);
    peak = newPeak;
    total = total * decay + vec4 LANEWISE(unlessNan, distances, added);
    barrier();
    weighValues(batch, self, firstKey, min(BLOCK, keyCount - firstKey), decay);
    barrier();
  }

  self = disguised(invocation, firstKey);
  int team = teamOf(self);
  int member = memberOf(self);
  vec4 whole = sumOfTeam(total, self);
  vec4 share = mix(1.0 / whole, vec4(0.0), equal(whole, vec4(0.0)));
  [[unroll]] for (int i = 0; i < SUMS; ++i) {
    vec4 result = sumOfSlices(sumAt(i), self) * safe_idx(share, i % QUERIES);
    int row = firstRow + team * QUERIES + i % QUERIES;
    int column = spanOf(member, i / QUERIES) * VALUE_SPAN + i / QUERIES % VALUE_SPAN;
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
