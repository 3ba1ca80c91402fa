#include "compiler/import/onnx/caches.h"

#include "compiler/import/onnx/dimensions.h"

namespace vkc::onnx {
namespace {

constexpr llvm::StringLiteral kMask = "attention_mask";

/// "past_key_values.0.key" and "present.0.key" both give ".0.key".
std::optional<StringRef> layerOf(StringRef name, StringRef tense) {
  if (!name.consume_front(tense)) return std::nullopt;
  name.consume_front("_key_values");
  return name;
}

/// A cache ends in [batch, heads, length, width].
bool isBatchOrLength(size_t axis, size_t rank) { return axis + 4 == rank || axis + 2 == rank; }

bool canGrow(const ValueInfoProto& past) {
  // An encoder's keys do not grow, and come from another model.
  return past.type != nullptr && past.shape && past.shape->size() >= 4 &&
         !past.shape->end()[-2].size && !past.name.contains("encoder") &&
         !past.name.contains("cross");
}

/// The state of this name, which every method shares.
Value stateOf(GraphBuilder& b, StringRef name, DType dtype, const Shape& shape) {
  std::vector<State>& states = b.graph().states;
  const unsigned index =
      llvm::find_if(states, [&](const State& state) { return state.name == name; }) -
      states.begin();
  if (index == states.size()) states.push_back({name.str(), dtype, shape});
  return b.add({.name = name.str(), .dtype = dtype, .shape = shape, .state = index});
}

void setState(GraphBuilder& b, const Value& state, const Value& contents) {
  const std::optional<unsigned> index = b.method().values[state.id].state;
  if (index) b.method().stateUpdates.push_back({*index, contents.id});
}

/// Fails a run whose mask counts tokens that no earlier run has stored.
void checkContinuity(GraphBuilder& b, const Value& mask, const IntExpr& added) {
  const Value stored = stateOf(b, "cached_tokens", DType::I32, {});
  const Value count = sum(cast(mask > 0, DType::I32), {1}).call("aten.amax");
  const Value follows = count - added <= stored;
  check(follows, "attention_mask is longer than the cached tokens and the new ones together");
  setState(b, stored, where(follows, count, 0));
}

}  // namespace

Caches::Caches(const GraphProto& graph, const ImportOptions& options) {
  bool hasMask = false;
  bool areAllPaired = true;
  for (const ValueInfoProto& input : graph.inputs) {
    const size_t rank = input.shape ? input.shape->size() : 0;
    const bool isGiven = options.constants.count(input.name.str()) != 0;
    const bool isTokens = input.name == "input_ids" || input.name == "inputs_embeds";
    if (isTokens && rank >= 2 && !isGiven) tokens_ = &input;
    hasMask |= input.name == kMask && rank == 2;
    const std::optional<StringRef> layer = layerOf(input.name, "past");
    if (!layer) continue;
    const auto present = llvm::find_if(graph.outputs, [&](const ValueInfoProto& output) {
      return layerOf(output.name, "present") == layer;
    });
    areAllPaired &= present != graph.outputs.end() && canGrow(input) && !isGiven;
    if (areAllPaired && input.shape) pairs_.push_back({&input, present->name, *input.shape});
  }
  if (!areAllPaired || !hasMask || tokens_ == nullptr || pairs_.size() == graph.outputs.size())
    pairs_.clear();
  for (Pair& pair : pairs_) {
    for (Dimension& dimension : pair.shape) {
      for (const auto& [name, range] : options.dimensions) {
        if (name == dimension.name && range.min == range.max) dimension.size = range.min;
      }
    }
  }
}

bool Caches::has(StringRef name) const {
  return llvm::any_of(
      pairs_, [&](const Pair& pair) { return pair.past->name == name || pair.present == name; });
}

std::string Caches::newTokensIn(const aten::Method& method) const {
  for (const aten::Port& input : method.inputs) {
    const std::optional<Shape>& shape = method.values[input.value].shape;
    if (input.name != tokens_->name || !shape) continue;
    if (const Atom* symbol = (*shape)[1].asAtom()) return method.symbols[symbol->id].name;
  }
  return "";
}

bool Caches::areUnsized() const {
  for (const Pair& pair : pairs_) {
    for (size_t axis = 0; axis < pair.shape.size(); ++axis) {
      if (!pair.shape[axis].size && !isBatchOrLength(axis, pair.shape.size())) return true;
    }
  }
  return false;
}

void Caches::addPasts(GraphBuilder& b, Dimensions& dimensions, Translator::Inputs& inputs) {
  const bool areLeftOut = areUnsized();
  for (Pair& pair : pairs_) {
    inputs[pair.past->name] = areLeftOut ? std::optional(Value()) : std::nullopt;
    pair.state = {};
  }
  const std::optional<Value> mask = inputs[kMask];
  const std::optional<Value> tokens = inputs[tokens_->name];
  if (areLeftOut || !mask || !tokens) return;
  const int64_t batch = staticSize(tokens->size(0), "the batch");
  const IntExpr earlier = mask->size(1) - tokens->size(1);
  b.require(earlier, concat(kMask, " must cover the cached tokens and the new ones"));
  checkContinuity(b, *mask, tokens->size(1));

  for (Pair& pair : pairs_) {
    Shape shape;
    for (const Dimension& dimension : pair.shape) {
      // It may be given, though it follows from the others.
      if (!dimension.name.empty()) dimensions.given(dimension.name.str());
      shape.emplace_back(dimension.size.value_or(batch));
    }
    shape.end()[-2] = mask->size(1).max();
    pair.state = stateOf(b, pair.past->name, computableType(*pair.past->type), shape);
    Value past = firstRows(pair.state, earlier);
    past.whole = std::make_shared<Value>(pair.state);
    inputs[pair.past->name] = past;
  }
}

void Caches::update(GraphBuilder& b, StringRef name, const Value& present) {
  for (Pair& pair : pairs_) {
    if (pair.present != name) continue;
    refuseUnless(present.builder != nullptr && present.rank() == std::ssize(pair.shape),
                 "it is not a tensor of the rank of '", pair.past->name, "'");
    if (pair.state) {
      setState(b, pair.state,
               present.whole ? *present.whole : writtenAt(pair.state, -2, 0, present));
      continue;
    }
    for (int64_t axis = 0; axis < present.rank(); ++axis) {
      if (!isBatchOrLength(axis, pair.shape.size()))
        pair.shape[axis].size = present.size(axis).constant();
    }
  }
}

}  // namespace vkc::onnx
