// The start of every shader: the entry point, and the helpers that accessors are written with.
//
// Workgroups are one-dimensional, which avoids the 8x8 and 4x16 shapes that Adreno 840 miscomputes.
// A kernel defines run(), and takes its place in the work from the two arguments alone.

layout(local_size_x = WORKGROUP_SIZE) in;

#define LEAST_INT (-2147483647 - 1)
#define GREATEST_INT 2147483647
// No compiler can see that this is infinite, so none can assume it away: every dispatch is one
// workgroup deep.
#define INFINITY uintBitsToFloat(0x7f800000u | gl_WorkGroupID.z)
#define NOT_A_NUMBER uintBitsToFloat(0x7fc00000u)

// Layers may share a shader and have sizes of their own. The nth has n workgroups along y, and is
// bit n - 1 of a mask. See compiler/codegen/shared_shaders.cpp.
#define SHARABLE(size) (size)
uint sharerBit;
bool isAmong(uint mask) { return (mask & sharerBit) != 0u; }

// What GROUPS stands for if it depends on a symbol.
int groups_now();
void run(int group, int invocation);

void main() {
#if SUBGROUP_SIZE > 0
  // Vulkan does not promise that subgroups follow the order of local invocations.
  int invocation = int(gl_SubgroupID) * SUBGROUP_SIZE + int(gl_SubgroupInvocationID);
#else
  int invocation = int(gl_LocalInvocationID.x);
#endif
#if defined(IS_SHARED)
  sharerBit = 1u << (gl_NumWorkGroups.y - 1u);
  int group = int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x);
  if (group < GROUPS) run(group, invocation);
#elif defined(SLICE_GROUPS)
  // The nth slice has n workgroups along y. See compiler/codegen/slices.cpp.
  int place = int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x);
  int group = int(gl_NumWorkGroups.y - 1u) * SLICE_GROUPS + place;
  if (all(lessThan(ivec2(place, group), ivec2(SLICE_GROUPS, GROUPS)))) run(group, invocation);
#elif GROUP_LAYERS > 1
  int group = int(gl_WorkGroupID.x) * GROUP_LAYERS + int(gl_WorkGroupID.y);
  if (group < GROUPS) run(group, invocation);
#else
  run(int(gl_WorkGroupID.x), invocation);
#endif
}

// Division of what is not negative, which is far cheaper than GLSL's own.
int over(int a, int b) { return int(uint(a) / uint(b)); }
int modulo(int a, int b) { return int(uint(a) % uint(b)); }
int divideUp(int a, int b) { return over(a + b - 1, b); }

// Adreno corrupts data when a variable indexes a vector, so a lane is chosen among literals.
#define DEFINE_LANE_ACCESS(Vector, Scalar)                               \
  Scalar safe_idx(Vector v, int lane) {                                  \
    Scalar low = mix(v.x, v.y, lane == 1);                               \
    return mix(low, mix(v.z, v.w, lane == 3), lane >= 2);                \
  }                                                                      \
  Vector safe_set(Vector v, int lane, Scalar value) {                    \
    return mix(v, Vector(value), equal(ivec4(lane), ivec4(0, 1, 2, 3))); \
  }
DEFINE_LANE_ACCESS(vec4, float)
DEFINE_LANE_ACCESS(ivec4, int)
DEFINE_LANE_ACCESS(uvec4, uint)

uvec4 toWords(vec4 v) { return floatBitsToUint(v); }
uvec4 toWords(ivec4 v) { return uvec4(v); }

// Leaves no bits for a conversion to halves to drop: it adds half of a half's last place, and cuts.
// The sum is of floats, so that NaN, infinity and -0 come through. Ties go away from zero.
vec4 nearestHalves(vec4 v) {
#if TRUNCATES_HALVES
  vec4 powers = uintBitsToFloat(floatBitsToUint(v) & 0xff800000u);
  return uintBitsToFloat(floatBitsToUint(fma(powers, vec4(1.0 / 2048.0), v)) & 0xffffe000u);
#else
  return v;
#endif
}
uint toHalves(vec2 v) { return packHalf2x16(nearestHalves(v.xyxy).xy); }
uvec2 toHalves(vec4 v) { return uvec2(toHalves(v.xy), toHalves(v.zw)); }

uvec2 toHalves(ivec4 v) { return (uvec2(v.xz) & 65535u) | (uvec2(v.yw) << 16); }

uint toBytes(ivec4 v) {
  uvec4 bytes = (uvec4(v) & 255u) << uvec4(0, 8, 16, 24);
  return bytes.x | bytes.y | bytes.z | bytes.w;
}
vec4 fromHalves(uvec2 v) { return vec4(unpackHalf2x16(v.x), unpackHalf2x16(v.y)); }
ivec4 fromBytes(uint word) { return ivec4(uvec4(word) << uvec4(24, 16, 8, 0)) >> 24; }

// The signed field of `bits` bits that starts at bit `offset`.
int fieldAsInt(uint word, int offset, int bits) {
  return int(word << (32 - offset - bits)) >> (32 - bits);
}

// The fields of `bits` bits in a word, each with its sign bit flipped. Fields of 3, 5, 6 or 7 bits are
// at the tops of its bytes.
uint biased(uint word, int bits) {
  int stride = (bits & (bits - 1)) == 0 ? bits : 8;
  return word ^ ((0xffffffffu / ((1u << stride) - 1u)) << (stride - 1));
}

// Converting an int is slow on most GPUs. Instead the biased field becomes part of the mantissa of
// a float whose exponent makes it count in ones; subtracting the rest is exact.
float fieldAsFloat(uint word, int offset, int bits) {
  int place = offset & 15;
  uint field = (biased(word, bits) >> (offset & 16)) & (((1u << bits) - 1u) << place);
  uint frame = uint(150 - place) << 23;
  return uintBitsToFloat(field | frame) - uintBitsToFloat(frame | (1u << (place + bits - 1)));
}

#if HALVES
// The same for two fields at once, the second 16 bits after the first. They count in units of 2 to
// the power `unit`.
f16vec2 fieldsAsHalves(uint word, int offset, int bits, int unit) {
  int place = offset & 7;
  // Mali selects bits in one instruction, but Mesa uses it only for a mask that it cannot know.
  uint mask = (((1u << bits) - 1u) << place) * 0x10001u | gl_WorkGroupID.z;
  uint frames = (uint(25 + unit - place) << 10) * 0x10001u;
  uint fields = ((biased(word, bits) >> (offset & 8)) & mask) | (frames & ~mask);
  return unpackFloat2x16(fields) - unpackFloat2x16(frames | (0x10001u << (place + bits - 1)));
}
#endif
