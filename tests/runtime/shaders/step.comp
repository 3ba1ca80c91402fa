// Adds a symbol to the state, and gives the new state.
#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer State { int state[]; };
layout(binding = 1) writeonly buffer Total { int total[]; };
layout(binding = 2) uniform Symbols { int amount; };

void main() {
  uint i = gl_LocalInvocationID.x;
  total[i] = state[i] += amount;
}
