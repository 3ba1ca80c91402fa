// Chooses candidates in order, each unless one that was chosen before excludes it.
//
// One workgroup settles 32 candidates a turn. Several invocations share each candidate, and test
// it against those chosen in earlier turns and those before it in this turn. What is left of the
// sequential part is then 32 tests of bits. It stops once the places are filled.

#define SHARERS (WORKGROUP_SIZE / 32)

// A bit for each candidate that was chosen.
shared uint chosen[MOST_TURNS];
// For a candidate, the bits of those in its turn that would exclude it. Its own bit says that it is
// excluded already.
shared uint rivals[32];
shared int chosenCount;

uint findRivals(int turn, int bit, int sharer) {
  int candidate = turn * 32 + bit;
  uint own = 1u << bit;
  if (candidate >= CANDIDATES || excludes(candidate, candidate)) return own;
  // While the earlier turns are few, each is cut into pieces, so that every sharer has some.
  int cuts = clamp(findMSB(2 * SHARERS) - findMSB(max(turn, 1)), 0, 5);
  int width = 32 >> cuts;
  for (int piece = sharer; piece < turn << cuts; piece += SHARERS) {
    int first = piece * width;
    for (uint left = bitfieldExtract(chosen[first >> 5], first & 31, width); left != 0u;
         left &= left - 1u) {
      if (excludes(candidate, first + findLSB(left))) return own;
    }
  }
  uint found = 0u;
  for (int other = sharer; other < bit; other += SHARERS) {
    if (excludes(candidate, turn * 32 + other)) found |= 1u << other;
  }
  return found;
}

uint settle() {
  uint taken = 0u;
  [[unroll]] for (int bit = 0; bit < 32; ++bit) {
    taken |= mix(0u, 1u << bit, (rivals[bit] & (taken | 1u << bit)) == 0u);
  }
  [[unroll]] for (int bit = 0; bit < 32; ++bit) rivals[bit] = 0u;
  return taken;
}

int positionAt(int place) {
  if (place >= min(chosenCount, PLACES)) return -1;
  int turn = 0;
  for (; place >= bitCount(chosen[turn]); ++turn) place -= bitCount(chosen[turn]);
  uint bits = chosen[turn];
  for (; place > 0; --place) bits &= bits - 1u;
  return turn * 32 + findLSB(bits);
}

void run(int group, int invocation) {
  if (invocation == 0) chosenCount = 0;
  if (invocation < 32) rivals[invocation] = 0u;
  for (int turn = 0; turn < divideUp(CANDIDATES, 32); ++turn) {
    barrier();
    int count = chosenCount;
    barrier();
    if (count >= PLACES) break;
    uint found = findRivals(turn, invocation & 31, invocation >> 5);
    if (found != 0u) atomicOr(rivals[invocation & 31], found, gl_ScopeWorkgroup, 0, 0);
    barrier();
    if (invocation == 0) {
      chosen[turn] = settle();
      chosenCount = count + bitCount(chosen[turn]);
    }
  }
  barrier();
  for (int vector = invocation; vector < divideUp(PLACES, 4); vector += WORKGROUP_SIZE) {
    int place = vector * 4;
    store(vector, ivec4(positionAt(place), positionAt(place + 1), positionAt(place + 2),
                        positionAt(place + 3)));
  }
}
