// If, Loop and Scan. What is decided when the model is read leaves no control flow in it.

#include "compiler/import/onnx/operators/control_flow.h"

namespace vkc::onnx {
namespace {

/// A loop of no more trips than this is unrolled, so that fusion sees across its trips.
constexpr int64_t kMaxUnrolled = 8;

Values firstOf(const Values& values, size_t count) {
  return {values.begin(), values.begin() + std::min(count, values.size())};
}
Values restOf(const Values& values, size_t count) {
  return {values.begin() + std::min(count, values.size()), values.end()};
}

Values appended(Values values, const Values& more) {
  llvm::append_range(values, more);
  return values;
}

std::vector<DType> typesOf(const Values& values) {
  std::vector<DType> types;
  for (const Value& value : values) {
    refuseUnless(value.builder != nullptr && value.storedType == nullptr,
                 "a branch or a loop that is decided in the run can pass on only tensors");
    types.push_back(value.dtype());
  }
  return types;
}

Value scalarOf(const Value& x) {
  refuseUnless(x.builder != nullptr, "a condition should be a tensor");
  return reshape(x, {});
}

std::optional<bool> truthOf(const Value& condition) {
  const std::optional<IntExpr> known = condition.builder->elementOf(condition, 0);
  return known && known->isConstant() ? std::optional(*known != 0) : std::nullopt;
}

/// The rows of each output, from the outputs of each trip.
Values stacked(const std::vector<Values>& trips) {
  Values outputs;
  for (size_t i = 0; !trips.empty() && i < trips[0].size(); ++i) {
    Values rows;
    for (const Values& trip : trips) rows.push_back(trip[i]);
    typesOf(rows);
    outputs.push_back(stack(rows, 0));
  }
  return outputs;
}

/// What one trip gives: whether to go on, which may be false, then as a ScanStep does.
using Trip = llvm::function_ref<Values(const Value& number, const Values& carried)>;

Values loopInRun(GraphBuilder& b, const std::optional<IntExpr>& trips, const Value& go,
                 const Values& first, Trip trip) {
  std::vector<DType> types = typesOf(first);
  types.insert(types.begin(), DType::I64);
  const Operand count = trips ? Operand(*trips) : Operand(std::nullopt);
  const Values entered = b.callForMany("control.loop", {count, go, first}, types);
  // The clamp changes nothing, but shows that a slice at the number stays within its tensor.
  const Value number =
      trips ? clamp(entered[0], 0, std::max<int64_t>(trips->max() - 1, 0)) : entered[0];
  const Values given = trip(number, restOf(entered, 1));
  const Values outputs = restOf(given, 1);
  return b.callForMany("control.end_loop",
                       {firstOf(outputs, first.size()), given[0], restOf(outputs, first.size())},
                       typesOf(outputs));
}

Values branch(const Operation& n) {
  const Value condition = scalarOf(n[0]);
  if (const std::optional<bool> holds = truthOf(condition))
    return n.run(n.graph(*holds ? "then_branch" : "else_branch"), {});
  n.b.callForMany("control.if", {condition}, {});
  const Values whenTrue = n.run(n.graph("then_branch"), {});
  const std::vector<DType> types = typesOf(whenTrue);
  n.b.callForMany("control.else", {whenTrue}, {});
  const Values whenFalse = n.run(n.graph("else_branch"), {});
  refuseUnless(types == typesOf(whenFalse), "its branches give different types");
  return n.b.callForMany("control.end_if", {whenFalse}, types);
}

/// Absent if the run decides how many trips there are, or if there is none.
std::optional<Values> unrolledLoop(GraphBuilder& b, int64_t trips, Values carried, Trip trip) {
  std::vector<Values> rows;
  for (int64_t i = 0; i < trips; ++i) {
    const Values given = trip(b.simplified(b.full({}, i, DType::I64)), carried);
    const std::optional<bool> goesOn = given[0] ? truthOf(given[0]) : true;
    if (!goesOn) return std::nullopt;
    rows.push_back(restOf(given, 1 + carried.size()));
    carried = firstOf(restOf(given, 1), carried.size());
    if (!*goesOn) break;
  }
  return rows.empty() ? std::nullopt : std::optional(appended(carried, stacked(rows)));
}

/// Exporters write a `for` loop as one whose body gives back the condition that it is given.
bool passesConditionOn(const GraphProto& body) {
  StringRef name = body.outputs[0].name;
  for (const NodeProto& node : llvm::reverse(body.nodes)) {
    const bool isCopy = qualifiedName(node) == "Identity" && node.inputs.size() == 1;
    if (isCopy && llvm::is_contained(node.outputs, name)) name = node.inputs[0];
  }
  return body.inputs.size() > 1 && name == body.inputs[1].name;
}

Values loop(const Operation& n) {
  const GraphProto& body = n.graph("body");
  const Values first = n.values(2);
  refuseUnless(body.outputs.size() > first.size(), "its body has too few outputs");
  const Value yes = n.b.simplified(n.b.full({}, true, DType::Bool));
  const Value go = n.has(1) ? scalarOf(n[1]) : Value();
  const bool starts = !go || truthOf(go) == true;
  const bool hasCondition = go && !(starts && n.has(0) && passesConditionOn(body));
  const auto trip = [&](const Value& number, const Values& carried) {
    Values given = n.run(body, appended({number, yes}, carried));
    given[0] = hasCondition ? scalarOf(given[0]) : Value();

    return given;
  };

  const std::optional<IntExpr> count =
      n.has(0) ? n.b.elementOf(reshape(n[0], {}), 0) : std::nullopt;
  const bool hasSequence =
      llvm::any_of(first, [](const Value& value) { return value.builder == nullptr; });
  if (starts && count && count->isConstant() && (hasSequence || count->offset() <= kMaxUnrolled)) {
    if (std::optional<Values> results = unrolledLoop(n.b, count->offset(), first, trip))
      return *results;
  }
  // Exporters write the greatest int64 for a loop that only its condition ends.
  const bool isCounted = n.has(0) && !(count && count->range().min >= kMaxInt);
  const bool stacks = body.outputs.size() > 1 + first.size();
  std::optional<IntExpr> trips;
  if (isCounted) trips = max(n.size(0), 0);
  if (!isCounted && stacks) trips = n.boundOfOutput(first.size(), "the most trips");
  return loopInRun(n.b, trips, hasCondition ? go : Value(), first, trip);
}

/// Entry `i` of a list that may be left out for zeros.
int64_t entryOf(const Operation& n, StringRef name, size_t i) {
  const Sizes list = n.integers(name);
  refuseUnless(list.empty() || i < list.size(), "its ", name, " is too short");
  return list.empty() ? 0 : list[i];
}

Values scanOnce(const Operation& n, const Values& operands) {
  const int64_t scanned = n.integer("num_scan_inputs");
  const GraphProto& body = n.graph("body");
  refuseUnless(scanned > 0 && scanned <= std::ssize(operands) &&
                   body.outputs.size() + scanned >= operands.size(),
               "its num_scan_inputs is out of range");
  const size_t states = operands.size() - scanned;
  Values inputs;
  for (const Value& input : restOf(operands, states)) {
    const Value rows = moveAxis(input, entryOf(n, "scan_input_axes", inputs.size()), 0);
    const bool isBackward =
        entryOf(n, n.opset == 8 ? "directions" : "scan_input_directions", inputs.size()) != 0;
    inputs.push_back(isBackward ? flip(rows, 0) : rows);
  }
  Values results =
      scan(firstOf(operands, states), inputs, [&](const Values& carried, const Values& rows) {
        return n.run(body, appended(carried, rows));
      });
  typesOf(results);
  for (size_t i = 0; i + states < results.size(); ++i) {
    Value& output = results[states + i];
    if (entryOf(n, "scan_output_directions", i) != 0) output = flip(output, 0);
    output = moveAxis(output, 0, entryOf(n, "scan_output_axes", i));
  }
  return results;
}

/// At opset 8, every operand has a batch axis in front.
Values scanOperator(const Operation& n) {
  if (n.opset > 8) return scanOnce(n, n.tensors());
  refuseUnless(!n.has(0), "sequence_lens is not supported");
  return scan({}, n.tensors(1),
              [&](const Values&, const Values& rows) { return scanOnce(n, rows); });
}

}  // namespace

Values scan(const Values& first, const Values& inputs, ScanStep step) {
  GraphBuilder& b = *inputs[0].builder;
  const IntExpr length = inputs[0].size(0);
  for (const Value& input : inputs)
    b.requireEqual(input.size(0), length, "the scanned axes must have one length");
  const auto trip = [&](const Value& number, const Values& carried) {
    const std::optional<IntExpr> known = b.elementOf(number, 0);
    Values rows;
    for (const Value& input : inputs)
      rows.push_back(known ? pick(input, 0, *known) : input.call("control.row", {number}));
    return appended({Value()}, step(carried, rows));
  };
  if (length.isConstant() && length.offset() <= kMaxUnrolled) {
    if (std::optional<Values> results = unrolledLoop(b, length.offset(), first, trip))
      return *results;
  }
  return loopInRun(b, length, {}, first, trip);
}

void addControlFlow(OperatorTable& table) {
  table.add("If", branch, "If the run decides it, both branches give tensors of the same ranks.");
  table.add("Loop", loop, "Unless it is unrolled, what it carries keeps its shape.");
  table.add("Scan", scanOperator);
}

}  // namespace vkc::onnx
