// The two products of attention.glsl, in halves. A team has four queries.
//
// The queries are staged transposed, so that one vector holds an element of each, and multiplies an
// element of a key. An error in a score is one in an exponent, so only SUM_STEPS steps are summed
// in a row, and PART_SUMS such sums are added up in halves. The values of a whole block are summed in
// halves, VALUE_RUN keys in each trip.

shared f16vec4 weights[TEAMS * BLOCK];
shared f16vec4 queries[TEAMS * WIDTH_STEPS * SPAN * 4];

DEFINE_LANE_ACCESS(f16vec4, float16_t)

void stageQueries(int batch, int firstRow, int invocation) {
  for (int i = invocation; i < TEAMS * WIDTH_STEPS; i += WORKGROUP_SIZE) {
    f16vec4 rows[4][SPAN];
    [[unroll]] for (int q = 0; q < 4; ++q) {
      int row = min(firstRow + over(i, WIDTH_STEPS) * 4 + q, ROWS - 1);
      rows[q] = loadQuery(batch, row, modulo(i, WIDTH_STEPS));
    }
    [[unroll]] for (int v = 0; v < SPAN; ++v) {
      f16mat4 elements = transpose(f16mat4(rows[0][v], rows[1][v], rows[2][v], rows[3][v]));
      [[unroll]] for (int e = 0; e < 4; ++e) queries[(i * SPAN + v) * 4 + e] = elements[e];
    }
  }
  barrier();
}

// Adds one sum of products to each of the `parts` of KEY_RUN of a member's keys, from `firstKey` on.
void addSums(int batch, int team, int firstKey, int lastKey, int sum, inout f16vec4 parts[KEY_RUN]) {
  f16vec4 sums[KEY_RUN];
  [[unroll]] for (int step = 0; step < SUM_STEPS; ++step) {
    f16vec4 elements[KEY_RUN][SPAN];
    [[unroll]] for (int k = 0; k < KEY_RUN; ++k) {
      elements[k] = loadKey(batch, min(firstKey + k * KEY_SPACING, lastKey), sum, step);
    }
    [[unroll]] for (int e = 0; e < 4 * SPAN; ++e) {
      f16vec4 query = queries[(team * WIDTH_STEPS + sum * SUM_STEPS) * SPAN * 4 + (step * SPAN * 4 + e)];
      [[unroll]] for (int k = 0; k < KEY_RUN; ++k) {
        f16vec4 element = f16vec4(safe_idx(elements[k][e / 4], e % 4));
        if (step == 0 && e == 0) {
          sums[k] = query * element;
        } else {
          sums[k] = fma(query, element, sums[k]);
        }
      }
    }
  }
  [[unroll]] for (int k = 0; k < KEY_RUN; ++k) parts[k] += sums[k];
}

f16vec4[KEY_RUN] scorePart(int batch, int team, int firstKey, int lastKey, int part) {
  f16vec4 parts[KEY_RUN];
  [[unroll]] for (int k = 0; k < KEY_RUN; ++k) parts[k] = f16vec4(0);
  SUM_LOOP for (int sum = 0; sum < PART_SUMS; ++sum) {
    addSums(batch, team, firstKey, lastKey, part * PART_SUMS + sum, parts);
  }
  return parts;
}

void scoreKeys(int batch, int firstRow, int self, int firstKey, int lastKey,
               inout vec4 scores[KEYS_PER_MEMBER]) {
  PART_LOOP for (int part = 0; part < WIDTH_STEPS / (PART_SUMS * SUM_STEPS); ++part) {
#if KEY_RUN == KEYS_PER_MEMBER
    f16vec4 parts[KEY_RUN] = scorePart(batch, teamOf(self), firstKey, lastKey, part);
    [[unroll]] for (int k = 0; k < KEY_RUN; ++k) scores[k] += vec4(parts[k]);
#else
    // Each run's scores wait where the member's weights will be.
    int place = firstWeightOf(self);
    [[dont_unroll]] for (int first = 0; first < KEYS_PER_MEMBER; first += KEY_RUN) {
      int key = firstKey + first * KEY_SPACING;
      f16vec4 parts[KEY_RUN] = scorePart(batch, teamOf(self), key, lastKey, part);
      [[unroll]] for (int k = 0; k < KEY_RUN; ++k) weights[place + (first + k) * KEY_SPACING] = parts[k];
    }
    [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) scores[k] += vec4(weights[place + k * KEY_SPACING]);
#endif
  }
}

// The total is of the weights as rounded, so it matters little which way a driver rounds them.
vec4 shareWeights(int place, vec4 weight) {
  return vec4(weights[place] = f16vec4(weight));
}

// Adds the products with the member's run of columns that starts at its `c`th.
void weigh(f16vec4 values[VALUE_SPAN], int c, f16vec4 weight, inout f16vec4 sums[SUMS]) {
  [[unroll]] for (int i = 0; i < VALUE_SPAN * 4; ++i) {
    sums[c * 4 + i] = fma(f16vec4(safe_idx(weight, i % 4)), values[i / 4], sums[c * 4 + i]);
  }
}

void weighValues(int batch, int self, int firstKey, int count, vec4 decay) {
  int member = memberOf(self);
  int firstWeight = teamOf(self) * BLOCK;
  f16vec4 parts[SUMS];
  [[unroll]] for (int i = 0; i < SUMS; ++i) parts[i] = f16vec4(0);
  int slice = over(member, ACROSS);
  int runs = over(count, VALUE_RUN);
  [[dont_unroll]] for (int run = slice; run < runs; run += SLICES) {
    [[unroll]] for (int k = 0; k < VALUE_RUN; ++k) {
      f16vec4 weight = weights[firstWeight + run * VALUE_RUN + k];
      [[unroll]] for (int c = 0; c < COLUMNS_PER_MEMBER; c += VALUE_SPAN) {
        int span = min(spanOf(member, c), COLUMNS / VALUE_SPAN - 1);
        weigh(loadValueOfRun(batch, span, over(firstKey, VALUE_RUN) + run, k), c, weight, parts);
      }
    }
  }
  [[dont_unroll]] for (int k = runs * VALUE_RUN + slice; k < count; k += SLICES) {
    [[unroll]] for (int c = 0; c < COLUMNS_PER_MEMBER; c += VALUE_SPAN) {
      int span = min(spanOf(member, c), COLUMNS / VALUE_SPAN - 1);
      weigh(loadValue(batch, firstKey + k, span), c, weights[firstWeight + k], parts);
    }
  }
  [[unroll]] for (int i = 0; i < SUMS; ++i) {
    sumAt(i) = fma(sumAt(i), vec4(safe_idx(decay, i % 4)), vec4(parts[i]));
  }
}
