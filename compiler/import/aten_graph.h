// A functional ATen graph in memory: what the reader of each file format yields.
//
// A reader guarantees that every index is in range and that each constant has all its bytes.
// Lowering checks the rest, such as the order of the calls and the kinds of their arguments.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/core/module.h"
#include "compiler/ir/core/statistics.h"

namespace vkc::aten {

/// An index into Method::values.
using ValueId = unsigned;

/// A tensor or a number. It is an input, a constant, a state or the result of one call.
struct Value {
  std::string name;
  /// Absent for a number, such as a size.
  std::optional<DType> dtype;
  /// Then `dtype` is that of each part, and a `constant` has a last axis that holds the two.
  bool isComplex = false;
  /// The name of its element type if that is one that vkc lacks, such as "uint32".
  std::string unsupportedType;
  /// Exact, in terms of Method::symbols. An input must have it. Lowering works out a result's shape
  /// itself, and uses this only to check that, and to go on past a call that it refuses.
  std::optional<Shape> shape;
  /// Set for a constant. Tied weights share their bytes.
  Tensor constant;
  /// Set for what Graph::states[*state] holds when the run starts.
  std::optional<unsigned> state;
  /// The bounds of an integer that is read from a tensor, if any are known.
  std::optional<Range> bounds;
  /// What the exporter saw of a floating tensor, if it ran the method.
  std::optional<Statistics> statistics;
  /// Set for an integer that no call gives, since the reader has worked it out from the symbols.
  std::optional<IntExpr> formula;
  /// For a constant matrix, if the exporter measured it.
  std::shared_ptr<const Importance> importance;
};

struct Argument {
  enum Kind : uint8_t { None, Bool, Int, Float, String, Type, Value, List };

  Kind kind = None;
  /// A Bool, an Int, or the id of a Value.
  int64_t integer = 0;
  double real = 0;
  /// A String, or PyTorch's name for a Type, such as "float32".
  std::string text;
  /// A List, which holds no list.
  std::vector<Argument> items;
};

struct Call {
  /// `origin.op` is a name that `vkc ops` lists.
  Origin origin;
  /// In the order of the operator's schema, with defaults filled in. Any left off the end are None.
  std::vector<Argument> arguments;
  /// A returned list is flattened.
  std::vector<ValueId> results;
};

struct Port {
  std::string name;
  ValueId value = 0;
  /// As in vkc::Port.
  std::string alias;
};

struct StateUpdate {
  unsigned state = 0;
  ValueId value = 0;
};

struct Method {
  std::string name;
  /// The dynamic sizes of the inputs. Lowering adds the integers that are read from their data.
  std::vector<Symbol> symbols;
  std::vector<Value> values;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Call> calls;
  std::vector<StateUpdate> stateUpdates;
};

struct Graph {
  std::vector<Method> methods;
  std::vector<State> states;
};

}  // namespace vkc::aten
