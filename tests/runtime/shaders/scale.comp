// scaled[row] = x[row] * weights, with a workgroup for each row.
#version 450
layout(local_size_x = 1) in;
layout(binding = 0) readonly buffer X { vec4 x[]; };
layout(binding = 1) readonly buffer Weights { vec4 weights; };
layout(binding = 2, rgba32f) writeonly uniform image2D scaled;

void main() { imageStore(scaled, ivec2(gl_WorkGroupID.x, 0), x[gl_WorkGroupID.x] * weights); }
