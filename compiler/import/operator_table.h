// The one statement of which operators vkc supports. `vkc ops` prints it, and the exporter has
// PyTorch decompose whatever is not in it.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>

#include "compiler/import/arguments.h"
#include "compiler/import/builder.h"

namespace vkc::lowering {

/// The results of a call, in order. Any that are left off the end must be unused.
using Results = std::vector<Item>;
using Lowering = std::function<Results(Builder&, const Arguments&)>;

class OperatorTable {
 public:
  struct Entry {
    Lowering lower;
    /// What it refuses beyond the general limits.
    llvm::StringRef limits;
  };

  static const OperatorTable& get();

  /// A name with no overload, such as "aten.relu", stands for "aten.relu.default".
  void add(std::initializer_list<llvm::StringRef> names, const Lowering& lower,
           llvm::StringRef limits = "");
  const std::map<std::string, Entry>& entries() const { return entries_; }

 private:
  std::map<std::string, Entry> entries_;
};

// Each is in the file of its name under lower/.
void addAttention(OperatorTable& table);
void addConvolution(OperatorTable& table);
void addCreation(OperatorTable& table);
void addElementwise(OperatorTable& table);
void addFunctions(OperatorTable& table);
void addGather(OperatorTable& table);
void addJoining(OperatorTable& table);
void addMatmul(OperatorTable& table);
void addNormalization(OperatorTable& table);
void addNumbers(OperatorTable& table);
void addPooling(OperatorTable& table);
void addQuantized(OperatorTable& table);
void addReduction(OperatorTable& table);
void addResampling(OperatorTable& table);
void addScatter(OperatorTable& table);
void addSorting(OperatorTable& table);
void addViews(OperatorTable& table);
/// In executorch/custom_operators.cpp.
void addExecuTorch(OperatorTable& table);

}  // namespace vkc::lowering
