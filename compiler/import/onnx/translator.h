// Walks a model's nodes through the operator table, inlines its functions, and gathers every
// refusal.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {

/// The versions of the default domain that vkc knows. An older file is read as far as its operators
/// meant the same.
constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 29;

class Translator {
 public:
  Translator(const ModelProto& model, GraphBuilder& b, Dimensions& dimensions)
      : model_(model), b_(b), dimensions_(dimensions) {}

  /// An input's value, which is absent if it was refused.
  using Inputs = std::map<StringRef, std::optional<Value>>;
  /// Translates the main graph, and gives its outputs. One that is absent has been reported.
  std::vector<std::optional<Value>> run(const Inputs& inputs);

  /// Runs `work`, and records its refusal under `subject`.
  bool attempt(const std::string& subject, llvm::function_ref<void()> work);
  /// A line for each node that was refused.
  const std::vector<std::string>& problems() const { return problems_; }
  /// Forgets those, and records only the nodes whose operators are not in the table.
  void listOnlyUnknownOperators();

 private:
  struct Frame;
  struct Scope;

  Value valueOf(StringRef name, Scope& scope);
  void translateNodes(const GraphProto& graph, Scope& scope);
  Values inlineGraph(const GraphProto& graph, const Values& inputs, Scope scope);
  Values translate(const NodeProto& node, Scope& scope);
  void findUnknownOperators(const NodeProto& node, const Opsets& opsets, unsigned depth);
  void report(std::string problem);

  const ModelProto& model_;
  GraphBuilder& b_;
  Dimensions& dimensions_;
  std::vector<std::string> problems_;
  std::set<std::string> reported_;
  std::set<const NodeProto*> searched_;
  int64_t nodeCount_ = 0;
};

}  // namespace vkc::onnx
