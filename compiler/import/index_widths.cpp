#include "compiler/import/index_widths.h"

#include "compiler/import/value.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::lowering {
namespace {

void requireFits(Function& function, const Node& node, const IntExpr& size) {
  // A bundle's own constants have 32 bits, so compare the top bits alone.
  const IntExpr top = floorDiv(size, 1 << 30);
  const IntExpr margin = min(1 - top, top + 2);
  if (llvm::any_of(function.conditions, [&](auto& known) { return known.value == margin; })) return;
  const std::string line = node.origins.empty() ? "" : node.origins.front()->sourceLine;
  function.conditions.push_back(
      {margin, concat(line, line.empty() ? "" : ": ",
                      "a product of sizes that gives a shape or a position needs over 32 bits")});
}

void requireNarrow(Function& function, const Node& node, const IntExpr& index) {
  for (const IntExpr::Term& term : index.terms()) {
    for (const AtomRef& atom : term.factors) {
      if (atom->isLeaf() || !atom->hasSymbols) continue;
      for (const IntExpr& operand : {atom->a, atom->b}) {
        requireNarrow(function, node, operand);
        if (operand.axes() == 0 && !operand.hasLookups() && !fitsInt(operand.range())) {
          requireFits(function, node, operand);
        }
      }
    }
  }
}

}  // namespace

void requireNarrowIndices(Function& function) {
  for (const auto& node : function.nodes()) {
    for (const IntExpr& extent : node->iterationSpace()) requireNarrow(function, *node, extent);
    for (const Expr& load : node->loads()) {
      for (const IntExpr& index : load->indices) requireNarrow(function, *node, index);
    }
  }
}

}  // namespace vkc::lowering
