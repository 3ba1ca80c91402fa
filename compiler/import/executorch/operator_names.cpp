#include "compiler/import/executorch/operator_names.h"

#include "compiler/import/operator_table.h"
#include "llvm/ADT/StringSwitch.h"

namespace vkc::executorch {
namespace {

using llvm::StringRef;

bool isLowered(const std::string& name) {
  return lowering::OperatorTable::get().entries().contains(name);
}

/// ExecuTorch has "aten.view_copy" and the like in the place of each view.
std::string withoutCopySuffix(const std::string& name) {
  const size_t suffix = name.find("_copy.");
  if (suffix == std::string::npos || isLowered(name)) return name;
  const std::string view = std::string(name).erase(suffix, StringRef("_copy").size());
  return isLowered(view) ? view : name;
}

/// The out variants whose names do not follow from those of their functional forms.
StringRef irregularOverload(StringRef kernel) {
  return llvm::StringSwitch<StringRef>(kernel)
      .Cases("aten.mean.out", "aten.var.out", "aten.any.out", "aten.all.out", "dim")
      .Cases("aten.max.dim_max", "aten.min.dim_min", "dim")
      .Cases("aten.mean.dtype_out", "aten.any.all_out", "aten.all.all_out", "default")
      .Cases("aten.max.unary_out", "aten.min.unary_out", "default")
      .Cases("aten.topk.values", "aten.sort.values", "aten.kthvalue.values", "default")
      .Case("aten.sort.values_stable", "stable")
      .Case("aten.sum.IntList_out", "dim_IntList")
      .Case("aten.prod.int_out", "dim_int")
      .Case("aten.div.out_mode", "Tensor_mode")
      .Case("aten.div.Scalar_mode_out", "Scalar_mode")
      .Case("aten.arange.start_out", "start_step")
      .Case("aten.empty.out", "memory_format")
      .Cases("quantized_decomposed.quantize_per_tensor.Tensor_out",
             "quantized_decomposed.dequantize_per_tensor.Tensor_out", "tensor")
      .Case("quantized_decomposed.choose_qparams.Tensor_out", "tensor")
      .Default("");
}

std::string nameOfSizeArithmetic(StringRef name) {
  name.consume_front("sym_");
  return concat("sym.", name == "int" ? "trunc" : name);
}

}  // namespace

std::string nameOfKernel(StringRef name, StringRef overload) {
  const auto [space, base] = name.split("::");
  if (space == "executorch_prim") {
    return base == "et_view" ? "aten.view.default" : nameOfSizeArithmetic(base);
  }
  const std::string stem = concat(space, ".", base, ".");
  const StringRef irregular = irregularOverload(concat(stem, overload));
  if (!irregular.empty()) return concat(stem, irregular);
  overload.consume_back("_out");
  if (overload != "out" && !overload.empty()) return withoutCopySuffix(concat(stem, overload));
  const std::string plain = withoutCopySuffix(stem + "default");
  return !isLowered(plain) && isLowered(stem + "Tensor") ? stem + "Tensor" : plain;
}

std::string nameOfVulkanCall(StringRef name) {
  if (!name.contains('.')) return nameOfSizeArithmetic(name);
  if (name.count('.') > 1) return withoutCopySuffix(name.str());
  const StringRef space = llvm::StringSwitch<StringRef>(name.split('.').first)
                              .Cases("sdpa_with_kv_cache", "update_cache", "custom_sdpa", "llama")
                              .Cases("conv_with_clamp", "grid_priors", "et_vk")
                              .Default("aten");
  return withoutCopySuffix(concat(space, ".", name));
}

}  // namespace vkc::executorch
