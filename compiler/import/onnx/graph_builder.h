// Appends ATen calls to a method. Each is lowered at once, so its result has a shape.
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/import/aten_graph.h"
#include "compiler/import/onnx/model.h"
#include "compiler/import/value.h"

namespace vkc::lowering {
class StepwiseLowering;
}

namespace vkc::onnx {

class GraphBuilder;
class KnownValues;
struct Operand;
struct Value;
using Values = std::vector<Value>;
using Operands = std::initializer_list<Operand>;

/// A tensor or a sequence of them. It is false for an optional input that is left out.
struct Value {
  GraphBuilder* builder = nullptr;
  aten::ValueId id = 0;
  lowering::Value lowered;
  /// Set if ONNX's type is one that is storage only.
  const ElementType* storedType = nullptr;
  /// A cheaper way to this integer tensor cast to float32, if there is one.
  std::shared_ptr<const Value> asFloat;
  /// Set for a cache: the longer tensor whose first rows these are, which has room for more.
  std::shared_ptr<const Value> whole;
  /// Set for a sequence, which has none of the above.
  std::shared_ptr<const Values> sequence;

  explicit operator bool() const { return builder != nullptr || sequence; }
  DType dtype() const { return lowered.dtype; }
  const ElementType& type() const { return storedType ? *storedType : elementTypeOf(dtype()); }
  bool isFloat() const { return lowered.type() == ScalarType::Float; }
  const Shape& shape() const { return lowered.shape(); }
  int64_t rank() const { return lowered.rank(); }
  /// A negative axis counts from the end, here and in every function that takes one.
  unsigned axis(int64_t given) const;
  const IntExpr& size(int64_t given) const { return shape()[axis(given)]; }

  /// Calls `op` with this tensor and then `others`. The result has its type, or `dtype`.
  Value call(StringRef op, Operands others = {}) const;
  Value call(StringRef op, Operands others, DType dtype) const;
};

/// An argument of an ATen call. std::nullopt and a false Value are None.
struct Operand {
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(std::nullopt_t /*none*/) {}
  Operand(const Value& value);
  Operand(const Values& values);
  Operand(bool flag) : argument{aten::Argument::Bool, flag ? 1 : 0} {}
  template <std::integral Integer>
  Operand(Integer integer) : argument{aten::Argument::Int, static_cast<int64_t>(integer)} {}
  Operand(double real) : argument{aten::Argument::Float, 0, real} {}
  Operand(StringRef text) : argument{aten::Argument::String, 0, 0, text.str()} {}
  Operand(const char* text) : Operand(StringRef(text)) {}
  Operand(const IntExpr& size) : argument{aten::Argument::Int}, sizes{size} {}
  Operand(Shape list) : argument{aten::Argument::List}, sizes(std::move(list)) {}
  Operand(const Sizes& list) : Operand(Shape(list.begin(), list.end())) {}
  // NOLINTEND(google-explicit-constructor)

  aten::Argument argument;
  /// The integer, or those of the list.
  Shape sizes;
};

/// Each member may throw a Refusal.
class GraphBuilder {
 public:
  /// Appends a method to `graph`, which must get no other while this is in use.
  explicit GraphBuilder(aten::Graph& graph);
  ~GraphBuilder();

  aten::Graph& graph() { return graph_; }
  aten::Method& method() { return method_; }
  /// The calls that follow are for this node.
  void setOrigin(Origin origin) { origin_ = std::move(origin); }
  const Origin& origin() const { return origin_; }

  /// The symbols of `shape` must be the method's, and no call may have been made.
  Value addInput(StringRef name, DType dtype, Shape shape);
  /// Any other value that no call gives, such as a state.
  Value add(aten::Value value);
  /// Drops the calls that nothing needs, such as those behind a shape.
  void finish();

  /// `op` is as `vkc ops` lists it, but may lack ".default".
  Value call(StringRef op, ArrayRef<Operand> operands, DType dtype);
  /// `bounds` are for the size that the call finds in its data, if it finds one.
  Values callForMany(StringRef op, ArrayRef<Operand> operands, ArrayRef<DType> dtypes,
                     std::optional<Range> bounds = std::nullopt);
  Value callForComplex(StringRef op, ArrayRef<Operand> operands, DType partType);

  Value constant(const Tensor& data);
  Value full(const Shape& shape, const Operand& value, DType dtype);
  /// 0, 1, ... up to `count`.
  Value arange(const IntExpr& count, DType dtype = DType::I64);
  /// A vector of these elements.
  Value vectorOf(const Shape& elements, DType dtype = DType::I64);

  /// Refuses the node if `margin` is always negative, and the run if it is negative then.
  void require(const IntExpr& margin, const std::string& message);
  void requireEqual(const IntExpr& a, const IntExpr& b, const std::string& message);

  /// The elements of `x` if it is a constant, or follows from constants with little work.
  Tensor constantOf(const Value& x);
  /// An element of a tensor of a static shape, if it is whole and follows from the symbols.
  std::optional<IntExpr> elementOf(const Value& x, int64_t position);
  /// The same for a tensor of any shape, if all its elements are known to be equal.
  std::optional<IntExpr> commonElementOf(const Value& x);
  /// The elements of an integer tensor as one formula of its coordinates, if one is found.
  std::optional<IntExpr> formulaOf(const Value& x);
  /// Bounds on the elements of an integer tensor, if tight ones are proved.
  std::optional<Range> boundsOf(const Value& x);
  /// An element of an integer tensor as a new symbol. A run fails if it is beyond `bounds`.
  IntExpr sizeFromData(const Value& x, int64_t position, StringRef name, Range bounds);
  /// `x`, but free of the calls behind it if it is small and all its elements are known.
  Value simplified(const Value& x);

 private:
  aten::ValueId append(aten::Value value);
  aten::Argument argumentOf(const Operand& operand);
  std::vector<lowering::Item> emit(StringRef op, ArrayRef<Operand> operands,
                                   ArrayRef<aten::Value> results);

  aten::Graph& graph_;
  aten::Method& method_;
  Origin origin_;
  std::unique_ptr<lowering::StepwiseLowering> lowering_;
  std::unique_ptr<KnownValues> known_;
  /// For each call, whether later calls may rest on it without reading its results: it adds a
  /// symbol or a condition, or it begins or ends a branch or a loop.
  std::vector<bool> hasEffect_;
};

}  // namespace vkc::onnx
