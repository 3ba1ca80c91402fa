// Decides what is stored as halves, and where a kernel may multiply in them. Under fp16 that is
// everything but what find_hazards has marked, what the user has named, and what is too small to
// matter to speed.
#include "compiler/passes/helpers/half_limits.h"
#include "compiler/passes/helpers/magnitudes.h"
#include "compiler/passes/helpers/precision_note.h"
#include "compiler/passes/helpers/scatters.h"
#include "compiler/passes/helpers/submodules.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// A reduction over more than this is a statistic, such as a sum of squares, and not a pooling.
constexpr int64_t kLargestPoolingWindow = 25;

bool isFloat(DType dtype) { return scalarTypeOf(dtype) == ScalarType::Float; }

/// A bias, a norm's scale and a statistic have nothing to save, and much to lose.
bool isSlight(const Node& node) {
  if (node.data) return llvm::count_if(node.shape, [](auto& extent) { return extent != 1; }) <= 1;
  return node.primitive == Primitive::Reduce &&
         (node.operands[0]->kind == ExprKind::Mul ||
          elementCount(node.inner).max() > kLargestPoolingWindow);
}

class Narrowing {
 public:
  Narrowing(Module& module, const PassOptions& options)
      : module_(module), options_(options), hazards_(module.states.size()) {
    for (const State& state : module.states) {
      exempt_.push_back(liesIn(state.name, options.keepFp32));
    }
  }

  void run() {
    for (const Function& function : module_.functions) findKeptStates(function);
    for (size_t i = 0; i < module_.states.size(); ++i) {
      State& state = module_.states[i];
      if (!isFloat(state.dtype) || state.dtype == DType::F16 || exempt_[i]) continue;
      if (hazards_[i] == Hazard::None) state.dtype = DType::F16;
      note_.add(hazards_[i], state.name);
    }
    for (const Function& function : module_.functions) narrow(function);
    if (const std::string text = note_.text(module_); !text.empty()) options_.note(text);
  }

 private:
  /// For each id, whether --keep-fp32 names the node or one that reads it.
  std::vector<bool> findExempt(const Function& function) const {
    std::vector<bool> exempt(function.nodes().size());
    for (const Node* node : function.nodes()) {
      if (!node->isComputed() || !comesFrom(*node, options_.keepFp32)) continue;
      exempt[node->id] = true;
      for (const Node* input : node->inputs()) exempt[input->id] = true;
    }
    return exempt;
  }

  void findKeptStates(const Function& function) {
    const std::vector<bool> exempt = findExempt(function);
    const auto keepLike = [&](unsigned state, const Node& node) {
      if (exempt[node.id]) exempt_[state] = true;
      hazards_[state] = std::max(hazards_[state], node.evidence.hazard);
    };
    for (const Node* node : function.nodes()) {
      if (node->primitive == Primitive::State) keepLike(node->index, *node);
    }
    for (const StateUpdate& update : function.stateUpdates) {
      // A scatter writes into the tensor that it reads, so a chain of them has one type.
      const Node* node = update.value;
      for (; node->primitive == Primitive::Scatter; node = baseOf(*node)) {
        keepLike(update.state, *node);
      }
      keepLike(update.state, *node);
    }
  }

  void narrow(const Function& function) {
    std::vector<bool> kept = findExempt(function);
    const std::vector<std::vector<Node*>> users = function.users();
    for (const StateUpdate& update : function.stateUpdates) {
      if (module_.states[update.state].dtype != DType::F16) kept[update.value->id] = true;
    }
    for (Node* node : llvm::reverse(function.nodes())) {
      const Evidence& evidence = node->evidence;
      if (node->primitive == Primitive::Scatter &&
          (kept[node->id] || evidence.hazard != Hazard::None)) {
        kept[baseOf(*node)->id] = true;
      }
      if (kept[node->id] || !(node->isComputed() || node->data) || isSlight(*node)) continue;
      if (evidence.unfitFactors) {
        // Matrix units round the factors of any node that is stored as halves.
        if (node->dtype == DType::F16) node->dtype = DType::F32;
      } else if (evidence.hazard == Hazard::None && isFloat(node->dtype)) {
        node->dtype = DType::F16;
      }
      // Sums that fit may be added to a residual stream that does not.
      node->fitsHalves = options_.halfArithmetic && evidence.sums && fitsHalves(*evidence.sums) &&
                         (evidence.hazard == Hazard::None || evidence.hazard == Hazard::Overflow);
      // An output that is a mere copy will not be made.
      if (isFloat(node->dtype) && node->dtype != DType::F16 && !isCopy(*node)) {
        note_.add(*node, users[node->id]);
      }
    }
  }

  Module& module_;
  const PassOptions& options_;
  PrecisionNote note_;
  /// For each state.
  std::vector<Hazard> hazards_;
  std::vector<bool> exempt_;
};

/// A scatter is stored as the tensor that it writes into, unless it keeps a total there.
DType typeOfScatter(const Node& node) {
  const DType base = baseOf(node)->dtype;
  const bool isHalf = base == DType::F16 && (node.unique || !accumulates(node));
  return isHalf ? base : dtypeOf(scalarTypeOf(base));
}

/// The scatters that lead from an int8 state to its next value write bytes. Any other scatter into
/// bytes may be one into their conversion to a wider type.
void writeBytesInPlace(const Function& function) {
  for (const StateUpdate& update : function.stateUpdates) {
    const Node* start = chainStart(update.value);
    if (start->primitive != Primitive::State || start->dtype != DType::I8 ||
        start->index != update.state) {
      continue;
    }
    for (Node* node = update.value; node != start; node = baseOf(*node)) node->dtype = DType::I8;
  }
}

}  // namespace

Error setPrecision(Module& module, const PassOptions& options) {
  if (options.precision == Precision::Fp16) Narrowing(module, options).run();
  const bool widens = options.precision == Precision::Fp32;
  for (State& state : module.states) {
    // It is stored as the node that updates it is.
    const bool staysNarrow = state.dtype == DType::I8 || (state.dtype == DType::F16 && !widens);
    if (!staysNarrow) state.dtype = dtypeOf(scalarTypeOf(state.dtype));
  }
  for (Function& function : module.functions) {
    for (Node* node : function.nodes()) {
      if (widens && node->isComputed() && node->dtype == DType::F16) node->dtype = DType::F32;
      if (node->primitive == Primitive::State) node->dtype = module.states[node->index].dtype;
      if (node->primitive == Primitive::Scatter) node->dtype = typeOfScatter(*node);
    }
    writeBytesInPlace(function);
  }
  return Error::success();
}

}  // namespace vkc
