// Teams: the TEAM_SIZE invocations, TEAM_STRIDE apart, that work on one row together.
//
// Both are powers of two. The stride is 1, or else the number of teams in the workgroup.

#define TEAMS (WORKGROUP_SIZE / TEAM_SIZE)

int teamOf(int invocation) {
  return TEAM_STRIDE == 1 ? invocation / TEAM_SIZE : invocation % TEAMS;
}
int memberOf(int invocation) { return (invocation / TEAM_STRIDE) % TEAM_SIZE; }

#define LANEWISE(op, a, b) (op(a.x, b.x), op(a.y, b.y), op(a.z, b.z), op(a.w, b.w))

#if SUBGROUP_SIZE > 0
#define SHUFFLE_REACH SUBGROUP_SIZE
#define SHUFFLE(value, distance) subgroupShuffleXor(value, uint(distance))
#else
#define SHUFFLE_REACH 1
#define SHUFFLE(value, distance) value
#endif

// Defines `Type name(Type value, int invocation)`, which combines each lane over the invocations
// that are `stride` apart in an aligned run of `end`. All of them get the same bits. Partners
// within a subgroup meet by shuffles, and the others in shared memory, eight at a time. Every
// invocation must call it: Mali hangs if one skips a barrier.
#define DEFINE_REDUCTION(name, Type, op, stride, end)                                    \
  shared Type name##Scratch[(end) > max(stride, SHUFFLE_REACH) ? WORKGROUP_SIZE : 1];    \
  Type name(Type value, int invocation) {                                                \
    [[unroll]] for (int apart = (stride); apart < min(end, SHUFFLE_REACH); apart *= 2) { \
      Type other = SHUFFLE(value, apart);                                                \
      value = Type LANEWISE(op, value, other);                                           \
    }                                                                                    \
    [[unroll]] for (int apart = max(stride, SHUFFLE_REACH); apart < (end); apart *= 8) { \
      int count = min((end) / apart, 8);                                                 \
      int first = invocation & ~(apart * (count - 1));                                   \
      name##Scratch[invocation] = value;                                                 \
      barrier();                                                                         \
      value = name##Scratch[first];                                                      \
      for (int i = 1; i < count; ++i) {                                                  \
        Type other = name##Scratch[first + i * apart];                                   \
        value = Type LANEWISE(op, value, other);                                         \
      }                                                                                  \
      barrier();                                                                         \
    }                                                                                    \
    return value;                                                                        \
  }

#define DEFINE_TEAM_REDUCTION(name, Type, op) \
  DEFINE_REDUCTION(name, Type, op, TEAM_STRIDE, TEAM_STRIDE* TEAM_SIZE)
