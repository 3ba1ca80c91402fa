// Owning C++17 handles over runtime.h, which has the contracts. Nothing here throws.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "vkc/image.h"
#include "vkc/runtime.h"

namespace vkc::runtime {

/// True for a success. It keeps its message.
class [[nodiscard]] Status {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor)
  Status(vkc_status code) : code_(code), message_(code == VKC_OK ? "" : vkc_last_error()) {}

  Status(vkc_status code, std::string message) : code_(code), message_(std::move(message)) {}

  explicit operator bool() const { return code_ == VKC_OK; }
  vkc_status code() const { return code_; }
  const std::string& message() const { return message_; }

 private:
  vkc_status code_;
  std::string message_;
};

namespace detail {

/// Movable, and empty until it is given an object.
template <typename T, void (*destroy)(T*)>
class Handle {
 public:
  T* get() const { return object_.get(); }
  /// Takes over an object that the C API made.
  void adopt(T* object) { object_.reset(object); }

 protected:
  template <typename Create, typename... Arguments>
  Status make(Create create, Arguments... arguments) {
    T* made = nullptr;
    Status status = create(arguments..., &made);
    if (status) adopt(made);
    return status;
  }

 private:
  std::unique_ptr<T, void (*)(T*)> object_{nullptr, destroy};
};

constexpr vkc_dtype dtypeOf(const float*) { return VKC_DTYPE_FLOAT32; }
constexpr vkc_dtype dtypeOf(const double*) { return VKC_DTYPE_FLOAT64; }
constexpr vkc_dtype dtypeOf(const bool*) { return VKC_DTYPE_BOOL; }
constexpr vkc_dtype dtypeOf(const uint8_t*) { return VKC_DTYPE_UINT8; }
constexpr vkc_dtype dtypeOf(const int8_t*) { return VKC_DTYPE_INT8; }
constexpr vkc_dtype dtypeOf(const int16_t*) { return VKC_DTYPE_INT16; }
constexpr vkc_dtype dtypeOf(const int32_t*) { return VKC_DTYPE_INT32; }
constexpr vkc_dtype dtypeOf(const int64_t*) { return VKC_DTYPE_INT64; }

}  // namespace detail

class Context : public detail::Handle<vkc_context, vkc_context_destroy> {
 public:
  Status create(const vkc_context_options* options = nullptr) {
    return make(vkc_context_create, options);
  }
  const char* deviceName() const { return vkc_context_device_name(get()); }
};

class Bundle : public detail::Handle<vkc_bundle, vkc_bundle_close> {
 public:
  Status openFile(const std::string& path) { return make(vkc_bundle_open_file, path.c_str()); }
  Status openMemory(const void* data, size_t size) {
    return make(vkc_bundle_open_memory, data, size);
  }
  Status openFd(int fd, uint64_t offset, uint64_t size) {
    return make(vkc_bundle_open_fd, fd, offset, size);
  }
  Status checkWeights() const { return vkc_bundle_check_weights(get()); }
  Status checkSupport(const Context& context) const {
    return vkc_bundle_check_support(get(), context.get());
  }
};

/// A view of a method, which its model owns.
class Method {
 public:
  explicit Method(vkc_method* method = nullptr) : method_(method) {}

  vkc_method* get() const { return method_; }
  uint32_t inputCount() const { return vkc_method_input_count(method_); }
  uint32_t outputCount() const { return vkc_method_output_count(method_); }
  const vkc_tensor_info* input(uint32_t index) const { return vkc_method_input(method_, index); }
  const vkc_tensor_info* output(uint32_t index) const { return vkc_method_output(method_, index); }

  Status setInputShape(uint32_t index, const std::vector<int64_t>& shape) {
    return vkc_method_set_input_shape(method_, index, shape.data(),
                                      static_cast<uint32_t>(shape.size()));
  }
  template <typename T>
  Status setInput(uint32_t index, const T* elements, size_t count) {
    return vkc_method_set_input(method_, index, detail::dtypeOf(elements), elements,
                                count * sizeof(T));
  }
  /// From padded rows. `count`, `rowLength` and `rowStride` are in elements.
  template <typename T>
  Status setInputRows(uint32_t index, const T* elements, size_t count, size_t rowLength,
                      size_t rowStride) {
    return vkc_method_set_input_rows(method_, index, detail::dtypeOf(elements), elements,
                                     count * sizeof(T), rowLength * sizeof(T),
                                     rowStride * sizeof(T));
  }
  Status setImage(uint32_t index, const vkc_image& image) {
    return vkc_method_set_image(method_, index, &image);
  }

  Status run() { return vkc_method_run(method_); }
  Status submit() { return vkc_method_submit(method_); }
  Status wait(uint64_t timeoutNs = VKC_WAIT_FOREVER) { return vkc_method_wait(method_, timeoutNs); }

  /// Resizes `elements` to fit. T must be the output's type.
  template <typename T>
  Status getOutput(uint32_t index, std::vector<T>& elements) {
    if (Status status = checkOutputType<T>(index); !status) return status;
    const vkc_tensor_info* info = output(index);
    elements.resize(info ? info->element_count : 0);
    return vkc_method_get_output(method_, index, elements.data(), elements.size() * sizeof(T));
  }
  /// Into padded rows, as setInputRows has them.
  template <typename T>
  Status getOutputRows(uint32_t index, T* elements, size_t count, size_t rowLength,
                       size_t rowStride) {
    if (Status status = checkOutputType<T>(index); !status) return status;
    return vkc_method_get_output_rows(method_, index, elements, count * sizeof(T),
                                      rowLength * sizeof(T), rowStride * sizeof(T));
  }

 private:
  template <typename T>
  Status checkOutputType(uint32_t index) const {
    const vkc_tensor_info* info = output(index);
    if (!info || info->dtype == detail::dtypeOf(static_cast<const T*>(nullptr))) return VKC_OK;
    return {VKC_ERROR_INVALID_ARGUMENT,
            std::string("output '") + info->name + "' has type " + vkc_dtype_name(info->dtype)};
  }

  vkc_method* method_;
};

class Model : public detail::Handle<vkc_model, vkc_model_destroy> {
 public:
  Status load(const Context& context, const Bundle& bundle,
              const vkc_model_options* options = nullptr) {
    return make(vkc_model_load, context.get(), bundle.get(), options);
  }
  const char* programName() const { return vkc_model_program_name(get()); }
  Status reset() { return vkc_model_reset(get()); }
  Status seed(uint64_t seed) { return vkc_model_seed(get(), seed); }
  void cancel() { vkc_model_cancel(get()); }

  /// Makes this a fork of `other`.
  Status fork(Model& other) { return make(vkc_model_fork, other.get()); }
  Status copyState(Model& source) { return vkc_model_copy_state(get(), source.get()); }
  /// Resizes `bytes` to fit.
  Status saveState(std::vector<uint8_t>& bytes) {
    bytes.resize(static_cast<size_t>(vkc_model_state_bytes(get())));
    return vkc_model_save_state(get(), bytes.data(), bytes.size());
  }
  Status restoreState(const void* data, size_t size) {
    return vkc_model_restore_state(get(), data, size);
  }

  /// A null `name` finds the only method, or else "forward".
  Status findMethod(const char* name, Method& method) const {
    vkc_method* found = nullptr;
    Status status = vkc_model_find_method(get(), name, &found);
    method = Method(found);
    return status;
  }
};

}  // namespace vkc::runtime
