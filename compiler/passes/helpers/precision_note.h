// The one line that tells a user what --precision fp16 has kept in fp32.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/ir/core/module.h"

namespace vkc {

class PrecisionNote {
 public:
  /// Counts a tensor that is kept for `hazard`, unless that is None.
  void add(Hazard hazard, std::string name);
  /// Counts a node that is kept for its hazard or its factors, under the name of its submodule.
  void add(const Node& node, ArrayRef<Node*> users);

  /// Also says which methods have no statistics. It is empty if there is nothing to say.
  std::string text(const Module& module) const;

 private:
  /// Under None are the nodes with unfit factors.
  std::map<Hazard, std::vector<std::string>> names_;
};

}  // namespace vkc
