// Special functions that other lowerings build on.
#pragma once

#include "compiler/import/arithmetic.h"

namespace vkc::lowering {

/// The modified Bessel function I0, times exp(-|x|).
Expr scaledBesselI0(const Expr& x);

}  // namespace vkc::lowering
