#include "compiler/ir/core/verify.h"

#include <set>

#include "compiler/ir/core/attention_mask.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/core/stages.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"

namespace vkc {
namespace {

/// Keeps the first rule that is broken, so that each rule is one line.
class Rules {
 public:
  template <typename... Parts>
  bool require(bool holds, const Parts&... complaint) {
    if (!holds && complaint_.empty()) complaint_ = concat(complaint...);
    return holds;
  }
  Error finish() const { return complaint_.empty() ? Error::success() : fail(complaint_); }

 private:
  std::string complaint_;
};

/// What an integer expression may refer to.
struct Scope {
  ArrayRef<Symbol> symbols;
  ArrayRef<IntExpr> space;
  ArrayRef<Expr> lookups;
};

void checkIndex(const IntExpr& index, const Scope& scope, Rules& rules) {
  for (const IntExpr::Term& term : index.terms()) {
    for (const AtomRef& atom : term.factors) {
      unsigned id = atom->id;
      if (atom->kind == Atom::Symbol) {
        rules.require(id < scope.symbols.size(), "there is no symbol s", id);
      } else if (atom->kind == Atom::Lookup) {
        rules.require(id < scope.lookups.size() && scope.lookups[id]->type == ScalarType::Int,
                      "a lookup must refer to an integer operand");
      } else if (atom->kind == Atom::Coordinate &&
                 rules.require(id < scope.space.size(), "d", id, " cannot be used here")) {
        // The simplifier has relied on the coordinate's extent.
        rules.require(atom->a == scope.space[id] || provablyAtMost(scope.space[id], atom->a), "d",
                      id, " was made for the extent ", atom->a, ", not ", scope.space[id]);
      }
      checkIndex(atom->a, scope, rules);
      checkIndex(atom->b, scope, rules);
    }
  }
}

constexpr unsigned kMostDots = 4;

unsigned operandCountOf(const Node& node) {
  const Primitive primitive = node.primitive;
  if (primitive == Primitive::Dots) return 2 * std::clamp(node.accumulatorCount(), 1U, kMostDots);
  if (primitive <= Primitive::Map) return 0;
  if (primitive == Primitive::Attention) return node.operands.size() > 4 ? 5 : 4;
  return primitive == Primitive::Contract || primitive == Primitive::Scatter ? 2 : 1;
}

class NodeVerifier {
 public:
  NodeVerifier(const Node& node, ArrayRef<Symbol> symbols)
      : node_(node), symbols_(symbols), space_(node.iterationSpace()) {}

  Error verify() {
    rules_.require(node_.rank() <= kMaxRank && node_.inner.size() <= kMaxRank,
                   "the rank is over the limit of ", kMaxRank);
    for (const IntExpr& extent : space_) {
      checkIndex(extent, {symbols_}, rules_);
      rules_.require(extent.max() >= 0, "an extent is negative");
    }
    unsigned operandCount = operandCountOf(node_);
    bool isWhole = rules_.require(node_.operands.size() == operandCount, "it needs ", operandCount,
                                  " operands, not ", node_.operands.size()) &&
                   rules_.require(static_cast<bool>(node_.result) == node_.isComputed(),
                                  "a node has a result if, and only if, it is computed");
    if (isWhole && node_.isComputed()) checkComputed();
    if (node_.primitive == Primitive::Constant &&
        rules_.require(static_cast<bool>(node_.data), "it has no data")) {
      Shape shape(node_.data.shape().begin(), node_.data.shape().end());
      rules_.require(shape == node_.shape, "its data has the shape ", shape);
      rules_.require(scalarTypeOf(node_.data.dtype()) == scalarTypeOf(node_.dtype), "its data is ",
                     nameOf(node_.data.dtype()));
    }
    rules_.require(bitWidth(node_.dtype) >= 8 || node_.primitive == Primitive::Constant,
                   "only a constant may be ", nameOf(node_.dtype));
    rules_.require(!hasPlanes(node_.dtype) || (node_.rank() > 0 && mod(node_.shape.back(), 8) == 0),
                   "the rows of ", nameOf(node_.dtype), " must have a multiple of 8 elements");
    bool hasInner =
        llvm::is_contained(std::array{Primitive::Reduce, Primitive::Contract, Primitive::Dots,
                                      Primitive::Attention, Primitive::Choose, Primitive::Scatter},
                           node_.primitive);
    rules_.require(hasInner || node_.inner.empty(), "it cannot have inner axes");
    if (node_.layout) {
      rules_.require(node_.layout->packedAxis < std::max(node_.rank(), 1U),
                     "its packed axis is not one of its axes");
      rules_.require(node_.layout->block % 4 == 0, "its block is not a multiple of four");
      const DType narrow = node_.layout->narrow.value_or(DType::F32);
      const bool suits = scalarTypeOf(node_.dtype) == ScalarType::Float
                             ? narrow == DType::F16
                             : narrow == DType::U8 || narrow == DType::I8 || narrow == DType::I16;
      rules_.require(!node_.layout->narrow || (suits && node_.layout->storage == Storage::Dense &&
                                               node_.primitive <= Primitive::Map),
                     "only a dense input or map is narrow, in a type of its own kind");
    }
    checkKernel(node_.kernel);
    checkIndex(node_.needed, {symbols_}, rules_);
    return rules_.finish();
  }

