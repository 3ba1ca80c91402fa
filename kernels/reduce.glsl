// Sums, products and extremes over any axes, and the product of a matrix and a vector.
//
// A row is one vector of the result. The members of its team take the row's steps in turn and then
// combine what they have. A step reads up to 16 bytes, and leaves out what is past the true extent.
// A row has several TOTALS if its node takes several sums, which then share their loads.

#if GATHERS
DEFINE_GATHERING(combineTeam, VALUE4, COMBINE)
#else
DEFINE_TEAM_REDUCTION(combineTeam, VALUE4, COMBINE)
#endif
#if FINDS_POSITION
DEFINE_TEAM_REDUCTION(leastOfTeam, ivec4, min)
#endif

void run(int group, int invocation) {
  int wanted = group * TEAMS + teamOf(invocation);
  int row = min(wanted, ROWS - 1);
  int member = memberOf(invocation);

  VALUE4 totals[TOTALS];
  [[unroll]] for (int i = 0; i < TOTALS; ++i) totals[i] = VALUE4(IDENTITY);
  for (int step = member; step < STEPS; step += TEAM_SIZE) {
    VALUE4 parts[TOTALS] = combineStep(row, step);
    [[unroll]] for (int i = 0; i < TOTALS; ++i) {
      totals[i] = VALUE4 LANEWISE(COMBINE, totals[i], parts[i]);
    }
  }
  [[unroll]] for (int i = 0; i < TOTALS; ++i) totals[i] = combineTeam(totals[i], invocation);

#if FINDS_POSITION
  // A second look finds the first place that holds the extreme.
  ivec4 first = ivec4(GREATEST_INT);
  for (int step = member; step < STEPS; step += TEAM_SIZE) {
    first = min(first, firstMatch(row, step, totals[0]));
  }
  first = leastOfTeam(first, invocation);
  if (member == 0 && wanted == row) store(row, ivec4[1](first));
#elif GATHERS
  row = group * TEAMS + invocation;
  if (invocation < TEAMS && row < ROWS) store(row, totals);
#else
  if (member == 0 && wanted == row) store(row, totals);
#endif
}
