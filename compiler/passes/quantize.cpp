// A quantised weight is a Map, `to_float(values) * scales`, in the place of the constant. Fusion
// moves it into each reader, so it is never stored, and tied weights stay tied.
#include <cmath>
#include <map>

#include "compiler/passes/helpers/bit_budget.h"
#include "compiler/passes/helpers/quantizer.h"
#include "compiler/passes/helpers/weighted_quantizer.h"
#include "compiler/passes/helpers/weights.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

namespace vkc {
namespace {

/// Where nothing was measured, a weight of the last layer is taken to matter this many times as
/// much as another: its error reaches the output whole, not as one small part of a residual sum.
constexpr double kLastLayerImportance = 8;

/// The data as the quantisers take it: the matrices of a stack lie one below the other.
struct Channels {
  explicit Channels(const Weight& weight) : data(weight.constant().data), axis(weight.channelAxis) {
    if (!weight.isStack) return;
    const ArrayRef<int64_t> shape = weight.constant().data.shape();
    data = Tensor(data.dtype(), {shape[0] * shape[1], shape[2]}, data.bytes().data(),
                  std::make_shared<Tensor>(data));
    axis /= 2;
  }

  Tensor data;
  unsigned axis;
};

/// `groupSize` matters only if there are several scales to a channel.
void replaceConstants(const Weight& weight, const QuantizedWeight& quantized, int64_t groupSize) {
  const unsigned axis = Channels(weight).axis;
  for (const auto& place : weight.constants) {
    Node* node = place.second;
    const auto element = [&](const Tensor& data, ArrayRef<IntExpr> at) {
      Node* constant = place.first->add(makeConstant(data));
      constant->origins = node->origins;
      return convert(load(constant, at.take_front(constant->rank()).vec()), ScalarType::Float);
    };
    Indices at = coordinatesOf(node->shape);
    if (weight.isStack) at = {at[0] * node->shape[1] + at[1], at[2]};
    std::rotate(at.begin(), at.begin() + axis, at.begin() + axis + 1);
    const Indices group = {at[0], floorDiv(at[1], groupSize)};
    const Expr integer = element(quantized.values, at);
    Expr scale = element(quantized.scales, group);
    if (quantized.units) scale = scale * element(quantized.units, group);

    Node map = makeMap(node->shape, integer * scale);
    map.origins = node->origins;
    map.id = node->id;
    *node = std::move(map);
  }
}

/// In the one format that --quantize names.
void quantizeAlike(ArrayRef<Weight*> weights, const PassOptions& options) {
  for (const auto& each : llvm::enumerate(weights)) {
    options.progress("quantising", each.index(), weights.size());
    Weight& weight = *each.value();
    const auto [data, axis] = Channels(weight);
    const std::optional<QuantizedWeight> quantized =
        options.quantization == Quantization::Q8 ? quantizeChannels(data, axis)
                                                 : quantizeGroups(data, axis, options.groupSize);
    if (quantized) {
      replaceConstants(weight, *quantized, options.groupSize);
    } else {
      weight.exemption = Exemption::Range;
    }
  }
}

/// Gives each matrix the width that does most good, within the average that --bits names.
class Budget {
 public:
  explicit Budget(const PassOptions& options) : options_(options) {}

  Error quantize(ArrayRef<Weight*> weights) {
    for (const auto& each : llvm::enumerate(weights)) {
      options_.progress("weighing", each.index(), weights.size());
      Weight& weight = *each.value();
      const auto count = static_cast<double>(weight.constant().data.elementCount());
      if (weight.isMatrix() ? addMatrix(weight) : addConvolution(weight)) {
        elements_ += count;
      } else {
        weight.exemption = Exemption::Range;
      }
    }
    if (elements_ == 0) return Error::success();

    const std::vector<Claim> claims = claimsOfMatrices();
    double least = size_;
    for (const Claim& claim : claims) least += claim.sizes.front();
    if (least > *options_.bits * elements_) {
      return fail("--bits is too low for this model, whose weights need at least ",
                  llvm::format("%.2f", std::ceil(least / elements_ * 100) / 100),
                  " with their scales", size_ > 0 ? ", since convolutions take 8" : "");
    }
    const std::vector<unsigned> widths = shareBits(claims, *options_.bits * elements_ - least);
    for (size_t i = 0; i < matrices_.size(); ++i) {
      options_.progress("quantising", i, matrices_.size());
      const Weight& weight = *matrices_[i].weight;
      const Channels channels(weight);
      replaceConstants(weight, quantizerOf(weight, channels).quantize(widths[i]),
                       WeightedQuantizer::kGroupSize);
      if (options_.precision == Precision::Fp16) {
        // From three factors, find_hazards would guess at values several times too small.
        const Statistics values = Statistics::of(channels.data);
        for (const auto& place : weight.constants) place.second->evidence.values = values;
      }
      size_ += claims[i].sizes[widths[i] - kLeastBits];
      ++tensorsOfWidth_[widths[i]];
    }
    options_.note(summary());
    return Error::success();
  }

