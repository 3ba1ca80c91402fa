// Writes a record of 16 floats for each invocation, which test_worst_driver.py reads.
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
layout(local_size_x = 64) in;
layout(binding = 0) writeonly buffer Records { vec4 records[][4]; };
layout(binding = 1, rgba16f) coherent uniform image2D halves;

void main() {
  uint i = gl_GlobalInvocationID.x;
  // A zero that no compiler can fold.
  uint zero = gl_WorkGroupID.z;
  // Either sign, from below the least half to above the greatest.
  float x = uintBitsToFloat(i << 31 | (0x32000000u + i * 3100019u));
  float y = float(i + 3u);
  float tiny = uintBitsToFloat(0x00400000u + zero);
  float lowest = uintBitsToFloat(0xff800000u + zero);
  float nearOne = uintBitsToFloat(0x3f800001u + zero);

  imageStore(halves, ivec2(i, 0), vec4(x));
  records[i][0] = vec4(x, unpackHalf2x16(packHalf2x16(vec2(x))).x, float(float16_t(x)),
                       imageLoad(halves, ivec2(i, 0)).x);
  records[i][1] = vec4(y, 1169.0 / y, sqrt(y), inversesqrt(y));
  records[i][2] = vec4(fma(nearOne, nearOne, -uintBitsToFloat(0x3f800002u + zero)), tiny * 1e30,
                       unpackHalf2x16(0x0200u + zero).x, float(float16_t(y) * float16_t(1e-7)));
  records[i][3] = vec4(max(lowest, y), exp2(lowest), exp2(y + 200.0), lowest + y);
}
