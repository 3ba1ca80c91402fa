// A quantised weight is a Map, `to_float(values) * scales`, in the place of the constant. Fusion
// moves it into each reader, so it is never stored, and tied weights stay tied.
#include <map>

#include "compiler/passes/helpers/matching.h"
#include "compiler/passes/helpers/quantizer.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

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

/// Other tables that are read by data, such as a rotary embedding's, are not learned, and are far
/// less forgiving.
bool isEmbedding(const Node& reader, const Expr& table) {
  return table->indices.size() == 2 && table->indices[0].hasLookups() &&
         llvm::any_of(reader.origins, [](const Origin* origin) {
           return llvm::StringRef(origin->op).contains("embedding");
         });
}

/// The constants, in any method, that have the same bytes and shape.
struct Weight {
  std::vector<std::pair<Function*, Node*>> constants;
  std::optional<unsigned> channelAxis;
  bool kept = false;
};

class Quantizer {
 public:
  explicit Quantizer(const PassOptions& options) : options_(options) {}

  void collect(Function& function) {
    for (Node* node : function.nodes()) {
      if (node->primitive == Primitive::Constant) {
        weightOf(*node).constants.emplace_back(&function, node);
      } else if (node->primitive == Primitive::Contract) {
        for (const Expr& operand : node->operands) {
          const Expr load = throughViews(operand);
          if (loadsWeight(load)) addUse(*node, *load->source, outputAxis(*node, load));
        }
      } else if (node->primitive == Primitive::Map) {
        const Expr load = throughViews(node->result);
        if (loadsWeight(load) && isEmbedding(*node, load)) addUse(*node, *load->source, 0);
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
    if (!channelAxis || (isGrouped() && constant.rank() != 2) ||
        data.elementCount() < data.shape()[*channelAxis] * kLeastChannelSize) {
      return;
    }
    Weight& weight = weightOf(constant);
    weight.kept |= comesFrom(reader, options_.keepFp32);
    if (!weight.channelAxis) weight.channelAxis = channelAxis;
  }

  void quantize(const Weight& weight) const {
    const Tensor data = weight.constants.front().second->data;
    const unsigned axis = *weight.channelAxis;
    const std::optional<QuantizedWeight> quantized =
        isGrouped() ? quantizeGroups(data, axis, options_.groupSize) : quantizeChannels(data, axis);
    if (!quantized) return;
    for (auto [function, node] : weight.constants) {
      Node* values = function->add(makeConstant(quantized->values));
      Node* scales = function->add(makeConstant(quantized->scales));
      values->origins = scales->origins = node->origins;
      Indices at = coordinatesOf(node->shape);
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
