// Fills the output with the subgroup's width as counted, or with 1 if it uses no subgroups.
#version 450
#ifdef SUBGROUPS
#extension GL_KHR_shader_subgroup_arithmetic : require
#endif
layout(local_size_x = 64) in;
layout(binding = 0) writeonly buffer Width { float width[]; };

void main() {
#ifdef SUBGROUPS
  width[gl_GlobalInvocationID.x] = subgroupAdd(1.0);
#else
  width[gl_GlobalInvocationID.x] = 1.0;
#endif
}
