#include "tests/runtime/hooks/hooks.h"

#include <cstring>

#include "runtime-lite/src/model.h"

using namespace vkc;
using namespace vkc::lite;

namespace {

/// NaN as a float and as either half.
constexpr uint32_t kPoison = 0xffffffff;

template <typename Record>
vkc_status execute(Context& context, const Record& record) {
  Commands commands(context);
  VKC_TRY(commands.create(1));
  VKC_TRY(commands.begin());
  commands.barrier(kShaders | kTransfers, kTransfers);
  record(commands);
  commands.barrier(kTransfers, kHost);
  VKC_TRY(commands.end());
  VKC_TRY(commands.submit());
  return commands.wait();
}

void poisonScratch(Model& model, const Commands& commands) {
  const DeviceFunctions& vk = model.context().vk;
  const vkb::Program& program = model.program();
  for (uint32_t i = 0; i < program.buffers()->size(); ++i) {
    if (program.buffers()->Get(i)->lifetime() != vkb::Lifetime::Scratch) continue;
    vk.vkCmdFillBuffer(commands.current(), model.storage().buffer(i), 0, VK_WHOLE_SIZE, kPoison);
  }
  VkClearColorValue colour;
  std::memset(&colour, 0xff, sizeof colour);
  for (uint32_t i = 0; i < program.images()->size(); ++i) {
    if (program.images()->Get(i)->lifetime() != vkb::Lifetime::Scratch) continue;
    const VkImage image = model.storage().image(i).image;
    commands.barrier(kTransfers, kTransfers);
    commands.discard(image, kTransfers);
    vk.vkCmdClearColorImage(commands.current(), image, VK_IMAGE_LAYOUT_GENERAL, &colour, 1,
                            &kWholeImage);
  }
}

void poisonInterface(const Method& method, VkCommandBuffer commands) {
  const auto fill = [&](vkb::Space space, size_t count) {
    for (uint32_t i = 0; i < count; ++i) {
      const VkDescriptorBufferInfo range = method.rangeOf({space, i, 0, 0});
      method.model().context().vk.vkCmdFillBuffer(commands, range.buffer, range.offset, range.range,
                                                  kPoison);
    }
  };
  fill(vkb::Space::Input, method.shapes().inputs().size());
  fill(vkb::Space::Output, method.shapes().outputs().size());
}

}  // namespace

vkc_status vkc_test_poison(vkc_model* handle) {
  auto& model = *static_cast<Model*>(handle);
  return execute(model.context(), [&](const Commands& commands) {
    poisonScratch(model, commands);
    for (const auto& method : model.methods()) poisonInterface(*method, commands.current());
  });
}

vkc_status vkc_test_read(vkc_model* handle, bool image, uint32_t index, void* data, size_t* size) {
  auto& model = *static_cast<Model*>(handle);
  const vkb::Program& program = model.program();
  if (index >= (image ? program.images()->size() : program.buffers()->size())) {
    return VKC_ERROR_INVALID_ARGUMENT;
  }
  const vkb::Image* source = image ? program.images()->Get(index) : nullptr;
  *size = source ? imageBytes(*source) : program.buffers()->Get(index)->size();
  if (!data || *size == 0) return VKC_OK;

  Context& context = model.context();
  Resources host(context, Access::HostReads);
  VKC_TRY(host.reserve(1));
  VKC_TRY(host.addBuffer(*size, 0));
  VKC_TRY(host.commit());
  VKC_TRY(execute(context, [&](const Commands& commands) {
    if (source) {
      const VkBufferImageCopy region = {0,  0,
                                        0,  {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
                                        {}, {source->width(), source->height(), 1}};
      context.vk.vkCmdCopyImageToBuffer(commands.current(), model.storage().image(index).image,
                                        VK_IMAGE_LAYOUT_GENERAL, host[0].buffer, 1, &region);
    } else {
      const VkBufferCopy region = {0, 0, *size};
      context.vk.vkCmdCopyBuffer(commands.current(), model.storage().buffer(index), host[0].buffer,
                                 1, &region);
    }
  }));
  VKC_TRY(host.invalidate());
  std::memcpy(data, host[0].mapped, *size);
  return VKC_OK;
}
