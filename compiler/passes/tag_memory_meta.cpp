// layout_model.cpp states the problem, layout_solver.cpp solves it, and this applies the answer.
#include "compiler/passes/helpers/layout_model.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// The copies in other layouts that one function needs.
class Conversions {
 public:
  explicit Conversions(Function& function)
      : function_(function), originalCount_(function.nodes().size()) {}

  void makeRead(Node& user, Node& source, const Layout& layout) {
    Node* copy = copyOf(source, layout);
    // A contraction in half precision gains nothing from the rest of an input's bits.
    const bool halfWillDo = source.primitive == Primitive::Input && user.dtype == DType::F16 &&
                            user.primitive == Primitive::Contract &&
                            source.evidence.hazard == Hazard::None;
    if (copy->dtype == DType::F16 && source.dtype != DType::F16 && !halfWillDo) {
      copy->dtype = DType::F32;
    }
    user.updateExprs([&](const Expr& root) { return redirect(root, &source, copy); });
  }

  /// Puts each copy right after its source.
  void finish() {
    if (copies_.empty()) return;
    std::vector<Node*> order;
    for (Node* node : function_.nodes().take_front(originalCount_)) {
      order.push_back(node);
      llvm::append_range(order, copies_.lookup(node));
    }
    function_.setNodes(std::move(order));
  }

 private:
  Node* copyOf(Node& source, const Layout& layout) {
    llvm::SmallVector<Node*, 2>& copies = copies_[&source];
    for (Node* copy : copies) {
      if (copy->layout == layout) return copy;
    }
    copies.push_back(addCopy(function_, &source));
    copies.back()->layout = layout;
    // It stays half unless a reader needs more.
    if (copies.back()->dtype == DType::F32) copies.back()->dtype = DType::F16;
    return copies.back();
  }

  Function& function_;
  size_t originalCount_;
  llvm::DenseMap<const Node*, llvm::SmallVector<Node*, 2>> copies_;
};

}  // namespace

Error tagMemoryMeta(Module& module, const PassOptions& options) {
  const LayoutModel model = modelLayouts(module, options);
  const LayoutSolution solution = solveLayouts(model.problem);
  auto layoutOf = [&](uint32_t value) {
    return model.candidatesOf[value]->choices[solution.choices[value]];
  };

  for (uint32_t state = 0; state < module.states.size(); ++state) {
    module.states[state].layout = layoutOf(state);
  }
  std::vector<Conversions> conversions;
  for (auto [function, valueOf] : llvm::zip(module.functions, model.valueOf)) {
    conversions.emplace_back(function);
    for (Node* node : function.nodes()) {
      if (node->primitive != Primitive::Constant) node->layout = layoutOf(valueOf[node->id]);
    }
  }
  for (auto [use, form, edge] : llvm::zip(model.problem.uses, solution.forms, model.edges)) {
    const Layout& wanted = model.candidatesOf[use.source]->forms[form];
    if (wanted.storage == Storage::Dense || wanted == layoutOf(use.source)) continue;
    conversions[edge.function].makeRead(*edge.user, *edge.source, wanted);
  }
  for (Conversions& each : conversions) each.finish();
  return Error::success();
}

}  // namespace vkc
