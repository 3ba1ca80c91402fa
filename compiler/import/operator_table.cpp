#include "compiler/import/operator_table.h"

#include "compiler/import/import.h"
#include "compiler/import/operator_name.h"

namespace vkc {
namespace lowering {

Lowering inFullPrecision(Lowering lower) {
  return [lower = std::move(lower)](Builder& b, const Arguments& args) {
    const size_t before = b.function().nodes().size();
    Results results = lower(b, args);
    for (Node* node : b.function().nodes().drop_front(before)) {
      if (node->dtype == DType::F32) node->evidence.hazard = Hazard::Magnified;
    }
    return results;
  };
}

Results OperatorTable::Entry::apply(Builder& b, const Arguments& args) const {
  if (!args.hasComplex()) {
    refuseUnless(static_cast<bool>(lower), "it is not defined for these element types");
    return lower(b, args);
  }
  refuseUnless(static_cast<bool>(lowerComplex),
               "the element type complex64 is not supported by this operator");
  return lowerComplex(b, args);
}

const OperatorTable& OperatorTable::get() {
  static const OperatorTable table = [] {
    OperatorTable all;
    for (auto* addFamily :
         {addAttention,     addBitCasts,      addControlFlow,   addConvolution,
          addCreation,      addDetection,     addElementwise,   addFourier,
          addFunctions,     addGather,        addImages,        addJoining,
          addLinearAlgebra, addMatmul,        addNormalization, addNumbers,
          addPooling,       addQuantized,     addQuantizedRows, addRandom,
          addRecurrent,     addReduction,     addResampling,    addScatter,
          addSelection,     addSignalWindows, addSorting,       addSpecial,
          addTriangular,    addViews,         addExecuTorch,    lowering::addComplex}) {
      addFamily(all);
    }
    return all;
  }();
  return table;
}

void OperatorTable::add(std::initializer_list<llvm::StringRef> names, const Lowering& lower,
                        llvm::StringRef limits) {
  for (const llvm::StringRef name : names) {
    Entry& entry = entries_[fullName(name)];
    entry.lower = lower;
    entry.limits = limits;
  }
}

void OperatorTable::addComplex(std::initializer_list<llvm::StringRef> names, const Lowering& lower,
                               llvm::StringRef limits) {
  for (const llvm::StringRef name : names) {
    Entry& entry = entries_[fullName(name)];
    entry.lowerComplex = lower;
    if (!limits.empty()) entry.limits = limits;
  }
}

const OperatorTable::Entry& OperatorTable::at(llvm::StringRef name) const {
  return entries_.at(fullName(name));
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
      "complex64 and complex128 work within a model, in FFTs, arithmetic, sums and views.",
      "An input, an output or a state cannot be complex; use view_as_real and view_as_complex.",
      "float64 is computed in 32 bits. A constant or an input that does not fit is an error.",
      "int64 is exact within a model. An input or an output beyond 32 bits fails the run.",
      "An int64 prod, cumprod or multiplying scatter beyond 2^46 fails the run.",
      "A tensor has at most 8 dimensions and fewer than 2^31 elements.",
      "A size that comes from data needs a bound: the operator's own, or one from torch._check.",
      "An operator that is not listed is refused, unless PyTorch can decompose it into these.",
  };
}

}  // namespace vkc
