// The operators of compiler/ir/core/scalar_ops.def, with PyTorch's meaning.
//
// GLSL leaves much undefined (pow of a negative base, % of a negative int, most things at NaN) and
// asks little accuracy of the rest, so only exp2, log2, sqrt and division are taken on trust.
// The minus infinity of a mask meets only selects, sums, products and comparisons.

//===--- Tests and conversions ---===//

// By the bits, since some drivers fold isnan(x) and x != x to false.
bool op_is_nan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }
bool isFinite(float x) { return (floatBitsToUint(x) & 0x7fffffffu) < 0x7f800000u; }
bool signBit(float x) { return floatBitsToInt(x) < 0; }
float withSignOf(float magnitude, float x) {
  return uintBitsToFloat((floatBitsToUint(magnitude) & 0x7fffffffu) |
                         (floatBitsToUint(x) & 0x80000000u));
}
float unlessNan(float x, float result) { return mix(result, x, op_is_nan(x)); }
bool ordered(float a, float b) { return !any(bvec2(op_is_nan(a), op_is_nan(b))); }

bool op_eq(bool a, bool b) { return a == b; }
bool op_eq(int a, int b) { return a == b; }
bool op_eq(float a, float b) { return all(bvec2(a == b, ordered(a, b))); }
bool op_ne(bool a, bool b) { return a != b; }
bool op_ne(int a, int b) { return a != b; }
bool op_ne(float a, float b) { return !op_eq(a, b); }
bool op_lt(int a, int b) { return a < b; }
bool op_lt(float a, float b) { return all(bvec2(a < b, ordered(a, b))); }
bool op_le(int a, int b) { return a <= b; }
bool op_le(float a, float b) { return all(bvec2(a <= b, ordered(a, b))); }

bool op_to_bool(int x) { return x != 0; }
bool op_to_bool(float x) { return (floatBitsToUint(x) & 0x7fffffffu) != 0u; }
int op_to_int(bool x) { return int(x); }
int clampedToInt(float x, float low, float high) {
  return mix(int(clamp(x, low, high)), 0, op_is_nan(x));
}
int op_to_int(float x) {
  int value = mix(int(clamp(x, -2147483648.0, 2147483520.0)), GREATEST_INT, x >= 2147483648.0);
  return mix(value, 0, op_is_nan(x));
}
float op_to_float(bool x) { return float(x); }
float op_to_float(int x) { return float(x); }
int op_float_to_bits(float x) { return floatBitsToInt(x); }
float op_bits_to_float(int x) { return intBitsToFloat(x); }

// Clears the low `dropped` bits, rounding to even. packHalf2x16 may truncate instead.
float roundMantissa(float x, int dropped) {
  uint bits = floatBitsToUint(x);
  bits += (1u << (dropped - 1)) - 1u + ((bits >> dropped) & 1u);
  return unlessNan(x, uintBitsToFloat((bits >> dropped) << dropped));
}
float op_round_to_bf16(float x) { return roundMantissa(x, 16); }
float op_round_to_f16(float x) {
  float subnormal = roundEven(x * 16777216.0) * 5.9604644775390625e-8;
  float rounded = mix(roundMantissa(x, 13), subnormal, abs(x) < 6.103515625e-5);
  return unlessNan(x, mix(rounded, withSignOf(INFINITY, x), abs(x) >= 65520.0));
}

//===--- Integers and bools ---===//

bool op_not(bool x) { return !x; }
int op_not(int x) { return ~x; }
int op_add(int a, int b) { return a + b; }
int op_mul(int a, int b) { return a * b; }
int op_mul_high(int a, int b) {
  uint high, low;
  umulExtended(uint(a), uint(b), high, low);
  return int(high);
}
int op_neg(int x) { return -x; }
int op_abs(int x) { return abs(x); }
// Every dispatch is one workgroup deep, but no compiler can know that this changes nothing.
int hidden(int x) { return FUSES_INTEGER_EXTREMES != 0 ? x ^ int(gl_WorkGroupID.z) : x; }
int op_min(int a, int b) { return min(hidden(a), hidden(b)); }
int op_max(int a, int b) { return max(hidden(a), hidden(b)); }
int op_shift_left(int a, int b) { return mix(a << (b & 31), 0, uint(b) > 31u); }
int op_shift_right(int a, int b) { return a >> min(uint(b), 31u); }

