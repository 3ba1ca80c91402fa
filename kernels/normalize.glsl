// Softmax, log-softmax, layer and group norm, and RMS norm, over any axes.
//
// A team takes one row if the vectors lie along it (ALONG_LANES), and otherwise four rows, one in
// each lane. A member reads its steps once into registers, unless there are too many to keep.

DEFINE_TEAM_REDUCTION(sumOfTeam, vec4, op_add)
DEFINE_TEAM_REDUCTION(maxOfTeam, vec4, max)

#if ALONG_LANES
vec4 rowSum(vec4 v, int invocation) {
  return sumOfTeam(vec4(v.x + v.y + v.z + v.w), invocation).xxxx;
}
vec4 rowMax(vec4 v, int invocation) {
  return maxOfTeam(vec4(max(max(v.x, v.y), max(v.z, v.w))), invocation).xxxx;
}
#else
#define rowSum sumOfTeam
#define rowMax maxOfTeam
#endif

#if defined(SOFTMAX) || defined(LOG_SOFTMAX)
#define FILLER vec4(-INFINITY)
#define LEAST_FLOAT -3.402823466e38
#else
#define FILLER vec4(0.0)
#endif

// Runs `body` for each of this member's steps, with the step's vector as `x`.
#if KEPT_VECTORS > 0
#define FOR_EACH_STEP(body)                           \
  [[unroll]] for (int i = 0; i < KEPT_VECTORS; ++i) { \
    int step = member + i * TEAM_SIZE;                \
    vec4 x = kept[i];                                 \
    if (step < STEPS) body;                           \
  }
#else
#define FOR_EACH_STEP(body)                                  \
  for (int step = member; step < STEPS; step += TEAM_SIZE) { \
    vec4 x = load(row, step, FILLER);                        \
    body;                                                    \
  }
#endif

vec4 square(vec4 x) { return x * x; }

#ifdef LOG_SOFTMAX
void addWeights(vec4 below, inout vec4 peaks, inout vec4 rest) {
  bvec4 isPeak = bvec4 LANEWISE(op_eq, below, vec4(0.0));
  peaks += vec4(isPeak);
  rest += mix(weightAt(below), vec4(0.0), isPeak);
}
#endif

void run(int group, int invocation) {
  int wanted = group * TEAMS + teamOf(invocation);
  int row = min(wanted, ROWS - 1);
  int member = memberOf(invocation);
#if KEPT_VECTORS > 0
  vec4 kept[KEPT_VECTORS];
  [[unroll]] for (int i = 0; i < KEPT_VECTORS; ++i) {
    kept[i] = load(row, min(member + i * TEAM_SIZE, STEPS - 1), FILLER);
  }
#endif

  vec4 total = vec4(0.0);
#if defined(SOFTMAX) || defined(LOG_SOFTMAX)
  // The peak is finite, so minus infinity has no weight even in a row of nothing else. Such a row
  // sums to zero, and gives NaN.
  vec4 peak = vec4(LEAST_FLOAT);
  FOR_EACH_STEP(peak = max(peak, atLeast(x, LEAST_FLOAT)))
  peak = rowMax(peak, invocation);
#ifdef SOFTMAX
  FOR_EACH_STEP(total += weightAt(x - peak))
  total = rowSum(total, invocation);
  vec4 share = 1.0 / mix(total, vec4(NOT_A_NUMBER), equal(total, vec4(0.0)));
#define NORMALIZED weightAt(x - peak) * share
#else
  // The peaks are counted apart: beside their weight of 1, that of the rest would be rounded away,
  // and it is all there is to a confident row's log-probability.
  vec4 peaks = vec4(0.0);
  FOR_EACH_STEP(addWeights(x - peak, peaks, total))
  peaks = rowSum(peaks, invocation);
  total = rowSum(total, invocation) + mix(peaks - 1.0, vec4(NOT_A_NUMBER), equal(peaks, vec4(0.0)));
  vec4 logTotal = vec4(op_log1p(total.x), op_log1p(total.y), op_log1p(total.z), op_log1p(total.w));
#define NORMALIZED x - peak - logTotal
#endif
#else
  vec4 mean = vec4(0.0);
#ifdef STANDARDIZE
  FOR_EACH_STEP(mean += x)
  // Exactly, so that equal elements are at no distance from it.
  mean = rowSum(mean, invocation);
  mean = vec4 LANEWISE(op_div, mean, vec4(ROW_LENGTH));
#endif
  FOR_EACH_STEP(total += mix(vec4(0.0), square(x - mean), liveLanes(row, step)))
  total = rowSum(total, invocation) / float(ROW_LENGTH) + EPSILON;
  vec4 scale = vec4(op_rsqrt(total.x), op_rsqrt(total.y), op_rsqrt(total.z), op_rsqrt(total.w));
#define NORMALIZED (x - mean) * scale
#endif

  if (wanted == row) {
    FOR_EACH_STEP(store(row, step, NORMALIZED))
  }
}
