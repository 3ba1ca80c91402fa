// Opens a bundle, and then does all that a load and a run do with it short of calling a driver.
#include <cstring>
#include <vector>

#include "runtime-lite/src/crc32.h"
#include "runtime-lite/src/program_choice.h"
#include "runtime-lite/src/shapes.h"
#include "tests/fuzz/checksum.h"

using namespace vkc;
using namespace vkc::lite;

namespace {

void resolveShapes(const vkb::Method& method) {
  constexpr size_t kElements = 1 << 12;
  static std::vector<int32_t> ones(kElements, 1);
  for (const vkb::Symbol* symbol : *method.symbols()) {
    if (symbol->from_data() && symbol->position() >= kElements) return;
  }
  Shapes shapes(method);
  Array<uint8_t*> inputs;
  if (shapes.create() != VKC_OK || inputs.allocate(shapes.inputs().size()) != VKC_OK) return;
  for (uint8_t*& data : inputs) data = reinterpret_cast<uint8_t*>(ones.data());
  static_cast<void>(shapes.start(inputs));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::vector<uint8_t> file = withRepairedChecksum<vkb::Footer>(
      data, size, [](const uint8_t* bytes, size_t count) { return crc32(bytes, count); });
  Bundle bundle;
  if (bundle.openMemory(file.data(), file.size()) != VKC_OK) return 0;
  static_cast<void>(bundle.checkWeights());

  Capabilities generous;
  generous.apiVersion = VK_API_VERSION_1_3;
  generous.features = generous.subgroups.supportedStages = UINT32_MAX;
  generous.subgroups.supportedOperations = UINT32_MAX;
  generous.sizeControl = {{}, nullptr, 4, 32, 16, VK_SHADER_STAGE_COMPUTE_BIT};
  std::memset(&generous.properties.limits, 0x7f, sizeof generous.properties.limits);
  for (ProgramChoice choice(bundle, generous); choice.next();) {
  }
  for (const vkb::Method* method : *bundle.root().methods()) resolveShapes(*method);
  return 0;
}