int op_div(int a, int b) {
  int quotient = int(uint(abs(a)) / max(uint(abs(b)), 1u));
  return mix(mix(quotient, -quotient, (a ^ b) < 0), 0, b == 0);
}
int op_fmod(int a, int b) { return mix(a - op_div(a, b) * b, 0, b == 0); }
bool roundsUp(int a, int b) { return all(bvec2(op_fmod(a, b) != 0, (a ^ b) < 0)); }
int op_floor_div(int a, int b) { return op_div(a, b) - int(roundsUp(a, b)); }
int op_remainder(int a, int b) { return op_fmod(a, b) + mix(0, b, roundsUp(a, b)); }

int op_pow(int base, int exponent) {
  if (exponent < 0) return abs(base) != 1 ? 0 : ((exponent & 1) != 0 ? base : 1);
  int result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) result *= mix(1, base, (exponent & 1) != 0);
  return result;
}

//===--- Floats ---===//

float op_add(float a, float b) { return a + b; }
float op_mul(float a, float b) { return a * b; }
float op_neg(float x) { return uintBitsToFloat(floatBitsToUint(x) ^ 0x80000000u); }
float op_abs(float x) { return abs(x); }
float op_floor(float x) { return floor(x); }
float op_ceil(float x) { return ceil(x); }
float op_trunc(float x) { return trunc(x); }
float op_round(float x) { return roundEven(x); }
// By comparison, since Vulkan never promises that the built-ins take infinities.
float op_min(float a, float b) { return unlessNan(a, unlessNan(b, mix(a, b, b < a))); }
float op_max(float a, float b) { return unlessNan(a, unlessNan(b, mix(a, b, b > a))); }

// The product of two such parts is exact.
float first12Bits(float x) { return uintBitsToFloat(floatBitsToUint(x) & 0xfffff000u); }

// A GPU divides to within 2.5 ulp, and an exact quotient must be exact to survive a floor or a
// comparison. So only the first 12 bits are trusted, and what they leave of `a` is divided again.
// The products in `rest` are exact, so fma need not be fused. Where a step overflows or underflows,
// the two quotients are far apart and the first stands.
float op_div(float a, float b) {
  // A product keeps the infinity of a mask, which a division need not.
  float reciprocal = 1.0 / b;
  bool hasReciprocal = (floatBitsToUint(b) & 0x7fffffffu) - 0x00800000u < 0x7e000000u;
  float quotient = mix(a / b, a * reciprocal, hasReciprocal);
  float head = first12Bits(quotient);
  float rest = fma(-head, b - first12Bits(b), fma(-head, first12Bits(b), a));
  float corrected = fma(rest, reciprocal, head);
  bool isNear = floatBitsToUint(corrected) - floatBitsToUint(quotient) + 16u <= 32u;
  // As integers, NVIDIA's NaN is next to -0.
  bool hasItsSign = (floatBitsToInt(corrected) ^ floatBitsToInt(quotient)) >= 0;
  return mix(quotient, corrected, all(bvec2(isNear, hasItsSign)));
}

// Exact, by long division of the mantissas.
float op_fmod(float a, float b) {
  if (!isFinite(a) || op_is_nan(b) || b == 0.0) return NOT_A_NUMBER;
  if (abs(a) < abs(b)) return a;
  int exponentA, exponentB;
  uint rest = uint(frexp(abs(a), exponentA) * 16777216.0);
  uint divisor = uint(frexp(abs(b), exponentB) * 16777216.0);
  rest %= divisor;
  for (int left = exponentA - exponentB; left > 0; left -= 8)
    rest = (rest << min(left, 8)) % divisor;
  return withSignOf(ldexp(float(rest) * 1.1920928955078125e-7, exponentB - 1), a);
}
bool signsDiffer(float rest, float b) { return all(bvec2(rest != 0.0, (b < 0.0) != (rest < 0.0))); }
float op_remainder(float a, float b) {
  float rest = op_fmod(a, b);
  return mix(rest, rest + b, signsDiffer(rest, b));
}
float op_floor_div(float a, float b) {
  float rest = op_fmod(a, b);
  float quotient = roundEven(op_div(a - rest, b)) - float(signsDiffer(rest, b));
  return mix(quotient, a / b, b == 0.0);
}

