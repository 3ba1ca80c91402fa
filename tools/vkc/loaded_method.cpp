#include "tools/vkc/loaded_method.h"

#include <array>

#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// In the order of vkc_dtype.
constexpr std::array kBoundaryTypes = {DType::F32, DType::F16, DType::F64, DType::Bool, DType::U8,
                                       DType::I8,  DType::I16, DType::I32, DType::I64};

}  // namespace

vkc_dtype boundaryType(DType dtype) {
  if (dtype == DType::BF16) return VKC_DTYPE_FLOAT32;
  return static_cast<vkc_dtype>(llvm::find(kBoundaryTypes, dtype) - kBoundaryTypes.begin());
}

DType dtypeOf(vkc_dtype dtype) { return kBoundaryTypes[dtype]; }

Expected<LoadedMethod> LoadedMethod::load(vkc_context* context, std::string bundle,
                                          const std::string& name) {
  LoadedMethod loaded;
  loaded.bundle_ = std::make_unique<std::string>(std::move(bundle));
  vkc_bundle* opened = nullptr;
  if (vkc_bundle_open_memory(loaded.bundle_->data(), loaded.bundle_->size(), &opened) != VKC_OK) {
    return fail(vkc_last_error());
  }
  const std::unique_ptr<vkc_bundle, void (*)(vkc_bundle*)> closer(opened, vkc_bundle_close);
  vkc_model* model = nullptr;
  if (vkc_model_load(context, opened, nullptr, &model) != VKC_OK) return fail(vkc_last_error());
  loaded.model_.reset(model);
  if (vkc_model_find_method(model, name.c_str(), &loaded.method_) != VKC_OK) {
    return fail(vkc_last_error());
  }
  return loaded;
}

Expected<std::vector<Tensor>> LoadedMethod::run(llvm::ArrayRef<Tensor> inputs) {
  for (uint32_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    if (vkc_method_set_input_shape(method_, i, input.shape().data(), input.shape().size()) !=
            VKC_OK ||
        vkc_method_set_input(method_, i, boundaryType(input.dtype()), input.bytes().data(),
                             input.bytes().size()) != VKC_OK) {
      return fail(vkc_last_error());
    }
  }
  if (vkc_method_run(method_) != VKC_OK) return fail(vkc_last_error());
  std::vector<Tensor> outputs;
  for (uint32_t i = 0; i < vkc_method_output_count(method_); ++i) {
    const vkc_tensor_info& info = *vkc_method_output(method_, i);
    Tensor output(dtypeOf(info.dtype), {info.shape, info.shape + info.rank});
    if (vkc_method_get_output(method_, i, output.mutableBytes().data(), info.byte_size) != VKC_OK) {
      return fail(vkc_last_error());
    }
    outputs.push_back(std::move(output));
  }
  return outputs;
}

}  // namespace vkc