 private:
  void checkKernel(const KernelRecord& record) {
    for (const KernelChoice& choice : record.choices)
      checkIndex(choice.enabled, {symbols_}, rules_);
    rules_.require(
        !record.dotAxis || (*record.dotAxis < space_.size() && node_.operands.size() >= 2),
        "its dot axis is not an axis of two operands");
    if (record.wishes.empty()) return;
    const std::vector<Node*> inputs = node_.inputs();
    for (const auto& [input, layout, priority] : record.wishes) {
      rules_.require(input < inputs.size() && inputs[input]->primitive == Primitive::Constant &&
                         layout.packedAxis < std::max(inputs[input]->rank(), 1U) &&
                         layout.block % 4 == 0,
                     "it wants what is not a layout of a constant that it reads");
    }
  }

  void checkExpr(const Expr& root, ArrayRef<IntExpr> space, std::optional<ScalarType> accumulator) {
    if (!rules_.require(root->depth <= kMaxExprDepth, "an expression is too deep")) return;
    walk(root, [&](const Expr& expr) {
      for (const IntExpr& index : expr->indices) {
        checkIndex(index, {symbols_, space, expr->operands}, rules_);
      }
      if (expr->kind == ExprKind::Accumulator) {
        rules_.require(accumulator == expr->type, "acc is misplaced, or of the wrong type");
        rules_.require(expr->value < node_.accumulatorCount(), "it has no acc[",
                       static_cast<unsigned>(expr->value), "]");
      } else if (expr->kind == ExprKind::Load) {
        rules_.require(expr->indices.size() == expr->source->rank(), "a load has ",
                       expr->indices.size(), " indices for rank ", expr->source->rank());
        rules_.require(expr->type == scalarTypeOf(expr->source->dtype),
                       "a load does not have its source's type");
      } else if (expr->kind == ExprKind::Select) {
        rules_.require(expr->operands[0]->type == ScalarType::Bool &&
                           expr->operands[1]->type == expr->operands[2]->type,
                       "select needs a bool and two values of one type");
      } else if (isScalarOp(expr->kind)) {
        const ScalarOpInfo& info = infoOf(expr->kind);
        ScalarType type = expr->operands.front()->type;
        rules_.require(expr->operands.size() == info.operandCount && info.accepts(type) &&
                           expr->operands.back()->type == type,
                       "the operands do not suit ", info.name);
      }
    });
  }

