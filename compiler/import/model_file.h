// The reader of model.fb, whose format is schema/graph.fbs.
#pragma once

#include <memory>

#include "compiler/import/import.h"
#include "compiler/support/error.h"

namespace vkc {

/// Checks every part of `file` and reads it. Constants point into it, and share `owner`.
Expected<aten::Graph> parseModelFile(ArrayRef<uint8_t> file, std::shared_ptr<const void> owner,
                                     const ImportOptions& options = {});

}  // namespace vkc
