// A model as its file states it, for `vkc inspect`.
#pragma once

#include "compiler/import/import.h"
#include "compiler/import/onnx/model.h"

namespace vkc::onnx {

/// Each call is an ONNX node, so it cannot be lowered. It needs no bounds and no supported
/// operator.
aten::Graph outlineOf(const ModelProto& model, const ImportOptions& options);

}  // namespace vkc::onnx