  void checkComputed() {
    rules_.require(node_.dtype == DType::F16 || node_.dtype == DType::I8 ||
                       node_.dtype == DType::I64 ||
                       node_.dtype == dtypeOf(scalarTypeOf(node_.dtype)),
                   "a computed node cannot be ", nameOf(node_.dtype));
    rules_.require(node_.result->type == scalarTypeOf(node_.dtype), "its result is not ",
                   nameOf(node_.dtype));
    std::optional<ScalarType> accumulator;
    if (node_.primitive != Primitive::Map) accumulator = node_.accumulatorType();
    checkExpr(node_.result, node_.shape, accumulator);
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      bool isUpdate = node_.primitive == Primitive::Scatter && i == 1;
      checkExpr(node_.operands[i], space_, isUpdate ? accumulator : std::nullopt);
    }
    switch (node_.primitive) {
      case Primitive::Scan:
        rules_.require(node_.combiner < Combiner::ArgMax, "a scan cannot give positions");
        [[fallthrough]];
      case Primitive::Sort:
        rules_.require(node_.axes.size() == 1, "it needs exactly one axis");
        checkAxes();
        [[fallthrough]];
      case Primitive::Reduce:
        rules_.require(node_.operands[0]->type != ScalarType::Bool, "its operand cannot be bool");
        break;
      case Primitive::Normalize:
        checkAxes();
        [[fallthrough]];
      case Primitive::Contract:
      case Primitive::Dots:
        checkFloatOperands(node_.operands.size());
        break;
      case Primitive::Attention:
        checkAttention();
        break;
      case Primitive::Choose:
        checkChoice();
        break;
      case Primitive::Scatter:
        checkScatter();
        break;
      default:
        break;
    }
  }

  void checkAxes() {
    unsigned least = 0;
    for (unsigned axis : node_.axes) {
      rules_.require(axis >= least && axis < node_.rank(), "its axes must rise, within its rank");
      least = axis + 1;
    }
  }

  void checkFloatOperands(size_t count) {
    for (const Expr& operand : ArrayRef(node_.operands).take_front(count)) {
      rules_.require(operand->type == ScalarType::Float, "its operands must be floats");
    }
  }

  void checkAttention() {
    checkFloatOperands(4);
    rules_.require(filledScoresOf(node_)->type == ScalarType::Bool,
                   "its fifth operand must be a bool");
    if (!rules_.require(node_.rank() >= 2 && node_.rank() <= kMaxRank && node_.inner.size() == 2,
                        "attention needs two inner axes, and a rank of at least two")) {
      return;
    }
    const uint64_t query = uint64_t{1} << (node_.rank() - 2);
    const uint64_t width = query << 1;
    const uint64_t key = query << 2;
    const uint64_t depth = query << 3;
    const std::array forbidden = {width | key, query | width, query | depth, width | depth,
                                  width | depth};
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      rules_.require((node_.operands[i]->axes & forbidden[i]) == 0, "operand ", i,
                     " depends on an axis that is not its own");
    }
    if (node_.visibleKeys) {
      checkIndex(*node_.visibleKeys, {symbols_, ArrayRef<IntExpr>(node_.shape).drop_back()},
                 rules_);
    }
  }

  void checkChoice() {
    const Shape& inner = node_.inner;
    rules_.require(node_.rank() == 1 && inner.size() == 2 && inner[0] == inner[1] &&
                       inner[0].max() <= kMaxCandidates,
                   "it needs one axis, and two equal inner axes of at most ", kMaxCandidates);
    rules_.require(node_.operands[0]->type == ScalarType::Bool && !dependsOn(node_.operands[0], 0),
                   "its operand must be a bool of the inner axes");
  }

  void checkScatter() {
    const Expr& target = node_.operands[0];
    rules_.require(target->kind == ExprKind::Load && target->source->shape == node_.shape &&
                       target->type == scalarTypeOf(node_.dtype),
                   "its first operand must load from a tensor of its own type and shape");
    rules_.require(node_.operands[1]->type == target->type, "its update has the wrong type");
    uint64_t resultAxes = (uint64_t{1} << std::min(node_.rank(), kMaxRank)) - 1;
    rules_.require(((target->axes | node_.operands[1]->axes) & resultAxes) == 0,
                   "its operands cannot use the result's coordinates");
    rules_.require(node_.result->kind == ExprKind::Accumulator, "it cannot have an epilogue");
  }

