// Sums, products and extremes over any axes, and the product of a matrix and a vector.
//
// A row is one vector of the result. The members of its team take the row's steps in turn and then
// combine what they have. A step reads up to 16 bytes, and leaves out what is past the true extent.

DEFINE_TEAM_REDUCTION(combineTeam, VALUE4, COMBINE)
#if FINDS_POSITION
DEFINE_TEAM_REDUCTION(leastOfTeam, ivec4, min)
#endif

void run(int group, int invocation) {
  int wanted = group * TEAMS + teamOf(invocation);
  int row = min(wanted, ROWS - 1);
  int member = memberOf(invocation);

  VALUE4 total = VALUE4(IDENTITY);
  for (int step = member; step < STEPS; step += TEAM_SIZE) {
    VALUE4 part = combineStep(row, step);
    total = VALUE4 LANEWISE(COMBINE, total, part);
  }
  total = combineTeam(total, invocation);

#if FINDS_POSITION
  // A second look finds the first place that holds the extreme.
  ivec4 first = ivec4(GREATEST_INT);
  for (int step = member; step < STEPS; step += TEAM_SIZE) {
    first = min(first, firstMatch(row, step, total));
  }
  first = leastOfTeam(first, invocation);
  if (member == 0 && wanted == row) store(row, first);
#else
  if (member == 0 && wanted == row) store(row, total);
#endif
}
