// Random bits, from the counter-based generator Philox4x32-10 (Salmon et al., 2011).
//
// Bits are a pure function of the seed, the run, the call, the trip and the element. So passes need
// to know nothing of randomness, and the CPU evaluator and every GPU draw the same bits.
#pragma once

#include <array>

#include "compiler/import/value.h"
#include "compiler/ir/core/module.h"

namespace vkc::lowering {

class Builder;

/// Four independent Ints. They wrap at 32 bits, so they cannot be part of an int64 node.
using RandomWords = std::array<Expr, 4>;

/// The bits of one call of a random operator.
struct Draw {
  Value state;
  unsigned number = 0;
  /// An Int that differs between the trips of the loops around the call.
  Expr trip;

  RandomWords at(const Indices& indices, const Shape& shape) const;
};

/// Numbers the draws of one method.
class Generator {
 public:
  Draw next(Builder& b);
  /// If the method has drawn, gives the module its state, and has each run count itself in it.
  void finish(Builder& b, Module& module) const;

 private:
  Value state_;
  unsigned draws_ = 0;
};

}  // namespace vkc::lowering
