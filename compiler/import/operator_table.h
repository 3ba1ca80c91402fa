// The one statement of which operators vkc supports. `vkc ops` prints it, and the exporter has
// PyTorch decompose whatever is not in it.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>

#include "compiler/import/arguments.h"
#include "compiler/import/builder.h"

namespace vkc::lowering {

/// The results of a call, in order. Any that are empty or left off the end must be unused.
using Results = std::vector<Item>;
using Lowering = std::function<Results(Builder&, const Arguments&)>;

/// `lower`, with none of the tensors that it computes stored as halves.
Lowering inFullPrecision(Lowering lower);

class OperatorTable {
 public:
  struct Entry {
    Lowering lower;
    /// For a call that takes or gives a complex tensor. Either lowering may be missing.
    Lowering lowerComplex;
    /// What it refuses beyond the general limits.
    llvm::StringRef limits;

    Results apply(Builder& b, const Arguments& args) const;
  };

  static const OperatorTable& get();

  /// A name with no overload, such as "aten.relu", stands for "aten.relu.default".
  void add(std::initializer_list<llvm::StringRef> names, const Lowering& lower,
           llvm::StringRef limits = "");
  void addComplex(std::initializer_list<llvm::StringRef> names, const Lowering& lower,
                  llvm::StringRef limits = "");
  const Entry& at(llvm::StringRef name) const;
  const std::map<std::string, Entry>& entries() const { return entries_; }

 private:
  std::map<std::string, Entry> entries_;
};

// Each is in the file of its name under lower/.
void addAttention(OperatorTable& table);
void addBitCasts(OperatorTable& table);
/// It builds on the others, so it comes last.
void addComplex(OperatorTable& table);
void addControlFlow(OperatorTable& table);
void addConvolution(OperatorTable& table);
void addCreation(OperatorTable& table);
void addDetection(OperatorTable& table);
void addElementwise(OperatorTable& table);
void addFourier(OperatorTable& table);
void addFunctions(OperatorTable& table);
void addGather(OperatorTable& table);
void addImages(OperatorTable& table);
void addJoining(OperatorTable& table);
void addLinearAlgebra(OperatorTable& table);
void addMatmul(OperatorTable& table);
void addNormalization(OperatorTable& table);
void addNumbers(OperatorTable& table);
void addPooling(OperatorTable& table);
void addQuantized(OperatorTable& table);
void addQuantizedRows(OperatorTable& table);
void addRandom(OperatorTable& table);
void addRecurrent(OperatorTable& table);
void addReduction(OperatorTable& table);
void addResampling(OperatorTable& table);
void addScatter(OperatorTable& table);
void addSelection(OperatorTable& table);
void addSignalWindows(OperatorTable& table);
void addSorting(OperatorTable& table);
void addSpecial(OperatorTable& table);
void addTriangular(OperatorTable& table);
void addViews(OperatorTable& table);
/// In executorch/custom_operators.cpp.
void addExecuTorch(OperatorTable& table);

}  // namespace vkc::lowering
