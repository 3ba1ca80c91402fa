// The product of a vector of floats and a matrix of quantised weights, by dot products of bytes.
//
// Turning a weight into a float takes longer than multiplying by it, so the vector becomes integers
// instead. Each step of it, STEP_VECTORS vectors long, is rounded to levels of 16 bits with a scale of
// its own. The high and the low bytes of the levels then each meet the weights as they are stored.
//
// A workgroup takes TEAMS vectors of one line of the result. In each round it stages ROUND steps in
// shared memory, which the members of every team then take in turn.

// The high bytes, the low bytes, and a vector of floats: the scale, the sum of the levels, and the
// step's part of those sums that no weight enters.
#define LEVEL_VECTORS (STEP_VECTORS / 2)
shared ivec4 staged[(LEVEL_VECTORS + 1) * ROUND];

DEFINE_GATHERING(sumOfTeam, vec4, op_add)

// The high byte of the greatest level, with 128 added to it, is still positive.
const float kGreatestLevel = 32512.0;
// A float this large counts in ones, and has the level plus 128 in its last 16 bits.
const float kFrame = 12582912.0 + 128.0;

void stage(int line, int step, int place) {
  vec4 values[STEP_VECTORS + 1] = loadStep(line, step);
  // As bits, NaN is the greatest of all.
  uint greatest = floatBitsToUint(1e-30);
  [[unroll]] for (int i = 0; i < STEP_VECTORS; ++i) {
    uvec4 sizes = floatBitsToUint(values[i]) & 0x7fffffffu;
    greatest = max(max(greatest, max(sizes.x, sizes.y)), max(sizes.z, sizes.w));
  }
  float size = uintBitsToFloat(greatest);
  vec4 inverse = vec4(kGreatestLevel / size);

  int high[STEP_VECTORS];
  int low[STEP_VECTORS];
  uint sum = 0u;
  [[unroll]] for (int i = 0; i < STEP_VECTORS; ++i) {
    uvec4 framed = floatBitsToUint(fma(values[i], inverse, vec4(kFrame)));
    uvec2 pairs = (framed.xy & 0xffffu) | (framed.zw << 16);
    high[i] = int(((pairs.x >> 8) & 0x00ff00ffu) | (pairs.y & 0xff00ff00u));
    low[i] = int(((pairs.x & 0x00ff00ffu) | ((pairs.y << 8) & 0xff00ff00u)) ^ 0x80808080u);
    sum += framed.x + framed.y + framed.z + framed.w - 4u * floatBitsToUint(kFrame);
  }
  [[unroll]] for (int i = 0; i < STEP_VECTORS / 4; ++i) {
    staged[2 * i * ROUND + place] = ivec4(high[4 * i], high[4 * i + 1], high[4 * i + 2], high[4 * i + 3]);
    staged[(2 * i + 1) * ROUND + place] = ivec4(low[4 * i], low[4 * i + 1], low[4 * i + 2], low[4 * i + 3]);
  }
  float scale = mix(NOT_A_NUMBER, size * (1.0 / kGreatestLevel), isFinite(size));
  float levels = SUMS_LEVELS != 0 ? float(int(sum)) : 0.0;
  staged[LEVEL_VECTORS * ROUND + place] = floatBitsToInt(vec4(scale, levels, values[STEP_VECTORS].xy));
}

void run(int group, int invocation) {
  int line = over(group, GROUPS_ACROSS);
  int firstColumn = modulo(group, GROUPS_ACROSS) * TEAMS;
  int column = min(firstColumn + teamOf(invocation), COLUMNS - 1);

  vec4 totals[TOTALS];
  [[unroll]] for (int i = 0; i < TOTALS; ++i) totals[i] = vec4(0.0);
  [[dont_unroll]] for (int first = 0; first < STEPS; first += ROUND) {
    int count = STEPS % ROUND == 0 ? ROUND : min(STEPS - first, ROUND);
    if (invocation < count) stage(line, first + invocation, invocation);
    barrier();
    [[dont_unroll]] for (int place = memberOf(invocation); place < count; place += TEAM_SIZE) {
      ivec4 levels[LEVEL_VECTORS];
      [[unroll]] for (int i = 0; i < LEVEL_VECTORS; ++i) levels[i] = staged[i * ROUND + place];
      vec4 rest = intBitsToFloat(staged[LEVEL_VECTORS * ROUND + place]);
      totals = addStep(line, column, first + place, levels, rest, totals);
    }
    barrier();
  }

  [[unroll]] for (int i = 0; i < TOTALS; ++i) totals[i] = sumOfTeam(totals[i], invocation);
  column = firstColumn + invocation;
  if (invocation < TEAMS && column < COLUMNS) store(line * COLUMNS + column, totals);
}
