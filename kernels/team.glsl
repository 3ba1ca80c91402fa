// Teams: the TEAM_SIZE invocations, TEAM_STRIDE apart, that work on one row together.
//
// Both are powers of two. The stride is 1, or else the number of teams in the workgroup.

#define TEAMS (WORKGROUP_SIZE / TEAM_SIZE)

int teamOf(int invocation) {
  return TEAM_STRIDE == 1 ? over(invocation, TEAM_SIZE) : modulo(invocation, TEAMS);
}
int memberOf(int invocation) { return modulo(over(invocation, TEAM_STRIDE), TEAM_SIZE); }

#define LANEWISE(op, a, b) (op(a.x, b.x), op(a.y, b.y), op(a.z, b.z), op(a.w, b.w))

#if SUBGROUP_SIZE > 0
#define SHUFFLE_REACH SUBGROUP_SIZE
#define SHUFFLE(value, distance) subgroupShuffleXor(value, uint(distance))
#else
#define SHUFFLE_REACH 1
#define SHUFFLE(value, distance) value
#endif

// Loops are unrolled only if they count in ones to a literal.
#define LOG2(n)                                                                                \
  (int((n) > 1) + int((n) > 2) + int((n) > 4) + int((n) > 8) + int((n) > 16) + int((n) > 32) + \
   int((n) > 64) + int((n) > 128) + int((n) > 256) + int((n) > 512))

// Defines `Type name(Type value, int invocation)`, which combines each lane over the invocations
// that are `stride` apart in an aligned run of `end`. All of them get the same bits. Partners
// within a subgroup meet by shuffles, and the others in shared memory, eight at a time. Every
// invocation must call it: Mali hangs if one skips a barrier.
#define DEFINE_REDUCTION(name, Type, op, stride, end)                                     \
  const int name##Near = max(stride, min(end, SHUFFLE_REACH));                            \
  shared Type name##Scratch[(end) > name##Near ? WORKGROUP_SIZE : 1];                     \
  Type name(Type value, int invocation) {                                                 \
    [[unroll]] for (int level = 0; level < LOG2(name##Near / (stride)); ++level) {        \
      Type other = SHUFFLE(value, (stride) << level);                                     \
      value = Type LANEWISE(op, value, other);                                            \
    }                                                                                     \
    [[unroll]] for (int level = 0; level < (LOG2((end) / name##Near) + 2) / 3; ++level) { \
      int apart = name##Near << (3 * level);                                              \
      int count = min((end) / apart, 8);                                                  \
      int first = invocation & ~(apart * (count - 1));                                    \
      name##Scratch[invocation] = value;                                                  \
      barrier();                                                                          \
      value = name##Scratch[first];                                                       \
      [[unroll]] for (int i = 1; i < min((end) / name##Near, 8); ++i) {                   \
        Type other = name##Scratch[first + min(i, count - 1) * apart];                    \
        value = mix(value, Type LANEWISE(op, value, other), bvec4(i < count));            \
      }                                                                                   \
      barrier();                                                                          \
    }                                                                                     \
    return value;                                                                         \
  }

#define DEFINE_TEAM_REDUCTION(name, Type, op) \
  DEFINE_REDUCTION(name, Type, op, TEAM_STRIDE, (TEAM_STRIDE) * (TEAM_SIZE))

// Defines `Type name(Type value, int invocation)`, which gives each of the first TEAMS invocations
// the combination over the team of that number. The other subgroups then have nothing left to do.
// Every invocation must call it.
#define DEFINE_GATHERING(name, Type, op)                                \
  shared Type name##Scratch[WORKGROUP_SIZE];                            \
  Type name(Type value, int invocation) {                               \
    name##Scratch[memberOf(invocation) * TEAMS + teamOf(invocation)] = value; \
    barrier();                                                          \
    if (invocation < TEAMS) {                                           \
      value = name##Scratch[invocation];                                \
      [[unroll]] for (int i = 1; i < TEAM_SIZE; ++i) {                  \
        Type other = name##Scratch[i * TEAMS + invocation];             \
        value = Type LANEWISE(op, value, other);                        \
      }                                                                 \
    }                                                                   \
    barrier();                                                          \
    return value;                                                       \
  }
