// The views that `vkc inspect` gives of a model and of a bundle.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "llvm/Support/raw_ostream.h"

namespace vkc::aten {
struct Graph;
}
namespace vkc::vkb {
struct Bundle;
struct Program;
}  // namespace vkc::vkb

namespace vkc::inspect {

struct ModelSummary {
  struct Tensor {
    std::string name;
    std::string type;
    /// Numbers, or formulas of the symbols.
    std::vector<std::string> shape;

    /// Such as "image: f32[1, 3, 224, 224]".
    std::string text() const;
  };
  struct Symbol {
    std::string name;
    int64_t min = 0;
    int64_t max = 0;
  };
  struct Method {
    std::string name;
    std::vector<Symbol> symbols;
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    /// How often each operator is called.
    std::map<std::string, unsigned> operators;
    size_t nodes = 0;
  };

  std::vector<Method> methods;
  std::vector<Tensor> states;
  /// Tied weights count once.
  uint64_t weightBytes = 0;
};

ModelSummary summarize(const aten::Graph& graph);

/// One screen, whatever the model's size.
void printOverview(const ModelSummary& model, llvm::raw_ostream& out);
void printDetails(const ModelSummary& model, llvm::raw_ostream& out);
void printJson(const ModelSummary& model, llvm::raw_ostream& out);
void printDot(const aten::Graph& graph, llvm::raw_ostream& out);

void printOverview(const vkb::Bundle& bundle, const vkb::Program& program, llvm::raw_ostream& out);
/// Lists the programs, and shows one in full.
void printDetails(const vkb::Bundle& bundle, const vkb::Program& program, llvm::raw_ostream& out);
void printJson(const vkb::Bundle& bundle, llvm::raw_ostream& out);
void printDot(const vkb::Bundle& bundle, const vkb::Program& program, llvm::raw_ostream& out);

}  // namespace vkc::inspect
