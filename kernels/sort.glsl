// Sorts short lines of integers in shared memory, by a bitonic network.
//
// Each key goes with its position, which breaks ties, so the sort is stable. Every exchange puts the
// lesser first. So the missing end of a line acts as the greatest keys would, and needs no room.

shared ivec2 items[TEAMS * MOST_LENGTH];

void exchange(int low, int high) {
  ivec2 a = items[low];
  ivec2 b = items[high];
  if (mix(b.x < a.x, b.y < a.y, a.x == b.x)) {
    items[low] = b;
    items[high] = a;
  }
}

void run(int group, int invocation) {
  int wanted = group * TEAMS + teamOf(invocation);
  int line = min(wanted, LINES - 1);
  int first = teamOf(invocation) * MOST_LENGTH;
  int member = memberOf(invocation);
  int length = LENGTH;
  for (int at = member; at < length; at += TEAM_SIZE) {
    items[first + at] = ivec2(loadKey(line, at), at);
  }

  for (int sorted = 1; sorted < length; sorted *= 2) {
    for (int apart = sorted; apart > 0; apart >>= 1) {
      // Two sorted runs are first compared end to end.
      int partner = mix(apart, 2 * apart - 1, apart == sorted);
      barrier();
      for (int pair = member; pair < PAIRS; pair += TEAM_SIZE) {
        int low = 2 * pair - (pair & (apart - 1));
        if ((low ^ partner) < length) exchange(first + low, first + (low ^ partner));
      }
    }
  }

  barrier();
  for (int vector = member; vector < VECTORS && wanted == line; vector += TEAM_SIZE) {
    ivec4 at = first + min(placeOf(vector) + ALONG_LANES * ivec4(0, 1, 2, 3), length - 1);
    store(line, vector, ivec4(items[at.x].y, items[at.y].y, items[at.z].y, items[at.w].y));
  }
}
