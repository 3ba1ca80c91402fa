// The C API. It checks the arguments that the classes behind it take on trust.
#include "runtime-lite/src/arguments.h"
#include "runtime-lite/src/convert.h"
#include "runtime-lite/src/image.h"
#include "runtime-lite/src/model.h"
#include "runtime-lite/src/profile.h"
#include "runtime-lite/src/program_choice.h"
#include "runtime-lite/src/saved_state.h"

using namespace vkc::lite;

namespace {

template <typename Open>
vkc_status openBundle(vkc_bundle** result, const Open& open) {
  *result = nullptr;
  std::unique_ptr<Bundle> bundle;
  VKC_TRY(make(bundle));
  VKC_TRY(open(*bundle));
  *result = bundle.release();
  return VKC_OK;
}

const Context& from(const vkc_context* handle) { return *static_cast<const Context*>(handle); }
const Bundle& from(const vkc_bundle* handle) { return *static_cast<const Bundle*>(handle); }
const Model& from(const vkc_model* handle) { return *static_cast<const Model*>(handle); }
const Method& from(const vkc_method* handle) { return *static_cast<const Method*>(handle); }
Context& from(vkc_context* handle) { return *static_cast<Context*>(handle); }
Bundle& from(vkc_bundle* handle) { return *static_cast<Bundle*>(handle); }
Model& from(vkc_model* handle) { return *static_cast<Model*>(handle); }
Method& from(vkc_method* handle) { return *static_cast<Method*>(handle); }

}  // namespace

const char* vkc_last_error() { return lastError(); }

const char* vkc_version() { return VKC_VERSION; }

const char* vkc_dtype_name(vkc_dtype dtype) { return nameOf(dtype); }

vkc_status vkc_context_create(const vkc_context_options* options, vkc_context** out_context) {
  const vkc_vulkan_device none = {sizeof none};
  return vkc_context_create_vulkan(&none, options, out_context);
}

vkc_status vkc_context_create_vulkan(const vkc_vulkan_device* device,
                                     const vkc_context_options* options,
                                     vkc_context** out_context) {
  VKC_NEED(device && out_context);
  *out_context = nullptr;
  vkc_vulkan_device app = {};
  vkc_context_options chosen = vkc_context_options_default();
  VKC_TRY(readOptions(device, app));
  VKC_TRY(readOptions(options, chosen));
  std::unique_ptr<Context> context;
  VKC_TRY(make(context));
  VKC_TRY(context->create(app, chosen));
  *out_context = context.release();
  return VKC_OK;
}

void vkc_context_destroy(vkc_context* context) {
  if (context) from(context).release();
}

const char* vkc_context_device_name(const vkc_context* context) {
  return context ? from(context).capabilities.properties.deviceName : nullptr;
}

const vkc_vulkan_gpu* vkc_context_vulkan_gpu(const vkc_context* context) {
  return context ? &from(context).gpu() : nullptr;
}

vkc_status vkc_bundle_open_file(const char* path, vkc_bundle** out_bundle) {
  VKC_NEED(path && out_bundle);
  return openBundle(out_bundle, [&](Bundle& bundle) { return bundle.openFile(path); });
}

vkc_status vkc_bundle_open_memory(const void* data, size_t size, vkc_bundle** out_bundle) {
  VKC_NEED((data || size == 0) && out_bundle);
  return openBundle(out_bundle, [&](Bundle& bundle) { return bundle.openMemory(data, size); });
}

vkc_status vkc_bundle_open_fd(int fd, uint64_t offset, uint64_t size, vkc_bundle** out_bundle) {
  VKC_NEED(out_bundle);
  return openBundle(out_bundle,
                    [&](Bundle& bundle) { return bundle.openDescriptor(fd, offset, size); });
}

void vkc_bundle_close(vkc_bundle* bundle) {
  if (bundle) from(bundle).release();
}

vkc_status vkc_bundle_check_weights(const vkc_bundle* bundle) {
  VKC_NEED(bundle);
  return from(bundle).blame(from(bundle).checkWeights());
}

vkc_status vkc_bundle_check_support(const vkc_bundle* bundle, const vkc_context* context) {
  VKC_NEED(bundle && context);
  ProgramChoice choice(from(bundle), from(context).capabilities);
  return choice.next() ? VKC_OK : from(bundle).blame(choice.refuse());
}

const void* vkc_bundle_metadata(const vkc_bundle* bundle, size_t* out_size) {
  if (out_size) *out_size = bundle ? from(bundle).metadataBytes() : 0;
  return bundle ? from(bundle).metadata() : nullptr;
}

const char* vkc_bundle_metadata_key(const vkc_bundle* bundle, uint32_t index) {
  const auto* entries = bundle ? from(bundle).root().entries() : nullptr;
  return index < sizeOf(entries) ? entries->Get(index)->key()->c_str() : nullptr;
}

