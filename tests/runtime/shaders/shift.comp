// y[row] = scaled[row] + bias, where bias is an image's last texel. A negative x[0] is a fault.
#version 450
layout(local_size_x = 8) in;
layout(binding = 0) uniform sampler2D scaled;
layout(binding = 1) uniform sampler2D bias;
layout(binding = 2) writeonly buffer Y { vec4 y[]; };
layout(binding = 3) writeonly buffer Check { int fault; };
layout(binding = 4) uniform Symbols { int rows; };

void main() {
  int row = int(gl_LocalInvocationID.x);
  if (row >= rows) return;
  vec4 value = texelFetch(scaled, ivec2(row, 0), 0);
  y[row] = value + texelFetch(bias, textureSize(bias, 0) - 1, 0);
  if (row == 0 && value.x < 0.0) fault = 1;
}
