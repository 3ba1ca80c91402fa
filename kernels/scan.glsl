// Running sums, products and extremes along one axis.
//
// Each member of a row's team takes one stretch of it. It totals the stretch, learns from shared
// memory what comes before, and goes over the stretch again to write it.

shared VALUE4 stretchTotals[WORKGROUP_SIZE];

// The running values of one vector, given in `carry` those of the vector before.
VALUE4 advance(VALUE4 carry, VALUE4 x) {
#if ALONG_LANES
  x.x = COMBINE(carry.w, x.x);
  x.y = COMBINE(x.x, x.y);
  x.z = COMBINE(x.y, x.z);
  x.w = COMBINE(x.z, x.w);
  return x;
#else
  return VALUE4 LANEWISE(COMBINE, carry, x);
#endif
}

void run(int group, int invocation) {
  int wanted = group * TEAMS + teamOf(invocation);
  int row = min(wanted, ROWS - 1);
  int member = memberOf(invocation);
  int stretch = divideUp(STEPS, TEAM_SIZE);
  int begin = member * stretch;
  int end = min(begin + stretch, STEPS);

  VALUE4 carry = VALUE4(IDENTITY);
#if TEAM_SIZE > 1
  for (int step = begin; step < end; ++step) {
    carry = advance(carry, load(row, step, VALUE4(IDENTITY)));
  }
  stretchTotals[invocation] = carry;
  barrier();
  carry = VALUE4(IDENTITY);
  for (int back = member; back > 0; --back) {
    VALUE4 earlier = stretchTotals[invocation - back * TEAM_STRIDE];
    carry = VALUE4 LANEWISE(COMBINE, carry, earlier);
  }
#endif
  for (int step = begin; step < end && wanted == row; ++step) {
    carry = advance(carry, load(row, step, VALUE4(IDENTITY)));
    store(row, step, carry);
  }
}