float op_sqrt(float x) { return mix(unlessNan(x, sqrt(x)), NOT_A_NUMBER, x < 0.0); }
float op_rsqrt(float x) {
  float value = mix(mix(inversesqrt(x), 0.0, x == INFINITY), withSignOf(INFINITY, x), x == 0.0);
  return mix(unlessNan(x, value), NOT_A_NUMBER, x < 0.0);
}

// Raises what is below a negative `least`, a negative NaN included, with no float arithmetic.
float atLeast(float x, float least) {
  return uintBitsToFloat(min(floatBitsToUint(x), floatBitsToUint(least)));
}
vec4 atLeast(vec4 x, float least) {
  return uintBitsToFloat(min(floatBitsToUint(x), floatBitsToUint(least)));
}

// The exponential of a score's distance below the greatest, however far that is.
float weightAt(float distance) {
  return unlessNan(distance, exp2(atLeast(distance, -128.0) * 1.44269504089));
}
vec4 weightAt(vec4 d) { return vec4(weightAt(d.x), weightAt(d.y), weightAt(d.z), weightAt(d.w)); }

float op_exp(float x) { return mix(weightAt(x), x, floatBitsToUint(x) == 0x7f800000u); }
float op_expm1(float x) {
  float series = 1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0)));
  series = x + x * x * (0.5 + x * (1.0 / 6.0 + x * series));
  return mix(op_exp(x) - 1.0, series, abs(x) < 0.35);
}

// log(1 + x) for |x| < 0.3, where the built-in has only an absolute error bound.
float logNearOne(float x) {
  float s = x / (2.0 + x);
  float z = s * s;
  return 2.0 * s * (1.0 + z * (1.0 / 3.0 + z * (0.2 + z * (1.0 / 7.0 + z * (1.0 / 9.0)))));
}
float op_log(float x) {
  float value = mix(log2(x) * 0.69314718056, logNearOne(x - 1.0), abs(x - 1.0) < 0.3);
  value = mix(mix(value, -INFINITY, x == 0.0), x, !isFinite(x));
  return mix(value, NOT_A_NUMBER, x < 0.0);
}
float op_log1p(float x) { return mix(op_log(1.0 + x), logNearOne(x), abs(x) < 0.3); }

float op_pow(float base, float exponent) {
  if (op_eq(exponent, 0.0) || op_eq(base, 1.0)) return 1.0;
  if (!ordered(base, exponent)) return NOT_A_NUMBER;
  bool whole = exponent == floor(exponent);
  if (!whole && base < 0.0 && isFinite(base)) return NOT_A_NUMBER;
  float factor = abs(base);
  float magnitude = 1.0;
  if (whole && abs(exponent) < 64.0) {
    for (int left = int(abs(exponent)); left != 0; left >>= 1, factor *= factor) {
      magnitude *= mix(1.0, factor, (left & 1) != 0);
    }
    magnitude = mix(magnitude, op_div(1.0, magnitude), exponent < 0.0);
  } else if (factor != 1.0) {
    magnitude = op_exp(exponent * op_log(factor));
  }
  bool odd = whole && exponent * 0.5 != floor(exponent * 0.5);
  return odd ? withSignOf(magnitude, base) : magnitude;
}

float op_sigmoid(float x) {
  float e = weightAt(-abs(x));
  return mix(1.0, e, x < 0.0) / (1.0 + e);
}

// Drivers build tanh from an exp that overflows; beyond 10 the result is 1 anyway.
float op_tanh(float x) {
  float e = op_expm1(2.0 * min(abs(x), 10.0));
  return unlessNan(x, withSignOf(mix(e / (e + 2.0), 1.0, abs(x) >= 10.0), x));
}

