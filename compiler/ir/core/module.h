// A model: its methods as lists of nodes, and the state that they share.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/core/node.h"

namespace vkc {

/// An integer that the runtime reads: off an input before a run, or from the GPU during it.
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
  /// If set, the symbol is this Int of rank 0, and has no input. The run fails outside `range`.
  Node* value = nullptr;
  /// With `value`: the operator and the line that it comes from, for that error.
  std::string source;
};

constexpr int kNoLoop = -1;
/// The most trips that a loop may have.
constexpr int64_t kMaxTrips = 1 << 20;

struct StageRange {
  unsigned first = 0;
  unsigned end = 0;
};

/// Repeats the nodes that depend on the states which it carries. See stages.h.
struct Loop {
  /// An earlier loop, in each trip of which it runs.
  int parent = kNoLoop;
  /// An expression of symbols.
  IntExpr trips;
  /// A symbol that is 0 or 1. Each trip that leaves it 1 adds another, up to `limit` in all; the
  /// run fails past that.
  std::optional<unsigned> again;
  int64_t limit = kMaxTrips;
  /// As in Symbol.
  std::string source;
  /// Set by assign_stages.
  StageRange stages;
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

/// A run fails if `value`, an expression of symbols, is negative, as soon as that is known.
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
  /// For a carried state, it holds it after each trip of this loop instead, or before the first.
  int loop = kNoLoop;
  bool beforeLoop = false;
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
  std::vector<Loop> loops;

  /// Each node comes after those that it loads from, and its id is its position.
  ArrayRef<Node*> nodes() const { return order_; }
  /// Appends a node. Its address never changes.
  Node* add(Node node);
  /// Sets the order, and frees the nodes that are left out. A pass that inserts nodes adds them,
  /// and ends with this or with sortNodes.
  void setNodes(std::vector<Node*> order);
  /// Moves each node that is loaded too early to just before its first user.
  void sortNodes();

  /// The references to nodes that make them live: outputs, checks, state updates and symbols.
  std::vector<Node**> roots();
  std::vector<const Node*> roots() const;
  /// For each id, the nodes that load from that node, in order and once each.
  std::vector<std::vector<Node*>> users() const;

 private:
  /// In the order of `order_`.
  std::vector<std::unique_ptr<Node>> storage_;
  std::vector<Node*> order_;
};

/// A tensor that persists between runs, or between the trips of a loop.
struct State {
  std::string name;
  DType dtype = DType::F32;
  /// Static, unless it is carried.
  Shape shape;
  /// Absent if it starts as zeros.
  Tensor initial;
  /// Set by tag_memory_meta; every method uses the same.
  std::optional<Layout> layout;
  /// One loop of one function has it, with an update before the loop and one after each trip.
  bool carried = false;
};

struct Module {
  std::vector<Function> functions;
  std::vector<State> states;
  std::deque<Origin> origins;
};

}  // namespace vkc
