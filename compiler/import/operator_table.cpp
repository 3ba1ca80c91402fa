#include "compiler/import/operator_table.h"

#include "compiler/import/import.h"

namespace vkc {
namespace lowering {

const OperatorTable& OperatorTable::get() {
  static const OperatorTable table = [] {
    OperatorTable all;
    for (auto* addFamily :
         {addAttention, addConvolution, addCreation, addElementwise, addFunctions, addGather,
          addJoining, addMatmul, addNormalization, addNumbers, addPooling, addQuantized,
          addReduction, addResampling, addScatter, addSorting, addViews, addExecuTorch}) {
      addFamily(all);
    }
    return all;
  }();
  return table;
}

void OperatorTable::add(std::initializer_list<llvm::StringRef> names, const Lowering& lower,
                        llvm::StringRef limits) {
  for (const llvm::StringRef name : names) {
    const bool isDefault = name.count('.') == 1 && name.split('.').first != "sym";
    entries_[concat(name, isDefault ? ".default" : "")] = {lower, limits};
  }
}

}  // namespace lowering

std::vector<SupportedOperator> supportedOperators() {
  std::vector<SupportedOperator> operators;
  for (const auto& [name, entry] : lowering::OperatorTable::get().entries()) {
    operators.push_back({name, entry.limits.str()});
  }
  return operators;
}

std::vector<std::string> generalLimits() {
  return {
      "Types: bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32 and float64.",
      "float64 is computed in 32 bits. A constant or an input that does not fit is an error.",
      "int64 is exact within a model. An input or an output beyond 32 bits fails the run.",
      "An int64 prod, cumprod or multiplying scatter beyond 2^46 fails the run.",
      "A tensor has at most 8 dimensions and fewer than 2^31 elements.",
      "No shape may depend on computed data. `.item()` gives a size only when it reads an input.",
      "An operator that is not listed is refused, unless PyTorch can decompose it into these.",
  };
}

}  // namespace vkc
