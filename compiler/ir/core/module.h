// A model: its methods as lists of nodes, and the state that they share.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/core/node.h"

namespace vkc {

/// An integer that the runtime reads off an input before a run.
struct Symbol {
  std::string name;
  Range range;
  unsigned input = 0;
  /// If set, it is the element at row-major `position` of the input. Otherwise dimension
  /// `position` of the input has the extent `scale * symbol + offset`.
  bool fromData = false;
  unsigned position = 0;
  int64_t scale = 1;
  int64_t offset = 0;
};

/// An input or an output, with the type that the app sees.
struct Port {
  std::string name;
  DType dtype = DType::F32;
  Node* node = nullptr;
  /// A second name for an input: the user's own spelling, where `name` has another. Else empty.
  std::string alias;
  /// An input of words that holds a picture, as schema/image_header.h describes.
  bool isImage = false;
};

/// A run is refused before it starts if `value`, an expression of symbols, is negative.
struct Condition {
  IntExpr value;
  std::string message;
};

/// A run fails if `fault`, a Bool of rank 0, is true.
struct Check {
  Node* fault = nullptr;
  std::string message;
};

/// After the run, Module::states[state] holds `value`.
struct StateUpdate {
  unsigned state = 0;
  Node* value = nullptr;
};

class Function {
 public:
  std::string name;
  std::vector<Symbol> symbols;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Condition> conditions;
  std::vector<Check> checks;
  std::vector<StateUpdate> stateUpdates;

  /// Each node comes after those that it loads from, and its id is its position.
  ArrayRef<Node*> nodes() const { return order_; }
  /// Appends a node. Its address never changes.
  Node* add(Node node);
  /// Sets the order, and frees the nodes that are left out. A pass that inserts nodes adds them,
  /// and ends with this or with sortNodes.
  void setNodes(std::vector<Node*> order);
  /// Moves each node that is loaded too early to just before its first user.
  void sortNodes();

  /// The references to nodes that make them live: outputs, checks and state updates.
  std::vector<Node**> roots();
  /// For each id, the nodes that load from that node, in order and once each.
  std::vector<std::vector<Node*>> users() const;

 private:
  /// In the order of `order_`.
  std::vector<std::unique_ptr<Node>> storage_;
  std::vector<Node*> order_;
};

/// A tensor that persists between runs.
struct State {
  std::string name;
  DType dtype = DType::F32;
  /// Static.
  Shape shape;
  /// Absent if it starts as zeros.
  Tensor initial;
  /// Set by tag_memory_meta; every method uses the same.
  std::optional<Layout> layout;
};

struct Module {
  std::vector<Function> functions;
  std::vector<State> states;
  std::deque<Origin> origins;
};

}  // namespace vkc
