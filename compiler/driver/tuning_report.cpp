#include "compiler/driver/tuning_report.h"

#include "compiler/support/error.h"
#include "llvm/ADT/StringExtras.h"

namespace vkc {

void TuningReport::add(const Module& module) {
  for (const Function& function : module.functions) {
    for (const Node* node : function.nodes()) {
      for (const KernelChoice& choice : node->kernel.choices) {
        if (!choice.tunedBy.empty()) applied_.insert(choice.tunedBy);
      }
    }
  }
}

std::string TuningReport::warning(const Tuning& tuning) const {
  constexpr size_t kMostNamed = 3;
  std::vector<std::string> unused;
  for (const auto& [key, choice] : tuning.choices) {
    if (!applied_.contains(key)) unused.push_back(concat('\'', key, '\''));
  }
  if (unused.empty()) return "";
  const ArrayRef<std::string> named = ArrayRef(unused).take_front(kMostNamed);
  return concat(tuning.path, ": ", unused.size(), " of ", tuning.choices.size(), " entries",
                tuning.device.empty() ? "" : ", timed on " + tuning.device + ",",
                " match no kernel of this model with these flags: ", llvm::join(named, ", "),
                unused.size() > kMostNamed ? ", ..." : "", "; run `vkc tune` again to renew them");
}

}  // namespace vkc
