#include "compiler/passes/helpers/weights.h"

#include <map>

#include "compiler/passes/helpers/matching.h"
#include "compiler/passes/helpers/views.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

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
    // The channels of a transposed convolution come second. Its phases, after them, share a scale.
    if (axis == 1) break;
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

/// Whether `user` makes floats of constant integers, so that what else it reads is their scales.
bool dequantizes(const Node* user) {
  return user->primitive == Primitive::Map && llvm::any_of(user->inputs(), [](const Node* input) {
           return input->data && isNarrowInteger(input->dtype);
         });
}

class Finder {
 public:
  explicit Finder(const PassOptions& options) : options_(options) {}

  void collect(Function& function) {
    const RowUses rowUses(function);
    const std::vector<std::vector<Node*>> users = function.users();
    const Node* last = nullptr;
    for (Node* node : function.nodes()) {
      if (node->primitive == Primitive::Constant) {
        weightOf(*node).constants.emplace_back(&function, node);
        if (llvm::any_of(users[node->id], dequantizes)) scales_.insert(node);
      } else if (node->primitive == Primitive::Contract) {
        for (const Expr& operand : node->operands) {
          const Expr load = throughViews(operand);
          if (!loadsWeight(load)) continue;
          if (load->indices.size() == 3 && load->indices[0].hasLookups()) {
            weightOf(*load->source).isStack = true;
          }
          addUse(*node, *load->source, outputAxis(*node, load));
          last = load->source;
        }
      } else if (node->primitive == Primitive::Map) {
        const Expr load = throughViews(node->result);
        const std::optional<unsigned> axis = isView(*node) ? std::nullopt : lookedUpAxis(load);
        if (axis && rowUses.areThoseOfAnEmbedding(*node)) addUse(*node, *load->source, axis);
      }
    }
    if (last != nullptr) weightOf(*last).isLast = true;
  }

  std::vector<Weight> take() {
    llvm::erase_if(weights_, [&](const Weight& weight) {
      const Node& node = weight.constant();
      const auto isLong = [](const IntExpr& extent) { return extent.max() > 1; };
      return weight.exemption != Exemption::None &&
             (scalarTypeOf(node.dtype) != ScalarType::Float || scales_.count(&node) != 0 ||
              llvm::count_if(node.shape, isLong) < 2);
    });
    return std::move(weights_);
  }

 private:
  Weight& weightOf(const Node& constant) {
    const Tensor& data = constant.data;
    const auto [found, isNew] = positions_.try_emplace(
        {data.bytes().data(), data.dtype(), data.shape().vec()}, weights_.size());
    return isNew ? weights_.emplace_back() : weights_[found->second];
  }

  Exemption exemptionOf(const Node& reader, const Weight& weight, unsigned channelAxis) const {
    const Tensor& data = weight.constant().data;
    const bool needsMatrix = !options_.bits && options_.quantization != Quantization::Q8;
    if (needsMatrix && !weight.isMatrix()) return Exemption::NoMatrix;
    if (data.elementCount() < data.shape()[channelAxis] * kLeastChannelSize) {
      return Exemption::FewInputs;
    }
    return comesFrom(reader, options_.keepFp32) ? Exemption::Kept : Exemption::None;
  }

  /// The first reader that suits gives the axis, and any that is kept keeps the weight.
  void addUse(const Node& reader, const Node& constant, std::optional<unsigned> channelAxis) {
    Weight& weight = weightOf(constant);
    if (!channelAxis || weight.exemption == Exemption::Kept) return;
    const Exemption exemption = exemptionOf(reader, weight, *channelAxis);
    if (weight.exemption == Exemption::None && exemption != Exemption::Kept) return;
    weight.exemption = exemption;
    weight.channelAxis = *channelAxis;
  }

  const PassOptions& options_;
  std::vector<Weight> weights_;
  std::map<std::tuple<const uint8_t*, DType, std::vector<int64_t>>, size_t> positions_;
  llvm::DenseSet<const Node*> scales_;
};

llvm::StringRef reasonFor(Exemption exemption) {
  switch (exemption) {
    case Exemption::Kept:
      return "that --keep-fp32 names";
    case Exemption::NoLayer:
      return "that no linear layer, convolution or embedding reads";
    case Exemption::FewInputs:
      return "with under 16 elements to a channel";
    case Exemption::NoMatrix:
      return "of convolutions, which need q8";
    case Exemption::Range:
      return "with values that are not finite, or too large or small for the scales";
    case Exemption::None:
      break;
  }
  llvm_unreachable("not an exemption");
}

/// A constant has the origin of the first call that reads it.
llvm::StringRef nameOf(const Weight& weight) {
  if (weight.constant().origins.empty()) return "";
  const Origin& origin = *weight.constant().origins.front();
  if (!origin.modulePath.empty()) return origin.modulePath;
  return origin.sourceLine.empty() ? origin.name : origin.sourceLine;
}

}  // namespace

std::vector<Weight> findWeights(Module& module, const PassOptions& options) {
  Finder finder(options);
  for (Function& function : module.functions) finder.collect(function);
  return finder.take();
}

std::string describeExemptions(ArrayRef<Weight> weights) {
  constexpr size_t kMostNames = 2;
  std::map<Exemption, std::vector<llvm::StringRef>> names;
  size_t count = 0;
  uint64_t bytes = 0;
  for (const Weight& weight : weights) {
    if (weight.exemption == Exemption::None) continue;
    names[weight.exemption].push_back(nameOf(weight));
    ++count;
    bytes += weight.constant().data.bytes().size();
  }
  if (count == 0) return "";
  std::vector<std::string> clauses;
  for (const auto& [exemption, all] : names) {
    llvm::SetVector<llvm::StringRef> distinct(all.begin(), all.end());
    distinct.remove("");
    const std::string listed = llvm::join(distinct.getArrayRef().take_front(kMostNames), ", ");
    const std::string places = concat(" (", listed, distinct.size() > kMostNames ? ", ...)" : ")");
    clauses.push_back(
        concat(all.size(), ' ', reasonFor(exemption), distinct.empty() ? "" : places));
  }
  return concat("left ", count, count == 1 ? " tensor" : " tensors", " of ",
                llvm::divideCeil(bytes, 1024), " KiB unquantised: ", llvm::join(clauses, "; "));
}

}  // namespace vkc
