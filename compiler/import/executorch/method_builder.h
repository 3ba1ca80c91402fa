// Appends values and calls to one method of the ATen graph.
#pragma once

#include <map>

#include "compiler/import/aten_graph.h"
#include "compiler/import/bytes.h"

namespace vkc::executorch {

using aten::Argument;
using aten::ValueId;
using Arguments = std::vector<Argument>;

inline Argument use(ValueId id) { return {Argument::Value, id}; }
inline Argument integer(int64_t value) { return {Argument::Int, value}; }
inline Argument real(double value) { return {Argument::Float, 0, value}; }
Argument integers(const Sizes& values);

class MethodBuilder {
 public:
  /// Appends a method to `graph`, which must get no other while this is in use.
  MethodBuilder(aten::Graph& graph, std::string name);

  aten::Graph& graph() { return graph_; }
  aten::Method& method() { return method_; }
  aten::Value& operator[](ValueId id) { return method_.values[id]; }
  /// The sizes that the file gives a tensor, which are upper bounds.
  const Sizes& bounds(ValueId id) const { return bounds_[id]; }

  ValueId addNumber();
  /// Lowering works out the shape, and checks it against `bounds` if these are exact.
  ValueId addTensor(DType dtype, const Sizes& bounds, bool isExact);
  ValueId addConstant(const Tensor& data);
  /// A value that is what a state holds when the run starts.
  ValueId addStateValue(unsigned state);
  /// Appends a state to the graph, with `name` made unique. A false `initial` is zeros.
  unsigned addState(const std::string& name, DType dtype, const Sizes& sizes,
                    const Tensor& initial);

  /// Names the place in the file that the following calls come from.
  void setPlace(std::string place) { place_ = std::move(place); }
  const std::string& place() const { return place_; }

  void emit(llvm::StringRef op, Arguments arguments, std::vector<ValueId> results);
  /// The same, for a result that the file does not have.
  Argument compute(llvm::StringRef op, Arguments arguments, DType dtype);
  /// The same, unless an equal call has been made so; gives the result of the first. The arguments
  /// are values and integers.
  ValueId emitOnce(llvm::StringRef op, Arguments arguments, ValueId result);
  /// What `emit` makes once is not reused afterwards, since a run may not have taken this branch.
  void inBranch(llvm::function_ref<void()> emit);
  ValueId cast(ValueId id, DType dtype);

 private:
  aten::Graph& graph_;
  aten::Method& method_;
  std::vector<Sizes> bounds_;
  std::string place_;
  std::map<std::string, ValueId> emitted_;
};

}  // namespace vkc::executorch
