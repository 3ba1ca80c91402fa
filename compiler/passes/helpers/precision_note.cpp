#include "compiler/passes/helpers/precision_note.h"

#include "compiler/support/error.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

namespace vkc {
namespace {

constexpr size_t kMostNames = 2;

llvm::StringRef reasonFor(Hazard hazard) {
  switch (hazard) {
    case Hazard::None:
      return "whose factors need it";
    case Hazard::Overflow:
      return "that could overflow";
    case Hazard::Underflow:
      return "that could vanish";
    case Hazard::Integers:
      return "with large integers";
    case Hazard::Magnified:
      return "whose rounding would be magnified";
    case Hazard::Feedback:
      return "in state that feeds itself";
    case Hazard::Accumulation:
      return "with running totals";
  }
  llvm_unreachable("not a hazard");
}

std::string nameOf(const Node& node) {
  for (const Origin* origin : llvm::reverse(node.origins)) {
    if (!origin->modulePath.empty()) return origin->modulePath;
  }
  if (node.origins.empty()) return "";
  const Origin& last = *node.origins.back();
  return last.sourceLine.empty() ? last.name : last.sourceLine;
}

std::string clauseFor(Hazard hazard, ArrayRef<std::string> names) {
  llvm::SetVector<llvm::StringRef> distinct(names.begin(), names.end());
  distinct.remove("");
  const std::string listed = llvm::join(distinct.getArrayRef().take_front(kMostNames), ", ");
  const std::string places = concat(" (", listed, distinct.size() > kMostNames ? ", ...)" : ")");
  return concat(names.size(), ' ', reasonFor(hazard), distinct.empty() ? "" : places);
}

bool lacksStatistics(const Function& function) {
  const auto isActivation = [](const Node* node) {
    return node->isComputed() && scalarTypeOf(node->dtype) == ScalarType::Float;
  };
  return llvm::any_of(function.nodes(), isActivation) &&
         llvm::none_of(function.nodes(), [&](const Node* node) {
           return (isActivation(node) || node->primitive == Primitive::Input) &&
                  node->evidence.values;
         });
}

}  // namespace

void PrecisionNote::add(Hazard hazard, std::string name) {
  if (hazard != Hazard::None) names_[hazard].push_back(std::move(name));
}

void PrecisionNote::add(const Node& node, ArrayRef<Node*> users) {
  // A weight goes by the name of its layer.
  const bool isNameless = node.origins.empty() && !users.empty();
  names_[node.evidence.hazard].push_back(nameOf(isNameless ? *users.front() : node));
}

std::string PrecisionNote::text(const Module& module) const {
  std::vector<std::string> sentences;
  std::vector<std::string> clauses;
  size_t count = 0;
  for (const auto& [hazard, names] : names_) {
    if (hazard != Hazard::None) clauses.push_back(clauseFor(hazard, names));
    count += names.size();
  }
  if (const auto factors = names_.find(Hazard::None); factors != names_.end()) {
    clauses.push_back(clauseFor(Hazard::None, factors->second));
  }
  if (count != 0) {
    sentences.push_back(concat("kept ", count, count == 1 ? " tensor" : " tensors",
                               " in fp32: ", llvm::join(clauses, ", ")));
  }
  std::vector<std::string> unseen;
  for (const Function& function : module.functions) {
    if (lacksStatistics(function)) unseen.push_back(concat("method '", function.name, "'"));
  }
  if (!unseen.empty()) {
    const bool isAll = unseen.size() == module.functions.size();
    sentences.push_back(concat("there is no evidence of the values in ",
                               isAll ? "this model" : llvm::join(unseen, ", "),
                               ", so fp16 may overflow unnoticed; give sample inputs with "
                               "--calibrate, or export it again with examples"));
  }
  return llvm::join(sentences, "; ");
}

}  // namespace vkc
