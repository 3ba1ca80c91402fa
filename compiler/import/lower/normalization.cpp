// Softmax and the norms. The statistics that some also return are separate nodes, usually dead.

#include "compiler/import/lower/reduction.h"
#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

struct Normalization {
  Normalizer normalizer;
  std::vector<unsigned> axes;
  double epsilon = 0;
};

Value normalize(Builder& b, const Value& x, DType dtype, const Normalization& how,
                const Expr& result = {}) {
  Node node = makeNode(Primitive::Normalize, ScalarType::Float, x.shape(), {},
                       {toFloat(x.at(coordinatesOf(x.shape())))});
  node.normalizer = how.normalizer;
  node.axes = how.axes;
  node.epsilon = how.epsilon;
  return b.add(std::move(node), dtype, result);
}

/// `value * weight + bias`; either may be absent.
Expr affine(Expr value, const Value& weight, const Value& bias, const Indices& at) {
  if (weight) value = value * toFloat(weight.at(at));
  if (bias) value = value + toFloat(bias.at(at));
  return value;
}

/// The normalised tensor, then the mean and the reciprocal of the standard deviation.
Results withStatistics(Builder& b, const Arguments& args, const Value& result, const Value& x,
                       const Reduction& over, double epsilon) {
  if (args.resultCount() < 3) return {result};
  const Value mean = meanOf(b, x, over, args.resultType(1));
  return {result, mean, spreadOf(b, x, mean, over, args.resultType(2), [&](const Expr& sum) {
            return rsqrt(sum / over.count() + epsilon);
          })};
}

Lowering softmax(Normalizer normalizer) {
  return [=](Builder& b, const Arguments& args) -> Results {
    const Value x = args.tensor(0);
    const Value result =
        normalize(b, b.withAnAxis(x), args.resultType(), {normalizer, {args.axis(1, x.rank())}});
    return {b.reshape(result, x.shape())};
  };
}

/// The last axes of argument 0, which have the shape that is argument 1.
std::vector<unsigned> trailingAxes(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Shape shape = args.sizes(1);
  refuseUnless(!shape.empty() && shape.size() <= x.rank(), "it cannot normalise ", x.shape(),
               " over ", shape);
  const unsigned first = x.rank() - shape.size();
  b.requireShape(x, joined(removed(x.shape(), first, shape.size()), shape));
  return axisRange(first, x.rank());
}

Results layerNorm(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Normalization how{Normalizer::Standardize, trailingAxes(b, args), args.real(4)};
  const Expr result =
      affine(accumulator(ScalarType::Float), args.optionalTensor(2), args.optionalTensor(3),
             removed(coordinatesOf(x.shape()), 0, how.axes[0]));
  return withStatistics(b, args, normalize(b, x, args.resultType(), how, result), x,
                        Reduction(x.shape(), how.axes, true), how.epsilon);
}

Results rmsNorm(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const double defaultEpsilon = x.dtype == DType::F64 ? std::numeric_limits<double>::epsilon()
                                                      : std::numeric_limits<float>::epsilon();
  const Normalization how{Normalizer::RootMeanSquare, trailingAxes(b, args),
                          args.has(3) ? args.real(3) : defaultEpsilon};
  const Expr result = affine(accumulator(ScalarType::Float), args.optionalTensor(2), {},
                             removed(coordinatesOf(x.shape()), 0, how.axes[0]));
  return {normalize(b, x, args.resultType(), how, result)};
}

Results groupNorm(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t groups = args.integer(6);
  const IntExpr perGroup = floorDiv(x.extent(1), groups);
  const Value grouped = b.reshape(x, inserted(removed(x.shape(), 1), 1, {groups, perGroup}));
  const Normalization how{Normalizer::Standardize, axisRange(2, grouped.rank()), args.real(7)};
  const Indices at = coordinatesOf(grouped.shape());
  const Expr result = affine(accumulator(ScalarType::Float), args.optionalTensor(1),
                             args.optionalTensor(2), {at[1] * perGroup + at[2]});
  return withStatistics(b, args,
                        b.reshape(normalize(b, grouped, args.resultType(), how, result), x.shape()),
                        grouped, Reduction(grouped.shape(), how.axes, false), how.epsilon);
}

