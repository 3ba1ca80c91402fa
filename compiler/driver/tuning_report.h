// Tells the user which entries of a tuning file had no effect.
#pragma once

#include <set>
#include <string>

#include "compiler/ir/core/module.h"
#include "compiler/target/target.h"

namespace vkc {

class TuningReport {
 public:
  /// Notes the entries that chose the kernels which `module` has now.
  void add(const Module& module);
  /// Empty if every entry of `tuning` chose some kernel.
  std::string warning(const Tuning& tuning) const;

 private:
  std::set<std::string> applied_;
};

}  // namespace vkc
