#include "compiler/ir/core/module.h"

#include <algorithm>

namespace vkc {

Node* Function::add(Node node) {
  node.id = order_.size();
  order_.push_back(storage_.emplace_back(std::make_unique<Node>(std::move(node))).get());
  return order_.back();
}

void Function::setNodes(std::vector<Node*> order) {
  std::vector<std::unique_ptr<Node>> kept;
  kept.reserve(order.size());
  for (Node* node : order) {
    kept.push_back(std::move(storage_[node->id]));
    node->id = kept.size() - 1;
  }
  storage_ = std::move(kept);
  order_ = std::move(order);
}

void Function::sortNodes() {
  enum Progress : uint8_t { Unseen, Open, Placed };
  std::vector<Progress> progress(order_.size(), Unseen);
  std::vector<Node*> sorted;
  std::vector<Node*> pending(order_.rbegin(), order_.rend());
  while (!pending.empty()) {
    Node* node = pending.back();
    if (progress[node->id] == Unseen) {
      progress[node->id] = Open;
      std::vector<Node*> inputs = node->inputs();
      std::copy_if(inputs.rbegin(), inputs.rend(), std::back_inserter(pending),
                   [&](Node* input) { return progress[input->id] == Unseen; });
      continue;
    }
    if (progress[node->id] == Open) sorted.push_back(node);
    progress[node->id] = Placed;
    pending.pop_back();
  }
  setNodes(std::move(sorted));
}

std::vector<Node**> Function::roots() {
  std::vector<Node**> roots;
  for (Port& output : outputs) roots.push_back(&output.node);
  for (Check& check : checks) roots.push_back(&check.fault);
  for (StateUpdate& update : stateUpdates) roots.push_back(&update.value);
  for (Symbol& symbol : symbols) {
    if (symbol.value != nullptr) roots.push_back(&symbol.value);
  }
  return roots;
}

std::vector<const Node*> Function::roots() const {
  std::vector<const Node*> nodes;
  for (Node** root : const_cast<Function*>(this)->roots()) nodes.push_back(*root);
  return nodes;
}

std::vector<std::vector<Node*>> Function::users() const {
  std::vector<std::vector<Node*>> users(order_.size());
  for (Node* node : order_) {
    for (Node* input : node->inputs()) users[input->id].push_back(node);
  }
  return users;
}

}  // namespace vkc
