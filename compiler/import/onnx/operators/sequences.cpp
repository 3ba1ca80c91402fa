// Sequences and optional values. They exist only while the model is read: a sequence is a list
// of tensors whose length is known then, and an empty optional is a false Value.

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

Value sequenceOf(Values items) { return {.sequence = std::make_shared<Values>(std::move(items))}; }

/// Input `i` as a position among `count`, which may count from the end.
int64_t positionIn(const Operation& n, unsigned i, int64_t count, int64_t last) {
  const int64_t given = n.has(i) ? n.integer(i) : last;
  refuseUnless(given >= -count && given <= last && last >= 0, "the position ", given,
               " is out of range for ", count, " tensors");
  return given < 0 ? given + count : given;
}

Value insert(const Operation& n) {
  Values items = n.sequence(0);
  items.insert(items.begin() + positionIn(n, 2, std::ssize(items), std::ssize(items)), n[1]);
  return sequenceOf(std::move(items));
}

Value erase(const Operation& n) {
  Values items = n.sequence(0);
  items.erase(items.begin() + positionIn(n, 1, std::ssize(items), std::ssize(items) - 1));
  return sequenceOf(std::move(items));
}

Value splitToSequence(const Operation& n) {
  constexpr int64_t kMaxItems = 1 << 14;
  const unsigned axis = n[0].axis(n.integer("axis", 0));
  if (n.has(1) && n[1].rank() > 0) {
    const Shape lengths = n.sizes(1);
    return sequenceOf(n.b.callForMany("aten.split_with_sizes", {n[0], lengths, axis},
                                      std::vector<DType>(lengths.size(), n[0].dtype())));
  }
  const IntExpr each = n.has(1) ? n.size(1) : 1;
  const int64_t count = staticSize(ceilDiv(n[0].size(axis), each), "the length of a sequence");
  refuseUnless(count <= kMaxItems, "a sequence has more than ", kMaxItems, " tensors");
  Values items;
  for (int64_t i = 0; i < count; ++i) {
    items.push_back(n.has(1) || n.flag("keepdims", true)
                        ? slice(n[0], axis, each * i, each * (i + 1))
                        : pick(n[0], axis, i));
  }
  return sequenceOf(std::move(items));
}

Values sequenceMap(const Operation& n) {
  const GraphProto& body = n.graph("body");
  const size_t count = n.sequence(0).size();
  std::vector<Values> lists(body.outputs.size());
  for (size_t i = 0; i < count; ++i) {
    Values inputs = n.values();
    for (Value& input : inputs) {
      refuseUnless(!input.sequence || input.sequence->size() == count,
                   "its sequences differ in length");
      if (input.sequence) input = Value((*input.sequence)[i]);
    }
    const Values outputs = n.run(body, inputs);
    for (size_t k = 0; k < lists.size(); ++k) {
      refuseUnless(outputs[k].builder != nullptr, "its body should give tensors");
      lists[k].push_back(outputs[k]);
    }
  }
  Values results;
  for (Values& list : lists) results.push_back(sequenceOf(std::move(list)));
  return results;
}

}  // namespace

void addSequences(OperatorTable& table) {
  constexpr llvm::StringLiteral kPosition = "The position is a constant.";
  table.add("SequenceEmpty", [](const Operation&) { return sequenceOf({}); });
  table.add("SequenceConstruct", [](const Operation& n) { return sequenceOf(n.tensors()); });
  table.add("SequenceInsert", insert, kPosition);
  table.add("SequenceErase", erase, kPosition);
  table.add(
      "SequenceAt",
      [](const Operation& n) {
        const Values& items = n.sequence(0);
        return items[positionIn(n, 1, std::ssize(items), std::ssize(items) - 1)];
      },
      kPosition);
  table.add("SequenceLength",
            [](const Operation& n) { return n.b.full({}, n.sequence(0).size(), DType::I64); });
  table.add("SequenceMap", sequenceMap);
  table.add("SplitToSequence", splitToSequence, "The number of tensors is static.");
  table.add("ConcatFromSequence", [](const Operation& n) {
    return n.flag("new_axis") ? stack(n.sequence(0), n.integer("axis"))
                              : join(n.sequence(0), n.integer("axis"));
  });
  table.add("Optional", [](const Operation& n) { return n.has(0) ? n.values()[0] : Value(); });
  table.add("OptionalHasElement",
            [](const Operation& n) { return n.b.full({}, n.has(0), DType::Bool); });
  table.add("OptionalGetElement",
            [](const Operation& n) { return n.has(0) ? n.values()[0] : n[0]; });
}

}  // namespace vkc::onnx
