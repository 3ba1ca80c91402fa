// A quantised weight is a Map, `to_float(values) * scales`, in the place of the constant. Fusion
// moves it into each reader, so it is never stored, and tied weights stay tied.
#include <map>

#include "compiler/passes/helpers/matching.h"
#include "compiler/passes/helpers/quantizer.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"

namespace vkc {
namespace {

/// With fewer weights to a channel, their scale takes much of what is saved.
constexpr int64_t kLeastChannelSize = 16;

bool loadsWeight(const Expr& expr) {
  return expr->kind == ExprKind::Load && expr->type == ScalarType::Float &&
         expr->source->primitive == Primitive::Constant && expr->source->rank() >= 2;
}

/// The one axis of the weight along which `reader`, a contraction, does not sum.
std::optional<unsigned> outputAxis(const Node& reader, const Expr& weight) {
  std::optional<unsigned> found;
  for (unsigned axis = 0; axis < weight->indices.size(); ++axis) {
    const uint64_t axes = weight->indices[axis].axes();
    if (axes == 0 || axes >> reader.rank() != 0) continue;
    if (found) return std::nullopt;
    found = axis;
  }
  return found;
}

/// If `load` reads whole rows of a matrix that data chooses: the axis along which it chooses.
std::optional<unsigned> lookedUpAxis(const Expr& load) {
  if (!loadsWeight(load) || load->indices.size() != 2) return std::nullopt;
  const unsigned axis = load->indices[0].hasLookups() ? 0 : 1;
  const IntExpr& column = load->indices[1 - axis];
  const bool readsRows = load->indices[axis].hasLookups() && !column.hasLookups();
  return readsRows && !column.isConstant() ? std::optional(axis) : std::nullopt;
}

/// Tells an embedding from the other tables whose rows are looked up, which forgive rounding far
/// less: a rotary embedding's, which multiply activations element by element, and those that are
/// compared or turned into integers.
class RowUses {
 public:
  explicit RowUses(const Function& function) : users_(function.users()) {}

  bool areThoseOfAnEmbedding(const Node& rows) const {
    // The rows, and the Maps that are made of nothing else.
    llvm::SmallSetVector<const Node*, 8> derived;
    derived.insert(&rows);
    for (size_t i = 0; i < derived.size() && i < kMostDerived; ++i) {
      for (const Node* user : users_[derived[i]->id]) {
        if (user->primitive != Primitive::Map) continue;
        if (scalarTypeOf(user->dtype) != ScalarType::Float) return false;
        const auto isDerived = [&](const Node* input) { return derived.count(input) != 0; };
        if (llvm::all_of(user->inputs(), isDerived)) {
          derived.insert(user);
        } else if (multipliesActivations(*user)) {
          return false;
        }
      }
    }
    return true;
  }

 private:
  static constexpr size_t kMostDerived = 64;

  /// Not by one number for each row, as a padding mask does, nor by weights or other rows.
  static bool multipliesActivations(const Node& map) {
    if (map.result->kind != ExprKind::Mul || map.shape.empty()) return false;
    const auto variesAlongRow = [&](const Expr& x) { return dependsOn(x, map.rank() - 1); };
    const auto isActivation = [](const Expr& factor) {
      const Expr value = throughMaps(factor);
      return value->kind != ExprKind::Load || !value->source->data;
    };
    return llvm::all_of(map.result->operands, variesAlongRow) &&
           llvm::any_of(map.result->operands, isActivation);
  }

  std::vector<std::vector<Node*>> users_;
};

/// The constants, in any method, that have the same bytes and shape.
struct Weight {
  std::vector<std::pair<Function*, Node*>> constants;
  std::optional<unsigned> channelAxis;
  /// Data chooses one of its matrices, as it does an expert of a mixture.
  bool isStack = false;
  bool kept = false;
};

/// The matrices of a stack, one below the other.
Tensor asOneMatrix(const Tensor& stack) {
  const ArrayRef<int64_t> shape = stack.shape();
  return {stack.dtype(),
          {shape[0] * shape[1], shape[2]},
          stack.bytes().data(),
          std::make_shared<Tensor>(stack)};
}

class Quantizer {
 public:
  explicit Quantizer(const PassOptions& options) : options_(options) {}