 private:
  struct Matrix {
    const Weight* weight = nullptr;
    double elements = 0;
    bool isMeasured = false;
    WeightedQuantizer::Trial trial;
    ForEachWidth sizes{};
  };

  static WeightedQuantizer quantizerOf(const Weight& weight, const Channels& channels) {
    return {channels.data, channels.axis, weight.constant().evidence.importance.get()};
  }

  bool addMatrix(const Weight& weight) {
    const Channels channels(weight);
    const WeightedQuantizer quantizer = quantizerOf(weight, channels);
    const std::optional<WeightedQuantizer::Trial> trial = quantizer.tryEachWidth();
    if (!trial) return false;
    Matrix matrix{&weight, static_cast<double>(channels.data.elementCount()),
                  quantizer.knowsImportance() && trial->energy > 0, *trial};
    for (unsigned bits = kLeastBits; bits <= kMostBits; ++bits) {
      matrix.sizes[bits - kLeastBits] = quantizer.sizeWith(bits);
    }
    matrices_.push_back(matrix);
    return true;
  }

  bool addConvolution(const Weight& weight) {
    const auto quantized = quantizeChannels(weight.constant().data, weight.channelAxis);
    if (!quantized) return false;
    replaceConstants(weight, *quantized, 1);
    size_ += 8.0 * static_cast<double>(quantized->values.bytes().size() +
                                       quantized->scales.bytes().size());
    ++tensorsOfWidth_[kMostBits];
    return true;
  }

  /// A weight that was not measured is taken to matter as much as the median one that was.
  std::vector<Claim> claimsOfMatrices() const {
    std::vector<double> measured;
    for (const Matrix& matrix : matrices_) {
      if (matrix.isMeasured) measured.push_back(matrix.trial.energy / matrix.elements);
    }
    llvm::sort(measured);
    const double usual = measured.empty() ? 1 : measured[measured.size() / 2];
    std::vector<Claim> claims;
    for (const Matrix& matrix : matrices_) {
      const double guess =
          usual * matrix.elements * (matrix.weight->isLast ? kLastLayerImportance : 1);
      Claim& claim = claims.emplace_back(Claim{matrix.sizes, matrix.trial.errors});
      for (double& loss : claim.losses) loss *= matrix.isMeasured ? matrix.trial.energy : guess;
    }
    return claims;
  }

  std::string summary() const {
    std::vector<std::string> counts;
    for (const auto& [width, count] : tensorsOfWidth_) {
      counts.push_back(concat(count, " with ", width, " bits"));
    }
    const size_t guessed = llvm::count_if(matrices_, [](const Matrix& x) { return !x.isMeasured; });
    const std::string advice =
        guessed == matrices_.size()
            ? "; exporting the model with calibration data would spend them better"
            : concat("; calibration did not reach ", guessed, " of them");
    return concat("quantised to ", llvm::format("%.2f", size_ / elements_),
                  " bits a weight; tensors: ", llvm::join(counts, ", "), guessed ? advice : "");
  }

  const PassOptions& options_;
  std::vector<Matrix> matrices_;
  /// Of all the weights, and the bits of those that have been quantised.
  double elements_ = 0;
  double size_ = 0;
  std::map<unsigned, size_t> tensorsOfWidth_;
};

}  // namespace

Error quantize(Module& module, const PassOptions& options) {
  if (options.quantization == Quantization::None && !options.bits) return Error::success();
  std::vector<Weight> weights = findWeights(module, options);
  const auto isQuantized = [](const Weight& weight) { return weight.exemption == Exemption::None; };
  std::vector<Weight*> suitable;
  for (Weight& weight : llvm::make_filter_range(weights, isQuantized)) suitable.push_back(&weight);
  if (!options.bits) {
    quantizeAlike(suitable, options);
  } else if (Error error = Budget(options).quantize(suitable)) {
    return error;
  }
  if (const std::string text = describeExemptions(weights); !text.empty()) options.note(text);
  // Dq8Q4 still rounds the inputs of layers that came quantised.
  if (llvm::none_of(weights, isQuantized) && options.quantization != Quantization::Dq8Q4) {
    options.warn(concat(options.bits ? "--bits" : "--quantize",
                        " changes nothing: the model has no floating weight that suits it"));
  }
  for (Function& function : module.functions) function.sortNodes();
  return eliminateDeadCode(module, options);
}

}  // namespace vkc