vkc_status vkc_bundle_read_metadata(const vkc_bundle* bundle, const char* key, void* data,
                                    size_t capacity, size_t* out_size) {
  VKC_NEED(bundle && key);
  size_t size = 0;
  return from(bundle).blame(
      from(bundle).readEntry(key, data, capacity, out_size ? *out_size : size));
}

vkc_status vkc_bundle_vulkan_needs(const vkc_bundle* bundle, const vkc_vulkan_device* device,
                                   vkc_vulkan_needs* out_needs) {
  VKC_NEED(bundle && device && out_needs);
  vkc_vulkan_device app = {};
  VKC_TRY(readOptions(device, app));
  VKC_NEED(app.instance && app.physical_device);
  Instance instance;
  Capabilities capabilities;
  VKC_TRY(instance.borrow(app.get_instance_proc_addr, app.instance, app.api_version));
  VKC_TRY(capabilities.query(instance, app.physical_device));

  ProgramChoice choice(from(bundle), capabilities);
  if (!choice.next()) return from(bundle).blame(choice.refuse());
  uint32_t features = 0;
  do {
    const vkc::vkb::Requirements& needs = *choice.program().requirements();
    features |= static_cast<uint32_t>(needs.features());
    if (needs.subgroup_size() != 0) features |= VKC_FEATURE_SUBGROUP_SIZE_CONTROL;
  } while (choice.next());
  for (const vkc::vkb::Method* method : *from(bundle).root().methods()) {
    for (const vkc::vkb::Tensor* input : *method->inputs()) {
      if (input->is_image()) features |= VKC_FEATURE_YCBCR | VKC_FEATURE_HARDWARE_BUFFER;
    }
  }
  *out_needs = capabilities.needsOf(features & capabilities.features);
  return VKC_OK;
}

vkc_status vkc_model_load(vkc_context* context, vkc_bundle* bundle,
                          const vkc_model_options* options, vkc_model** out_model) {
  VKC_NEED(context && bundle && out_model);
  *out_model = nullptr;
  vkc_model_options chosen = vkc_model_options_default();
  VKC_TRY(readOptions(options, chosen));
  std::unique_ptr<Model> model;
  VKC_TRY(from(bundle).blame(Model::load(from(context), from(bundle), chosen, model)));
  *out_model = model.release();
  return VKC_OK;
}

void vkc_model_destroy(vkc_model* model) { delete static_cast<Model*>(model); }

const char* vkc_model_program_name(const vkc_model* model) {
  return model ? from(model).program().name()->c_str() : nullptr;
}

uint64_t vkc_model_memory_bytes(const vkc_model* model) {
  return model ? from(model).allocatedBytes() : 0;
}

vkc_status vkc_model_reset(vkc_model* model) {
  VKC_NEED(model);
  return from(model).reset();
}

vkc_status vkc_model_seed(vkc_model* model, uint64_t seed) {
  VKC_NEED(model);
  VKC_TRY(from(model).checkNoPacedRun());
  return from(model).storage().seed(seed);
}

void vkc_model_cancel(vkc_model* model) {
  if (model) from(model).cancel();
}

vkc_status vkc_model_fork(vkc_model* model, vkc_model** out_model) {
  VKC_NEED(model && out_model);
  std::unique_ptr<Model> fork;
  const vkc_status status = from(model).fork(fork);
  *out_model = status == VKC_OK ? fork.release() : nullptr;
  return status;
}

vkc_status vkc_model_copy_state(vkc_model* model, vkc_model* source) {
  VKC_NEED(model && source);
  return copyState(from(model), from(source));
}

uint64_t vkc_model_state_bytes(const vkc_model* model) {
  return model ? savedStateBytes(from(model)) : 0;
}

vkc_status vkc_model_save_state(vkc_model* model, void* data, size_t size) {
  VKC_NEED(model && data);
  return saveState(from(model), data, size);
}

vkc_status vkc_model_restore_state(vkc_model* model, const void* data, size_t size) {
  VKC_NEED(model && (data || size == 0));
  return restoreState(from(model), data, size);
}

uint32_t vkc_model_method_count(const vkc_model* model) {
  return model ? from(model).methods().size() : 0;
}

vkc_method* vkc_model_method(vkc_model* model, uint32_t index) {
  return index < vkc_model_method_count(model) ? from(model).methods()[index].get() : nullptr;
}

vkc_status vkc_model_find_method(vkc_model* model, const char* name, vkc_method** out_method) {
  VKC_NEED(model && out_method);
  Method* method = nullptr;
  const vkc_status status = from(model).findMethod(name, method);
  *out_method = method;
  return status;
}

const char* vkc_method_name(const vkc_method* method) {
  return method ? from(method).signature().name()->c_str() : nullptr;
}