  void collect(Function& function) {
    const RowUses rowUses(function);
    for (Node* node : function.nodes()) {
      if (node->primitive == Primitive::Constant) {
        weightOf(*node).constants.emplace_back(&function, node);
      } else if (node->primitive == Primitive::Contract) {
        for (const Expr& operand : node->operands) {
          const Expr load = throughViews(operand);
          if (!loadsWeight(load)) continue;
          if (load->indices.size() == 3 && load->indices[0].hasLookups()) {
            weightOf(*load->source).isStack = true;
          }
          addUse(*node, *load->source, outputAxis(*node, load));
        }
      } else if (node->primitive == Primitive::Map) {
        const Expr load = throughViews(node->result);
        const std::optional<unsigned> axis = isView(*node) ? std::nullopt : lookedUpAxis(load);
        if (axis && rowUses.areThoseOfAnEmbedding(*node)) addUse(*node, *load->source, axis);
      }
    }
  }

  void run() {
    llvm::erase_if(weights_,
                   [](const Weight& weight) { return !weight.channelAxis || weight.kept; });
    for (const auto& weight : llvm::enumerate(weights_)) {
      options_.progress("quantising", weight.index(), weights_.size());
      quantize(weight.value());
    }
  }

 private:
  bool isGrouped() const { return options_.quantization != Quantization::Q8; }

  Weight& weightOf(const Node& constant) {
    const Tensor& data = constant.data;
    const auto [found, isNew] = positions_.try_emplace(
        {data.bytes().data(), data.dtype(), data.shape().vec()}, weights_.size());
    return isNew ? weights_.emplace_back() : weights_[found->second];
  }

  void addUse(const Node& reader, const Node& constant, std::optional<unsigned> channelAxis) {
    const Tensor& data = constant.data;
    Weight& weight = weightOf(constant);
    if (!channelAxis || (isGrouped() && constant.rank() != 2 && !weight.isStack) ||
        data.elementCount() < data.shape()[*channelAxis] * kLeastChannelSize) {
      return;
    }
    weight.kept |= comesFrom(reader, options_.keepFp32);
    if (!weight.channelAxis) weight.channelAxis = channelAxis;
  }

  void quantize(const Weight& weight) const {
    const Tensor& stored = weight.constants.front().second->data;
    const Tensor data = weight.isStack ? asOneMatrix(stored) : stored;
    const unsigned axis = weight.isStack ? *weight.channelAxis / 2 : *weight.channelAxis;
    const std::optional<QuantizedWeight> quantized =
        isGrouped() ? quantizeGroups(data, axis, options_.groupSize) : quantizeChannels(data, axis);
    if (!quantized) return;
    for (auto [function, node] : weight.constants) {
      Node* values = function->add(makeConstant(quantized->values));
      Node* scales = function->add(makeConstant(quantized->scales));
      values->origins = scales->origins = node->origins;
      Indices at = coordinatesOf(node->shape);
      if (weight.isStack) at = {at[0] * node->shape[1] + at[1], at[2]};
      std::rotate(at.begin(), at.begin() + axis, at.begin() + axis + 1);
      Indices scaleAt = {at[0]};
      if (isGrouped()) scaleAt.push_back(floorDiv(at[1], options_.groupSize));

      Node map = makeMap(node->shape,
                         convert(load(values, at), ScalarType::Float) * load(scales, scaleAt));
      map.origins = node->origins;
      map.id = node->id;
      *node = std::move(map);
    }
  }

  const PassOptions& options_;
  std::vector<Weight> weights_;
  std::map<std::tuple<const uint8_t*, DType, std::vector<int64_t>>, size_t> positions_;
};

}  // namespace

Error quantize(Module& module, const PassOptions& options) {
  if (options.quantization == Quantization::None) return Error::success();
  Quantizer quantizer(options);
  for (Function& function : module.functions) quantizer.collect(function);
  quantizer.run();
  for (Function& function : module.functions) function.sortNodes();
  return eliminateDeadCode(module, options);
}

}  // namespace vkc
