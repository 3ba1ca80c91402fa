// The words and signs on which the printer and the parser of the text form agree.
#pragma once

#include <array>

#include "compiler/ir/core/expr.h"
#include "llvm/ADT/StringExtras.h"

namespace vkc {

inline bool isNameCharacter(char c) { return llvm::isAlnum(c) || c == '_' || c == '.'; }

/// In the order of Storage, and of Placement::Space.
constexpr std::array<llvm::StringLiteral, 3> kStorageNames = {"dense", "buffer", "texture"};
constexpr std::array<llvm::StringLiteral, 7> kSpaceNames = {"none",   "scratch", "state",   "input",
                                                            "output", "check",   "readback"};

struct InfixOp {
  ExprKind kind;
  llvm::StringLiteral sign;
  /// The higher binds the tighter.
  unsigned precedence;
};
constexpr std::array<InfixOp, 4> kInfixOps = {{{ExprKind::Add, "+", 1},
                                               {ExprKind::Sub, "-", 1},
                                               {ExprKind::Mul, "*", 2},
                                               {ExprKind::Div, "/", 2}}};

}  // namespace vkc
