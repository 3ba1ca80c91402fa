// Writes the file that schema/bundle.fbs describes.
#pragma once

#include "compiler/bundle/contents.h"
#include "llvm/Support/raw_ostream.h"

namespace vkc::bundle {

/// `out` must be empty.
void writeBundle(Contents& contents, llvm::raw_pwrite_stream& out, const Progress& progress);

}  // namespace vkc::bundle
