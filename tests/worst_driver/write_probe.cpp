// Prints the sample bundle, with probe.comp in place of the shader of its method "width".
#include <iostream>

#include "tests/runtime/sample_bundle.h"

namespace {
#include "probe.inc"
}

int main() {
  namespace vkb = vkc::vkb;
  vkc::test::SampleBundle bundle({0});
  vkb::ProgramT& program = bundle.program();
  vkb::DispatchT& dispatch = *program.schedules.back()->dispatches[0];
  vkb::ShaderT& shader = *bundle.root.shaders[program.pipelines[dispatch.pipeline]->shader];
  *shader.spirv = bundle.add(std::vector<uint32_t>(std::begin(probe), std::end(probe)));
  shader.descriptors.emplace_back(vkb::DescriptorType::StorageImage, true);
  dispatch.bindings.emplace_back(vkb::Space::Image, program.images.size() - 1, 0, 0);
  dispatch.groups[0] = bundle.root.methods.back()->sizes.size();
  bundle.root.methods.back()->sizes.emplace_back(vkb::SizeOpcode::Constant, 2, 0);
  program.images.back()->format = vkb::ImageFormat::Rgba16Float;
  program.images.back()->width = 128;
  program.requirements->features = vkb::Feature::Float16;
  std::cout << bundle.serialize();
}
