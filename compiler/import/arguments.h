// The arguments of one call, by their positions in the operator's schema.
#pragma once

#include "compiler/import/aten_graph.h"
#include "compiler/import/value.h"

namespace vkc::lowering {

class Builder;

/// Each accessor refuses an argument of another kind. Where a list is wanted, None is an empty one
/// and a lone number is a list of one.
class Arguments {
 public:
  using Resolver = llvm::function_ref<Item(aten::ValueId)>;

  Arguments(Builder& b, const aten::Method& method, const aten::Call& call, Resolver resolve)
      : b_(b), method_(method), call_(call), resolve_(resolve) {}

  unsigned count() const { return call_.arguments.size(); }
  bool has(unsigned i) const { return at(i).kind != aten::Argument::None; }
  bool isTensor(unsigned i) const { return at(i).kind == aten::Argument::Value && item(i).tensor; }
  bool isText(unsigned i) const { return at(i).kind == aten::Argument::String; }
  /// Whether an argument or a result is a complex tensor.
  bool hasComplex() const;

  Item item(unsigned i) const;
  std::vector<Item> items(unsigned i) const;
  Value tensor(unsigned i) const;
  Value optionalTensor(unsigned i) const { return has(i) ? tensor(i) : Value(); }
  /// A None in the list is a false Value.
  std::vector<Value> optionalTensors(unsigned i) const;
  std::vector<Value> tensors(unsigned i) const;

  Number number(unsigned i) const;
  Number number(unsigned i, int64_t otherwise) const;
  /// Integers that may depend on the symbols. One that the GPU computes becomes a symbol.
  IntExpr size(unsigned i) const;
  Shape sizes(unsigned i) const;
  /// The same, for the end of a slice: a literal that is too large saturates.
  IntExpr bound(unsigned i) const;

  // Literals.
  int64_t integer(unsigned i) const;
  std::vector<int64_t> integers(unsigned i) const;
  double real(unsigned i) const;
  std::vector<double> reals(unsigned i) const;
  /// None is false.
  bool flag(unsigned i) const { return has(i) && real(i) != 0; }
  /// None is empty.
  llvm::StringRef text(unsigned i) const;
  DType type(unsigned i) const;

  /// A possibly negative dimension of a tensor of `rank`. None is 0.
  unsigned axis(unsigned i, unsigned rank) const;
  /// A list of them, in its own order and without repeats. A tensor of rank 0 has none.
  std::vector<unsigned> axes(unsigned i, unsigned rank) const;
  /// A value for each of `rank` dimensions, from a list of one or of that many, or `otherwise`.
  Shape perAxis(unsigned i, unsigned rank, const Shape& otherwise = {}) const;

  unsigned resultCount() const { return call_.results.size(); }
  const aten::Value& result(unsigned i = 0) const;
  /// PyTorch's type for a result, after promotion.
  DType resultType(unsigned i = 0) const;

  /// What a value of the graph is, and the same call with other things in the values' place.
  Item resolve(aten::ValueId id) const { return resolve_(id); }
  Arguments resolvedBy(Resolver resolve) const { return {b_, method_, call_, resolve}; }

 private:
  const aten::Argument& at(unsigned i) const;
  ArrayRef<aten::Argument> list(unsigned i) const;
  Item itemOf(const aten::Argument& argument) const;

  Builder& b_;
  const aten::Method& method_;
  const aten::Call& call_;
  Resolver resolve_;
};

}  // namespace vkc::lowering