uint32_t vkc_method_input_count(const vkc_method* method) {
  return method ? from(method).shapes().inputs().size() : 0;
}

uint32_t vkc_method_output_count(const vkc_method* method) {
  return method ? from(method).shapes().outputs().size() : 0;
}

const vkc_tensor_info* vkc_method_input(const vkc_method* method, uint32_t index) {
  return index < vkc_method_input_count(method) ? &from(method).shapes().inputs()[index] : nullptr;
}

const vkc_tensor_info* vkc_method_output(const vkc_method* method, uint32_t index) {
  return index < vkc_method_output_count(method) ? &from(method).shapes().outputs()[index]
                                                 : nullptr;
}

vkc_status vkc_method_set_input_shape(vkc_method* method, uint32_t index, const int64_t* shape,
                                      uint32_t rank) {
  VKC_NEED(method && (shape || rank == 0));
  return from(method).setInputShape(index, shape, rank);
}

vkc_status vkc_method_set_input(vkc_method* method, uint32_t index, vkc_dtype dtype,
                                const void* data, size_t size) {
  VKC_NEED(method && (data || size == 0));
  return from(method).setInput(index, dtype, data, size);
}

vkc_status vkc_method_set_input_rows(vkc_method* method, uint32_t index, vkc_dtype dtype,
                                     const void* data, size_t size, size_t row_bytes,
                                     size_t row_stride) {
  VKC_NEED(method && (data || size == 0));
  const Rows rows = {row_bytes, row_stride};
  return from(method).setInput(index, dtype, data, size, &rows);
}

vkc_status vkc_method_set_image(vkc_method* method, uint32_t index, const vkc_image* image) {
  VKC_NEED(method && image);
  vkc_image given = {};
  VKC_TRY(readOptions(image, given));
  return setImage(from(method), index, given);
}

vkc_status vkc_method_map_image(vkc_method* method, uint32_t index, const vkc_image* image,
                                void** out_data, size_t* out_size) {
  VKC_NEED(method && image && out_data);
  vkc_image given = {};
  VKC_TRY(readOptions(image, given));
  size_t size = 0;
  return mapImage(from(method), index, given, *out_data, out_size ? *out_size : size);
}

vkc_status vkc_image_pack(const vkc_image* image, void* data, size_t size) {
  VKC_NEED(image && data);
  vkc_image given = {};
  VKC_TRY(readOptions(image, given));
  return packImage(given, static_cast<uint8_t*>(data), size);
}

vkc_status vkc_method_run(vkc_method* method) {
  VKC_NEED(method);
  return from(method).run();
}

vkc_status vkc_method_submit(vkc_method* method) {
  VKC_NEED(method);
  return from(method).submit();
}

vkc_status vkc_method_submit_vulkan(vkc_method* method, const vkc_vulkan_semaphores* wait,
                                    const vkc_vulkan_semaphores* signal) {
  VKC_NEED(method);
  const vkc_vulkan_semaphores none = {};
  return from(method).submit(wait ? *wait : none, signal ? *signal : none);
}

vkc_status vkc_method_wait(vkc_method* method, uint64_t timeout_ns) {
  VKC_NEED(method);
  return from(method).wait(timeout_ns);
}

vkc_status vkc_method_get_output(vkc_method* method, uint32_t index, void* data, size_t size) {
  VKC_NEED(method && (data || size == 0));
  return from(method).getOutput(index, data, size);
}

vkc_status vkc_method_get_output_rows(vkc_method* method, uint32_t index, void* data, size_t size,
                                      size_t row_bytes, size_t row_stride) {
  VKC_NEED(method && (data || size == 0));
  const Rows rows = {row_bytes, row_stride};
  return from(method).getOutput(index, data, size, &rows);
}

vkc_status vkc_method_map_input(vkc_method* method, uint32_t index, void** out_data) {
  VKC_NEED(method && out_data);
  return from(method).mapInput(index, out_data);
}

vkc_status vkc_method_map_output(vkc_method* method, uint32_t index, const void** out_data) {
  VKC_NEED(method && out_data);
  return from(method).mapOutput(index, out_data);
}

vkc_status vkc_method_profile(vkc_method* method, uint32_t runs, ProfileReport report,
                              void* user_data) {
  VKC_NEED(method && report);
  return reportProfile(from(method), runs, report, user_data);
}

vkc_status vkc_method_bind_buffers(vkc_method* method, const VkDescriptorBufferInfo* inputs,
                                   const VkDescriptorBufferInfo* outputs, vkc_method** out_method) {
  VKC_NEED(method && out_method);
  Method* bound = nullptr;
  const vkc_status status = from(method).model().bind(from(method).index(), inputs, outputs, bound);
  *out_method = bound;
  return status;
}

void vkc_method_unbind_buffers(vkc_method* method) {
  if (method) from(method).model().unbind(from(method));
}