// 1 - erf(|x|), by formula 7.1.26 of Abramowitz and Stegun.
float erfTail(float x) {
  float t = 1.0 / fma(0.3275911, abs(x), 1.0);
  float tail = 1.421413741 + t * fma(t, 1.061405429, -1.453152027);
  return t * (0.254829592 + t * (-0.284496736 + t * tail)) * exp2(atLeast(x * x * -1.44269504089, -128.0));
}
// Near 0 the tail has too few digits, and the Taylor series takes its place.
float op_erf(float x) {
  float z = x * x;
  float series =
      -1.0 / 3.0 + z * (0.1 + z * (-1.0 / 42.0 + z * (1.0 / 216.0 - z * (1.0 / 1320.0))));
  return unlessNan(x, mix(withSignOf(1.0 - erfTail(x), x), 1.1283791671 * x * (1.0 + z * series), z < 0.25));
}
// As in a GELU. Adding 1 would lose those digits anyway.
float onePlusErf(float x) {
  float tail = erfTail(x);
  return unlessNan(x, mix(2.0 - tail, tail, x < 0.0));
}

//===--- Trigonometry ---===//

// Word `i` of the binary expansion of 1 / (2 pi), of which word 0 is the whole part.
uint inverseTurnWord(int i) {
  uint early = safe_idx(uvec4(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u), i);
  return mix(early, safe_idx(uvec4(0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0u), i - 4), i >= 4);
}
uint inverseTurnBits(int first) {
  int shift = first & 31;
  return (inverseTurnWord(first >> 5) << shift) |
         ((inverseTurnWord((first >> 5) + 1) >> 1) >> (31 - shift));
}

// The sine and cosine. The fraction of a turn is found in 64-bit fixed point, from just those bits
// of 1 / (2 pi) that matter at this exponent, so it is as accurate at 1e30 as at 1.
vec2 sineAndCosine(float x) {
  float angle = abs(x);
  uint quadrant = 0u;
  if (angle > 0.785) {
    uint mantissa = (floatBitsToUint(angle) & 0x7fffffu) | 0x800000u;
    int first = int(floatBitsToUint(angle) >> 23) - 118;
    uint high, low;
    umulExtended(mantissa, inverseTurnBits(first + 32), high, low);
    high += mantissa * inverseTurnBits(first);
    quadrant = (high + 0x20000000u) >> 30;
    float rest = float(int(high - (quadrant << 30))) + float(low) * 2.3283064365e-10;
    angle = rest * 1.4629180793e-9;
  }
  float z = angle * angle;
  float s = -1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z * (1.0 / 362880.0)));
  float c = -0.5 + z * (1.0 / 24.0 + z * (-1.0 / 720.0 + z * (1.0 / 40320.0)));
  vec2 pair = vec2(angle + angle * z * s, 1.0 + z * c);
  pair = mix(pair, vec2(pair.y, -pair.x), bvec2((quadrant & 1u) != 0u));
  pair = mix(pair, -pair, notEqual(bvec2((quadrant & 2u) != 0u), bvec2(signBit(x), false)));
  return mix(vec2(NOT_A_NUMBER), pair, bvec2(isFinite(x)));
}
float op_sin(float x) { return sineAndCosine(x).x; }
float op_cos(float x) { return sineAndCosine(x).y; }
float op_tan(float x) {
  vec2 pair = sineAndCosine(x);
  return pair.x / pair.y;
}

float op_atan2(float y, float x) {
  float small = min(abs(x), abs(y));
  float large = max(abs(x), abs(y));
  float ratio = mix(mix(small / large, 1.0, small == large), 0.0, small == 0.0);
  // Past tan(pi / 8), measure from the diagonal instead, so that the series converges quickly.
  bool diagonal = ratio > 0.41421356;
  float t = mix(ratio, (ratio - 1.0) / (ratio + 1.0), diagonal);
  float z = t * t;
  float series = 1.0 / 9.0 + z * (-1.0 / 11.0 + z * (1.0 / 13.0 - z * (1.0 / 15.0)));
  series = 1.0 + z * (-1.0 / 3.0 + z * (0.2 + z * (-1.0 / 7.0 + z * series)));
  float angle = t * series + mix(0.0, 0.78539816340, diagonal);
  angle = mix(angle, 1.57079632679 - angle, abs(y) > abs(x));
  angle = mix(angle, 3.14159265359 - angle, signBit(x));
  return mix(NOT_A_NUMBER, withSignOf(angle, y), ordered(x, y));
}
