// Tells the host whether the state is still below 10.
#version 450
layout(local_size_x = 1) in;
layout(binding = 0) readonly buffer State { int state[]; };
layout(binding = 1) writeonly buffer Again { int again; };

void main() { again = int(state[1] < 10); }