  const Node& node_;
  ArrayRef<Symbol> symbols_;
  Shape space_;
  Rules rules_;
};

bool belongsTo(const Node* node, const Function& function) {
  return node != nullptr && node->id < function.nodes().size() &&
         function.nodes()[node->id] == node;
}

bool fitsState(const Node& node, size_t index, const Module& module) {
  return index < module.states.size() && node.shape == module.states[index].shape &&
         scalarTypeOf(node.dtype) == scalarTypeOf(module.states[index].dtype);
}

/// The rules that tie a node to its function and module.
Error verifyLinks(const Node& node, const Function& function, const Module& module) {
  Rules rules;
  for (const Node* input : node.inputs()) {
    rules.require(belongsTo(input, function) && input->id < node.id,
                  "it loads from a node that does not come before it");
  }
  if (node.primitive == Primitive::Input) {
    rules.require(node.index < function.inputs.size() && function.inputs[node.index].node == &node,
                  "it is not input ", node.index);
  }
  if (node.primitive == Primitive::State) {
    rules.require(fitsState(node, node.index, module), "its type is not its state's");
  }
  const bool isCarried = node.primitive == Primitive::State && node.index < module.states.size() &&
                         module.states[node.index].carried;
  rules.require(isCarried ? loopCarrying(function, node) != kNoLoop : !node.afterLoop,
                "no loop carries it");
  unsigned index = node.placement.index;
  switch (node.placement.space) {
    case Placement::State:
      if (rules.require(fitsState(node, index, module), "it does not fit its place in state")) {
        rules.require(!node.layout || node.layout == module.states[index].layout,
                      "its layout is not its state's");
      }
      break;
    case Placement::Input:
      rules.require(index < function.inputs.size(), "there is no input ", index);
      break;
    case Placement::Output:
      rules.require(index < function.outputs.size(), "there is no output ", index);
      break;
    case Placement::Check:
      rules.require(index < function.checks.size(), "there is no check ", index);
      break;
    case Placement::Readback:
      rules.require(index < function.symbols.size() && function.symbols[index].value == &node,
                    "it is not the value of symbol ", index);
      break;
    default:
      break;
  }
  return rules.finish();
}

Error verifyInterface(const Function& function, const Module& module) {
  Rules rules;
  for (const Port& port : llvm::concat<const Port>(function.inputs, function.outputs)) {
    if (!rules.require(belongsTo(port.node, function), "'", port.name, "' has no node")) {
      return rules.finish();
    }
    rules.require(scalarTypeOf(port.dtype) == scalarTypeOf(port.node->dtype), "'", port.name,
                  "' is ", nameOf(port.dtype), ", but its node is ", nameOf(port.node->dtype));
  }
  for (size_t i = 0; i < function.inputs.size(); ++i) {
    const Node& node = *function.inputs[i].node;
    rules.require(node.primitive == Primitive::Input && node.index == i, "input ", i,
                  " has the wrong node");
  }
  for (const Symbol& symbol : function.symbols) {
    rules.require(symbol.range.min <= symbol.range.max && symbol.scale != 0, "symbol '",
                  symbol.name, "' has an empty range or a scale of 0");
    if (const Node* value = symbol.value) {
      rules.require(belongsTo(value, function) && value->rank() == 0 &&
                        scalarTypeOf(value->dtype) == ScalarType::Int && !symbol.fromData,
                    "symbol '", symbol.name, "' must be an integer of rank 0");
      continue;
    }
    const Node* input =
        symbol.input < function.inputs.size() ? function.inputs[symbol.input].node : nullptr;
    rules.require(
        input != nullptr && (symbol.fromData ? scalarTypeOf(input->dtype) == ScalarType::Int
                                             : symbol.position < input->rank()),
        "symbol '", symbol.name, "' cannot be read off input ", symbol.input);
  }
  for (const Condition& condition : function.conditions) {
    checkIndex(condition.value, {function.symbols}, rules);
  }
  for (const Check& check : function.checks) {
    rules.require(belongsTo(check.fault, function) && check.fault->dtype == DType::Bool &&
                      check.fault->rank() == 0,
                  "a check needs a bool of rank 0");
  }
  std::set<std::pair<unsigned, bool>> updated;
  for (const StateUpdate& update : function.stateUpdates) {
    if (rules.require(
            belongsTo(update.value, function) && fitsState(*update.value, update.state, module),
            "an update does not have its state's type")) {
      rules.require(updated.emplace(update.state, update.beforeLoop).second,
                    "a state is updated twice");
      const auto isOtherHalf = [&](const StateUpdate& other) {
        return other.state == update.state && other.loop == update.loop &&
               other.beforeLoop != update.beforeLoop;
      };
      rules.require(module.states[update.state].carried
                        ? update.loop != kNoLoop && update.loop < std::ssize(function.loops) &&
                              llvm::any_of(function.stateUpdates, isOtherHalf)
                        : update.loop == kNoLoop && !update.beforeLoop,
                    "a carried state, and no other, has an update before a loop and one in it");
    }
  }
  return rules.finish();
}

