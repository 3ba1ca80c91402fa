// The checks of a model's structure that let the rest of the importer walk it without care.
#pragma once

#include "compiler/import/onnx/model.h"

namespace vkc::onnx {

/// Puts each node after those that it reads, keeping the file's order where it can, and fills in
/// the captures. Its subgraphs must have theirs. Refuses a cycle, and a name that is given twice.
void sortNodes(GraphProto& graph);

/// Refuses a model whose functions call themselves, or would inline past the limits.
void requireInlinable(const ModelProto& model);

}  // namespace vkc::onnx