/// Arguments 3 and 4 are the running mean and variance. The scale and the shift fold to constants.
Results normalizeByRunningStatistics(Builder& b, const Arguments& args, double epsilon) {
  const Value x = args.tensor(0);
  const Value bias = args.optionalTensor(2);
  const Value mean = args.tensor(3);
  const Value variance = args.tensor(4);
  const Value scale = b.map(DType::F32, {x.extent(1)}, [&](const Indices& at) {
    return affine(1 / sqrt(toFloat(variance.at(at)) + epsilon), args.optionalTensor(1), {}, at);
  });
  const Value shift = b.map(DType::F32, {x.extent(1)}, [&](const Indices& at) {
    return affine(-toFloat(mean.at(at)), scale, bias, at);
  });
  Results results = {b.map(args.resultType(), x.shape(), [&](const Indices& at) {
    return affine(toFloat(x.at(at)), scale, shift, {at[1]});
  })};
  for (unsigned i = 1; i < std::min(args.resultCount(), 3U); ++i) {
    results.emplace_back(b.full(args.resultType(i), {0}, floatLiteral(0)));
  }
  return results;
}

std::vector<unsigned> allButChannels(const Value& x) {
  refuseUnless(x.rank() >= 2, "it needs a batch and channels");
  std::vector<unsigned> axes = axisRange(1, x.rank());
  axes[0] = 0;
  return axes;
}

Results normalizeByBatchStatistics(Builder& b, const Arguments& args, double epsilon) {
  const Value x = args.tensor(0);
  const std::vector<unsigned> axes = allButChannels(x);
  const Reduction over(x.shape(), axes, false);
  const Expr result = affine(accumulator(ScalarType::Float), args.optionalTensor(1),
                             args.optionalTensor(2), {coordinatesOf(x.shape())[1]});
  const Value normalized =
      normalize(b, x, args.resultType(), {Normalizer::Standardize, axes, epsilon}, result);
  return withStatistics(b, args, normalized, x, over, epsilon);
}

/// The functional form also returns the new running mean and variance.
Results batchNorm(Builder& b, const Arguments& args) {
  const bool training = args.flag(5);
  Results results = training ? normalizeByBatchStatistics(b, args, args.real(7))
                             : normalizeByRunningStatistics(b, args, args.real(7));
  if (args.resultCount() < 5) return results;
  const Value x = args.tensor(0);
  const Reduction over(x.shape(), allButChannels(x), false);
  const auto updated = [&](unsigned i, const Expr& fresh) {
    const Expr running = toFloat(args.tensor(i).at(over.space.outer));
    return training ? running * (1 - args.real(6)) + fresh * args.real(6) : running;
  };
  const Value mean = meanOf(b, x, over, DType::F32);
  const Value variance = spreadOf(b, x, mean, over, DType::F32,
                                  [&](const Expr& sum) { return sum / (over.count() - 1); });
  for (const auto& [i, fresh] : {std::pair(3U, mean), {4U, variance}}) {
    results.emplace_back(
        b.full(args.resultType(i), over.space.shape, updated(i, fresh.at(over.space.outer))));
  }
  return results;
}

}  // namespace

void addNormalization(OperatorTable& table) {
  table.add({"aten._softmax"}, softmax(Normalizer::Softmax));
  table.add({"aten._log_softmax"}, softmax(Normalizer::LogSoftmax));
  table.add({"aten.layer_norm", "aten.native_layer_norm"}, layerNorm);
  table.add({"aten.rms_norm"}, rmsNorm);
  table.add({"aten.native_group_norm"}, groupNorm);
  table.add({"aten._native_batch_norm_legit", "aten._native_batch_norm_legit_functional"},
            batchNorm);
  table.add({"aten._native_batch_norm_legit_no_training"}, [](Builder& b, const Arguments& args) {
    return normalizeByRunningStatistics(b, args, args.real(6));
  });
  table.add({"aten._native_batch_norm_legit.no_stats"}, [](Builder& b, const Arguments& args) {
    return normalizeByBatchStatistics(b, args, args.real(5));
  });
}

}  // namespace vkc::lowering
