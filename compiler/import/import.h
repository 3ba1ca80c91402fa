// From a model's file to the IR.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "compiler/import/aten_graph.h"
#include "compiler/support/error.h"

namespace vkc {

/// A dimension of an ExecuTorch model's input that varies, up to the bound in the file.
struct DynamicDimension {
  /// As the user wrote it: [METHOD.]INPUT:DIM[=NAME].
  std::string text;
  /// If empty, every method whose input can vary.
  std::string method;
  /// Dimensions of one name are equal. It may be empty.
  std::string name;
  unsigned input = 0;
  /// A negative one counts from the end.
  int axis = 0;

  static Expected<DynamicDimension> parse(llvm::StringRef text);
};

/// The sizes that a dimension of an ONNX model may have.
struct DimensionBounds {
  /// The file's name for it, INPUT:AXIS, or the name of a tensor that holds a size.
  std::string name;
  Range range;

  /// NAME=N or NAME=MIN:MAX.
  static Expected<DimensionBounds> parse(llvm::StringRef text);
};

/// `dataFiles` and `dynamic` are what an ExecuTorch file does not hold, and `dimensions` what an
/// ONNX file does not. A model.fb needs none of them.
struct ImportOptions {
  /// The paths of .ptd files.
  std::vector<std::string> dataFiles;
  std::vector<DynamicDimension> dynamic;
  std::vector<DimensionBounds> dimensions;
  /// Inputs that become constants, by name.
  std::map<std::string, Tensor> constants;
  /// The graph will only be shown, so an ONNX model keeps its own operators and needs no bounds.
  bool isForInspection = false;
  /// What the user ran, for an error that adds flags to it.
  std::string commandLine = "vkc compile MODEL";
  /// Is told of each choice that the user may not expect.
  std::function<void(const std::string&)> note = [](const std::string&) {};
  /// Is given each entry of the file's metadata, which is no part of the graph.
  std::function<void(const std::string& key, const Tensor& bytes)> onMetadata =
      [](const std::string&, const Tensor&) {};
};

/// Reads and checks a model file, and maps its weights. An error names the file.
Expected<aten::Graph> readModel(llvm::StringRef path, const ImportOptions& options = {});

/// Lowers every call, or gives one error that lists all those that it cannot.
Expected<Module> lowerGraph(const aten::Graph& graph);

/// readModel, then lowerGraph.
Expected<Module> importModel(llvm::StringRef path, const ImportOptions& options = {});

struct SupportedOperator {
  std::string name;
  /// What it refuses beyond generalLimits(); empty if nothing.
  std::string limits;
};

/// The operators that lowerGraph takes, sorted by name.
std::vector<SupportedOperator> supportedOperators();
/// The limits that hold for every operator.
std::vector<std::string> generalLimits();
/// The same two for ONNX's operators.
std::vector<SupportedOperator> supportedOnnxOperators();
std::vector<std::string> generalOnnxLimits();

}  // namespace vkc
