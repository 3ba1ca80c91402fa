// The meaning of each scalar operator on the CPU.
#pragma once

#include <bit>

#include "compiler/ir/core/node.h"

namespace vkc {

/// A value of any ScalarType. A Float or a Bool is the double itself. An Int is the bits of an
/// int64_t, since no double holds every such number.
using Cell = double;

inline Cell integerCell(int64_t value) { return std::bit_cast<Cell>(value); }
inline int64_t integerIn(Cell cell) { return std::bit_cast<int64_t>(cell); }
inline Cell cellOf(ScalarType type, double number) {
  return type == ScalarType::Int ? integerCell(saturatedInteger(number)) : number;
}
inline double numberIn(ScalarType type, Cell cell) {
  return type == ScalarType::Int ? static_cast<double>(integerIn(cell)) : cell;
}

/// The width of the Int arithmetic in `node`: 64 bits if it is I64, and otherwise 32. An operator
/// that gives an Int works on that many low bits, and wraps. The others see their operands whole.
inline unsigned integerBitsOf(const Node& node) { return node.dtype == DType::I64 ? 64 : 32; }

/// Applies `op` to operands of `type`; a unary operator ignores `b`. A Float result is rounded to
/// binary32.
Cell evaluateCell(ExprKind op, ScalarType type, unsigned integerBits, Cell a, Cell b);

/// The same on plain numbers, with Ints of 32 bits.
double evaluateScalar(ExprKind op, ScalarType type, double a, double b);

}  // namespace vkc
