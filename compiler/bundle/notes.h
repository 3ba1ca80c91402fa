// What `vkc inspect` shows of the decisions that the passes made.
#pragma once

#include "compiler/bundle/contents.h"
#include "compiler/ir/core/module.h"

namespace vkc::bundle {

/// All of a node's Work but its bindings.
Work describeWork(const Node& node);

/// The peak of live scratch bytes, beside which the arena can be judged.
Notes describeMemory(const Module& module);

}  // namespace vkc::bundle
