#include "compiler/passes/helpers/feedback.h"

#include <array>

#include "compiler/ir/core/rewrite.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

struct Vertex {
  std::vector<const Vertex*> next;
};

}  // namespace
}  // namespace vkc

template <>
struct llvm::GraphTraits<const vkc::Vertex*> {
  using NodeRef = const vkc::Vertex*;
  using ChildIteratorType = std::vector<NodeRef>::const_iterator;
  // NOLINTBEGIN(readability-identifier-naming): LLVM names these.
  static NodeRef getEntryNode(NodeRef entry) { return entry; }
  static ChildIteratorType child_begin(NodeRef vertex) { return vertex->next.begin(); }
  static ChildIteratorType child_end(NodeRef vertex) { return vertex->next.end(); }
  // NOLINTEND(readability-identifier-naming)
};

namespace vkc {
namespace {

/// The most that is done to a value on one path. A set of paths has a bit for each kind.
enum Path : uint8_t { kMoved = 1, kLinear = 2, kDamped = 4 };
using Paths = unsigned;

Paths after(Paths paths, Path step) {
  const Paths milder = paths & (step - 1U);
  return (paths & ~milder) | (milder != 0 ? step : 0U);
}

Path stepOf(ExprKind kind) {
  using enum ExprKind;
  if (llvm::is_contained(std::array{Select, RoundToF16, RoundToBF16}, kind)) return kMoved;
  return llvm::is_contained(std::array{Add, Sub, Mul, Div, Neg, Min, Max}, kind) ? kLinear
                                                                                 : kDamped;
}

struct Edge {
  unsigned from = 0;
  unsigned to = 0;
  Paths paths = kMoved;
};

/// Adds an edge for each float that flows into `root`, and gives the paths of the accumulator.
Paths addEdges(const Expr& root, Paths atRoot, unsigned firstVertex, const Node& node,
               std::vector<Edge>& edges) {
  llvm::DenseMap<const ExprNode*, Paths> reached = {{root.get(), atRoot}};
  Paths ofAccumulator = 0;
  std::vector<Expr> parts;
  walk(root, [&](const Expr& expr) { parts.push_back(expr); });
  for (const Expr& expr : llvm::reverse(parts)) {
    const Paths paths = reached.lookup(expr.get());
    if (paths == 0 || expr->type != ScalarType::Float) continue;
    if (expr->kind == ExprKind::Accumulator) ofAccumulator |= paths;
    if (expr->source != nullptr) {
      edges.push_back({firstVertex + expr->source->id, firstVertex + node.id, paths});
    }
    for (const Expr& operand : expr->operands) {
      reached[operand.get()] |= after(paths, stepOf(expr->kind));
    }
  }
  return ofAccumulator;
}

void addEdges(const Node& node, unsigned firstVertex, std::vector<Edge>& edges) {
  const auto add = [&](const Expr& root, Paths paths) {
    return addEdges(root, paths, firstVertex, node, edges);
  };
  const Paths paths = add(node.result, kMoved);
  if (node.primitive == Primitive::Scatter) {
    add(node.operands[0], kMoved | add(node.operands[1], kMoved));
  } else if (node.primitive != Primitive::Attention) {
    // One buffer may be the cache of every layer, and so seem to feed itself through attention.
    const Path step = node.primitive == Primitive::Normalize ? kDamped : kLinear;
    for (const Expr& operand : node.operands) add(operand, after(paths, step));
  }
}

/// The nodes on a cycle of `allowed` paths that does more than move a value.
llvm::DenseSet<const Node*> onCycles(ArrayRef<const Node*> nodes, ArrayRef<Edge> edges,
                                     Paths allowed) {
  std::vector<Vertex> vertices(nodes.size() + 1);
  Vertex& entry = vertices.back();
  for (size_t i = 0; i < nodes.size(); ++i) entry.next.push_back(&vertices[i]);
  for (const Edge& edge : edges) {
    if ((edge.paths & allowed) != 0) vertices[edge.from].next.push_back(&vertices[edge.to]);
  }
  std::vector<size_t> component(vertices.size());
  size_t count = 0;
  for (auto each = llvm::scc_begin<const Vertex*>(&entry); !each.isAtEnd(); ++each, ++count) {
    for (const Vertex* vertex : *each) component[vertex - vertices.data()] = count;
  }
  std::vector<bool> computes(count);
  for (const Edge& edge : edges) {
    if (component[edge.from] == component[edge.to] && (edge.paths & allowed) > kMoved) {
      computes[component[edge.from]] = true;
    }
  }
  llvm::DenseSet<const Node*> found;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i] != nullptr && computes[component[i]]) found.insert(nodes[i]);
  }
  return found;
}

}  // namespace

Feedback::Feedback(const Module& module) {
  if (module.states.empty()) return;
  // Each state is a vertex too, with no node.
  std::vector<const Node*> vertices(module.states.size());
  std::vector<Edge> edges;
  for (const Function& function : module.functions) {
    const unsigned first = vertices.size();
    for (const Node* node : function.nodes()) {
      vertices.push_back(node);
      if (node->primitive == Primitive::State) edges.push_back({node->index, first + node->id});
      if (node->isComputed()) addEdges(*node, first, edges);
    }
    for (const StateUpdate& update : function.stateUpdates) {
      edges.push_back({first + update.value->id, update.state});
    }
  }
  nodes = onCycles(vertices, edges, kMoved | kLinear | kDamped);
  undamped = onCycles(vertices, edges, kMoved | kLinear);
}

}  // namespace vkc
