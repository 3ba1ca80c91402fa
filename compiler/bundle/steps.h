// The order in which the runtime submits a method's dispatches, reads symbols and repeats loops.
#pragma once

#include "compiler/bundle/contents.h"
#include "compiler/ir/core/module.h"

namespace vkc::bundle {

/// `dispatches` are in the order of their stages. Empty if they need only be submitted once.
std::vector<vkb::Step> stepsOf(const Function& function, ArrayRef<Dispatch> dispatches);

}  // namespace vkc::bundle
