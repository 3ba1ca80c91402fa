// Sampling between the pixels of an image, which detection builds on too.
#pragma once

#include "compiler/import/builder.h"

namespace vkc::lowering {

/// Bilinear interpolation over the last two axes of `image`, around which there are zeros. The
/// lookups in `leading`, which indexes the other axes, refer to `lookups`.
Expr sampleBilinear(const Value& image, const Indices& leading, const Expr& y, const Expr& x,
                    const Lookups& lookups = {});

}  // namespace vkc::lowering
