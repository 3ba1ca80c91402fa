// Views, copies and redirected loads: what the passes that move tensors about have in common.
#pragma once

#include <optional>

#include "compiler/ir/core/module.h"

namespace vkc {

/// A Map that is one load, at indices that do not come from data.
bool isView(const Node& node);
/// A view of the whole of a tensor of the same shape, in order.
bool isCopy(const Node& node);

/// If `load`, in the Map `user`, reads each element of its source exactly once by reshaping and
/// permuting: the user's coordinates in terms of the source's.
std::optional<Indices> invertLoad(const Node& user, const Expr& load);

/// Appends a copy of `source` to the function, which must be sorted afterwards.
Node* addCopy(Function& function, Node* source);

/// `root` reading `to` wherever it read `from`, which has the same shape.
Expr redirect(const Expr& root, const Node* from, Node* to);

/// True if `node` does work for one of these submodules of the source model.
bool comesFrom(const Node& node, ArrayRef<std::string> submodules);

/// The origins of a node that does the work of both.
std::vector<const Origin*> joinOrigins(const Node& producer, const Node& user);

}  // namespace vkc
