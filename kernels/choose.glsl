// Chooses candidates in order, each unless one that was chosen before excludes it.
//
// One workgroup settles 32 candidates a turn. Several invocations share each candidate, and test
// it against those chosen in earlier turns and those before it in this turn. What is left of the
// sequential part is then 32 tests of bits. Once the places are filled, the turns are empty.

#define SHARERS (WORKGROUP_SIZE / 32)

// A bit for each candidate that was chosen.
shared uint chosen[MOST_TURNS];
// For a candidate, the bits of those in its turn that would exclude it. Its own bit says that it is
// excluded already.
shared uint rivals[WORKGROUP_SIZE];
shared int chosenCount;

uint findRivals(int turn, int bit, int sharer) {
  int candidate = turn * 32 + bit;
  uint own = 1u << bit;
  if (candidate >= CANDIDATES || excludes(candidate, candidate)) return own;
  for (int earlier = sharer; earlier < turn; earlier += SHARERS) {
    for (uint left = chosen[earlier]; left != 0u; left &= left - 1u) {
      if (excludes(candidate, earlier * 32 + findLSB(left))) return own;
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
  for (int bit = 0; bit < 32; ++bit) {
    if ((rivals[bit] & (taken | 1u << bit)) == 0u) taken |= 1u << bit;
  }
  return taken;
}

int positionAt(int place, int turns) {
  for (int turn = 0; turn < turns; ++turn) {
    uint bits = chosen[turn];
    if (place < bitCount(bits)) {
      for (; place > 0; --place) bits &= bits - 1u;
      return turn * 32 + findLSB(bits);
    }
    place -= bitCount(bits);
  }
  return -1;
}

void run(int group, int invocation) {
  int turns = divideUp(CANDIDATES, 32);
  if (invocation == 0) chosenCount = 0;
  barrier();
  for (int turn = 0; turn < turns; ++turn) {
    bool isOpen = chosenCount < PLACES;
    if (isOpen) rivals[invocation] = findRivals(turn, invocation & 31, invocation >> 5);
    barrier();
    if (isOpen && invocation < 32) {
      for (int sharer = 1; sharer < SHARERS; ++sharer) {
        rivals[invocation] |= rivals[invocation + sharer * 32];
      }
    }
    barrier();
    if (invocation == 0) {
      chosen[turn] = isOpen ? settle() : 0u;
      chosenCount += bitCount(chosen[turn]);
    }
    barrier();
  }
  for (int vector = invocation; vector < divideUp(PLACES, 4); vector += WORKGROUP_SIZE) {
    int place = vector * 4;
    store(vector, ivec4(positionAt(place, turns), positionAt(place + 1, turns),
                        positionAt(place + 2, turns), positionAt(place + 3, turns)));
  }
}
