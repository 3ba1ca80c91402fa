// Reads the expressions of the text form, scalar and integer.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/core/module.h"
#include "compiler/ir/text/lexer.h"
#include "llvm/ADT/StringMap.h"

namespace vkc {

/// What an expression may name.
struct TextScope {
  const llvm::StringMap<Node*>& nodes;
  ArrayRef<Symbol> symbols;
  /// The extents of d0, d1 and so on.
  ArrayRef<IntExpr> space;
  std::optional<ScalarType> accumulator;
};

/// These throw SyntaxError.
Expr parseExpr(Lexer& lexer, const TextScope& scope);
IntExpr parseIndex(Lexer& lexer, const TextScope& scope);
Node* parseNodeName(Lexer& lexer, const llvm::StringMap<Node*>& nodes);

}  // namespace vkc
