// The two products of attention.glsl, in floats.

shared vec4 weights[TEAMS * BLOCK];

#if STAGED_STEPS > 0
shared vec4 queries[GROUP_ROWS * STAGED_STEPS * SPAN];
#endif

void stageQueries(int batch, int firstRow, int invocation) {
#if STAGED_STEPS > 0
  for (int i = invocation; i < GROUP_ROWS * WIDTH_STEPS; i += WORKGROUP_SIZE) {
    int row = min(firstRow + over(i, WIDTH_STEPS), ROWS - 1);
    vec4 part[SPAN] = loadQuery(batch, row, modulo(i, WIDTH_STEPS));
    [[unroll]] for (int v = 0; v < SPAN; ++v) queries[i * SPAN + v] = part[v];
  }
  barrier();
#endif
}

vec4 queryVector(int batch, int firstRow, int row, int step, int v) {
#if STAGED_STEPS > 0
  return queries[(row * WIDTH_STEPS + step) * SPAN + v];
#else
  return loadQuery(batch, min(firstRow + row, ROWS - 1), step)[v];
#endif
}

void scoreKeys(int batch, int firstRow, int self, int firstKey, int lastKey,
               inout vec4 scores[KEYS_PER_MEMBER]) {
  for (int step = 0; step < WIDTH_STEPS; ++step) {
    [[unroll]] for (int k = 0; k < KEYS_PER_MEMBER; ++k) {
      vec4 key[SPAN] = loadKey(batch, min(firstKey + k * KEY_SPACING, lastKey), step, 0);
      [[unroll]] for (int v = 0; v < SPAN; ++v) {
        [[unroll]] for (int q = 0; q < QUERIES; ++q) {
          int row = teamOf(self) * QUERIES + q;
          float part = dot(queryVector(batch, firstRow, row, step, v), key[v]);
          scores[k] = safe_set(scores[k], q, safe_idx(scores[k], q) + part);
        }
      }
    }
  }
}

vec4 shareWeights(int place, vec4 weight) { return weights[place] = weight; }

void weighValues(int batch, int self, int firstKey, int count, vec4 decay) {
  int member = memberOf(self);
  [[unroll]] for (int i = 0; i < SUMS; ++i) sumAt(i) *= safe_idx(decay, i % QUERIES);
  for (int k = over(member, ACROSS); k < count; k += SLICES) {
    vec4 weight = weights[teamOf(self) * BLOCK + k];
    [[unroll]] for (int c = 0; c < COLUMNS_PER_MEMBER; ++c) {
      vec4 value = loadValue(batch, firstKey + k, min(spanOf(member, c), COLUMNS - 1))[0];
      [[unroll]] for (int q = 0; q < QUERIES; ++q) {
        sumAt(c * QUERIES + q) += safe_idx(weight, q) * value;
      }
    }
  }
}
