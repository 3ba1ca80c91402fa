#version 450
// Copies an image into an image input, a word a pixel. Each invocation does one pixel of one row.
// It samples, since an image with a YCbCr conversion cannot be fetched from.

layout(local_size_x = 64) in;

layout(binding = 0) uniform sampler2D source;
layout(binding = 1) writeonly buffer Target { uint words[]; };
layout(push_constant) uniform Extent {
  uint width;
  uint height;
  uint firstWord;
};

void main() {
  uvec2 pixel = gl_GlobalInvocationID.xy;
  if (pixel.x >= width) return;
  // Where chroma is cosited, the centre of an odd pixel lies between two of its samples. A quarter
  // of the way in, the nearest is that of the pixel's own block of 2x2, wherever chroma is sited.
  vec4 color = textureLod(source, (vec2(pixel) + 0.25) / vec2(width, height), 0.0);
  words[firstWord + pixel.y * width + pixel.x] = packUnorm4x8(color);
}
