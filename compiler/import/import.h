// From a model's file to the IR.
#pragma once

#include <string>
#include <vector>

#include "compiler/import/aten_graph.h"
#include "compiler/support/error.h"

namespace vkc {

/// Reads and checks a model file, and maps its weights. An error names the file.
Expected<aten::Graph> readModel(llvm::StringRef path);

/// Lowers every call, or gives one error that lists all those that it cannot.
Expected<Module> lowerGraph(const aten::Graph& graph);

/// readModel, then lowerGraph.
Expected<Module> importModel(llvm::StringRef path);

struct SupportedOperator {
  std::string name;
  /// What it refuses beyond generalLimits(); empty if nothing.
  std::string limits;
};

/// The operators that lowerGraph takes, sorted by name.
std::vector<SupportedOperator> supportedOperators();
/// The limits that hold for every operator.
std::vector<std::string> generalLimits();

}  // namespace vkc
