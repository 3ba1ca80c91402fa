// The two products of attention.glsl, in halves. A team has four queries.
//
// The queries are staged transposed, so that one vector holds an element of each, and multiplies an
// element of a key. An error in a score is one in an exponent, so only SUM_STEPS steps are summed
// in halves. The values of a whole block are, VALUE_RUN keys in each trip.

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

void scoreKeys(int batch, int firstRow, int team, int keys[KEYS_PER_MEMBER],
               inout vec4 scores[KEYS_PER_MEMBER]) {
  SUM_LOOP for (int sum = 0; sum < WIDTH_STEPS / SUM_STEPS; ++sum) {
    int first = sum * SUM_STEPS;
    f16vec4 sums[KEYS_PER_MEMBER];
    [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) sums[k] = f16vec4(0);
    STEP_LOOP for (int step = 0; step < SUM_STEPS; ++step) {
      f16vec4 parts[KEYS_PER_MEMBER][SPAN];
      [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) {
        parts[k] = loadKey(batch, keys[k], first + step);
      }
      [[unroll]] for (int e = 0; e < 4 * SPAN; ++e) {
        f16vec4 query = queries[(team * WIDTH_STEPS + first + step) * SPAN * 4 + e];
        [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) {
          sums[k] = fma(query, f16vec4(safe_idx(parts[k][e / 4], e % 4)), sums[k]);
        }
      }
    }
    [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) scores[k] += vec4(sums[k]);
  }
}

// The total is of the weights as rounded, so it matters little which way a driver rounds them.
vec4 shareWeights(int place, vec4 weight) {
  return vec4(weights[place] = f16vec4(weight));
}

void weighValue(int batch, int member, int key, f16vec4 weight, inout f16vec4 sums[SUMS]) {
  [[unroll]] for (int c = 0; c < COLUMNS_PER_MEMBER; ++c) {
    int column = min(modulo(member, ACROSS) + c * ACROSS, COLUMNS - 1);
    f16vec4 value = loadValue(batch, key, column)[0];
    [[unroll]] for (int q = 0; q < 4; ++q) {
      sums[c * 4 + q] = fma(f16vec4(safe_idx(weight, q)), value, sums[c * 4 + q]);
    }
  }
}

void weighValues(int batch, int team, int member, int firstKey, int count, inout vec4 sums[SUMS]) {
  f16vec4 parts[SUMS];
  [[unroll]] for (int i = 0; i < SUMS; ++i) parts[i] = f16vec4(0);
  int slice = over(member, ACROSS);
  int whole = count - modulo(count, VALUE_RUN);
  [[dont_unroll]] for (int first = slice * VALUE_RUN; first < whole; first += SLICES * VALUE_RUN) {
    [[unroll]] for (int k = 0; k < VALUE_RUN; ++k) {
      weighValue(batch, member, firstKey + first + k, weights[team * BLOCK + first + k], parts);
    }
  }
  [[dont_unroll]] for (int k = whole + slice; k < count; k += SLICES) {
    weighValue(batch, member, firstKey + k, weights[team * BLOCK + k], parts);
  }
  [[unroll]] for (int i = 0; i < SUMS; ++i) sums[i] += vec4(parts[i]);
}