Error verifyStages(const Function& function) {
  if (!hasStages(function)) return Error::success();
  Rules rules;
  for (const Loop& loop : function.loops) {
    checkIndex(loop.trips, {function.symbols}, rules);
    rules.require(loop.parent < &loop - function.loops.data(), "a loop comes before its parent");
    rules.require(loop.limit > 0 && loop.limit <= kMaxTrips, "a loop's limit must be from 1 to ",
                  kMaxTrips);
    const Symbol* again = loop.again ? &function.symbols[*loop.again] : nullptr;
    rules.require(again == nullptr || (again->range.min >= 0 && again->range.max <= 1),
                  "the symbol that repeats a loop must be 0 or 1");
  }
  if (Error error = rules.finish()) return error;
  if (Error error = planStages(function).takeError()) return error;
  const std::vector<int> loopOf = findLoops(function);
  for (const Port& port : llvm::concat<const Port>(function.inputs, function.outputs)) {
    rules.require(loopOf[port.node->id] == kNoLoop, "'", port.name, "' is in a loop");
  }
  for (const Port& port : function.inputs) {
    for (const unsigned id : symbolsOf(*port.node)) {
      rules.require(function.symbols[id].value == nullptr, "an input has a computed size");
    }
  }
  for (const StateUpdate& update : function.stateUpdates) {
    rules.require(update.loop != kNoLoop || loopOf[update.value->id] == kNoLoop,
                  "the next value of a state is in a loop");
  }
  return rules.finish();
}

Error verifyFunction(const Function& function, const Module& module) {
  unsigned position = 0;
  for (const Node* node : function.nodes()) {
    Error error = node->id == position++ ? verifyLinks(*node, function, module)
                                         : fail("its id is not its position");
    if (!error) error = verifyNode(*node, function.symbols);
    if (error) {
      return fail(nameOf(node->primitive), " ", describe(*node), ": ", toString(std::move(error)));
    }
  }
  if (Error error = verifyInterface(function, module)) return error;
  return verifyStages(function);
}

}  // namespace

Error verifyNode(const Node& node, ArrayRef<Symbol> symbols) {
  return NodeVerifier(node, symbols).verify();
}

Error verifyModule(const Module& module) {
  for (const State& state : module.states) {
    if (!state.carried && !isStatic(state.shape)) {
      return fail("state '", state.name, "' has a dynamic shape");
    }
    if (state.initial && state.initial.shape().vec() != maxExtents(state.shape)) {
      return fail("the initial value of state '", state.name, "' has the wrong shape");
    }
    if (state.layout && state.layout->packedAxis >= std::max<size_t>(state.shape.size(), 1)) {
      return fail("the packed axis of state '", state.name, "' is not one of its axes");
    }
  }
  llvm::StringSet<> names;
  for (const Function& function : module.functions) {
    if (!names.insert(function.name).second) {
      return fail("two methods are named '", function.name, "'");
    }
    if (Error error = verifyFunction(function, module)) {
      return fail("method '", function.name, "': ", toString(std::move(error)));
    }
  }
  return Error::success();
}

}  // namespace vkc
