// Upsampling and grid sampling: each element is a weighted sum of a few neighbours along each axis.

#include "compiler/import/lower/resampling.h"

#include <cmath>

#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

/// One neighbour along one axis. Its position is an Int, which is clamped to the axis.
struct Neighbour {
  Expr position;
  Expr weight = floatLiteral(1);
  /// If false, the neighbour is zero.
  Expr isInside = boolLiteral(true);
};
using Neighbours = std::vector<Neighbour>;

enum class Filter : uint8_t { Nearest, NearestExact, Linear, Cubic };

/// The weighted sum over the last axes of `x`, one for each of `axes`.
Expr blend(const Value& x, const Indices& leading, ArrayRef<Neighbours> axes,
           const Lookups& lookups = {}) {
  if (axes.empty()) return x.at(leading, lookups.operands);
  Expr sum;
  for (const Neighbour& neighbour : axes.front()) {
    Lookups more = lookups;
    const IntExpr index = more.index(neighbour.position, x.extent(leading.size()));
    Expr term =
        where(neighbour.isInside, blend(x, joined(leading, index), axes.drop_front(), more), 0);
    if (axes.front().size() > 1) term = toFloat(term) * neighbour.weight;
    sum = sum ? sum + term : term;
  }
  return sum;
}

/// Keys' cubic convolution kernel with the parameter `a`, at a distance `d` of at most 2.
Expr cubicWeight(const Expr& d, double a) {
  return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a);
}

/// The neighbours of the Float `position`, with no regard to the ends of the axis.
Neighbours neighboursOf(const Expr& position, Filter filter) {
  const Expr below = floor(position);
  const Expr t = position - below;
  const Expr first = toInt(clamp(below, -1e9, 1e9));
  if (filter == Filter::Linear) return {{first, 1 - t}, {first + 1, t}};
  Neighbours neighbours;
  for (int i = -1; i <= 2; ++i) neighbours.push_back({first + i, cubicWeight(abs(t - i), -0.75)});
  return neighbours;
}

/// One axis of an upsampling.
struct Stretch {
  IntExpr from;
  IntExpr to;
  /// The scale factor, or 0 if only the size was given.
  double factor = 0;

  /// The distance in the input from one output to the next, rounded as PyTorch rounds it.
  Expr step() const {
    return factor > 0 ? floatLiteral(static_cast<float>(1 / factor)) : floatOf(from) / floatOf(to);
  }
  /// The same, if the first and the last output fall on the first and the last input.
  Expr alignedStep() const {
    return floatOf((from - 1) * min(to - 1, 1)) / floatOf(max(to - 1, 1));
  }

  /// Set if the size grows by a power of two, for which integer division gives PyTorch's positions.
  std::optional<int64_t> wholeFactor() const {
    for (int64_t candidate = 1; candidate <= 64; candidate *= 2) {
      if (from * candidate == to && (factor == 0 || factor == static_cast<double>(candidate))) {
        return candidate;
      }
    }
    return std::nullopt;
  }

  Neighbours at(const IntExpr& index, Filter filter, bool alignCorners) const {
    const Expr position = floatOf(index);
    if (filter == Filter::Nearest || filter == Filter::NearestExact) {
      if (const std::optional<int64_t> whole = wholeFactor()) {
        return {{indexValue(floorDiv(index, *whole))}};
      }
      return {{toInt((filter == Filter::Nearest ? position : position + 0.5) * step())}};
    }
    if (filter == Filter::Linear && from == to) return {{indexValue(index)}};
    if (alignCorners) return neighboursOf(position * alignedStep(), filter);
    const Expr source = (position + 0.5) * step() - 0.5;
    return neighboursOf(filter == Filter::Linear ? maximum(source, 0) : source, filter);
  }
};

IntExpr scaledSize(const IntExpr& size, double factor) {
  refuseUnless(factor > 0 && factor * static_cast<double>(size.max()) <= kMaxInt,
               "a scale factor is out of range");
  if (size.isConstant()) return static_cast<int64_t>(static_cast<double>(size.offset()) * factor);
  constexpr int64_t kDenominator = 64;
  const double numerator = factor * kDenominator;
  refuseUnless(numerator == std::trunc(numerator),
               "with a dynamic size, a scale factor must be a multiple of 1/64; give the size");
  return floorDiv(size * static_cast<int64_t>(numerator), kDenominator);
}

/// The `.vec` overloads have a size or a list of factors; the others a size and a factor an axis.
std::vector<Stretch> readStretches(const Arguments& args, unsigned rank, bool interpolates) {
  const Value x = args.tensor(0);
  refuseUnless(x.rank() == rank + 2, "the input has the wrong number of dimensions");
  refuseUnless(!interpolates || x.type() == ScalarType::Float || x.dtype == DType::U8,
               "it needs a floating type, or uint8");
  std::vector<double> factors;
  for (unsigned i = interpolates ? 3 : 2; i < args.count(); ++i) {
    const std::vector<double> given = args.has(i) ? args.reals(i) : std::vector<double>{0};
    factors.insert(factors.end(), given.begin(), given.end());
  }
  factors.resize(rank);
  std::vector<Stretch> stretches;
  for (unsigned axis = 0; axis < rank; ++axis) {
    const IntExpr& from = x.extent(axis + 2);
    const IntExpr to = args.has(1) ? args.perAxis(1, rank)[axis] : scaledSize(from, factors[axis]);
    stretches.push_back({from, to, factors[axis]});
  }
  return stretches;
}

/// A uint8 image is rounded after each axis, the last one first, as PyTorch does it.
Expr asPixel(const Expr& value, DType dtype) {
  return dtype == DType::U8 ? clamp(floor(value + 0.5), 0, 255) : value;
}

Value interpolateBytes(Builder& b, Value x, ArrayRef<Stretch> stretches, Filter filter,
                       bool alignCorners) {
  for (unsigned axis = x.rank() - 1; axis >= 2; --axis) {
    const Stretch& stretch = stretches[axis - 2];
    x = b.map(x.dtype, replaced(x.shape(), axis, stretch.to), [&](const Indices& at) {
      std::vector<Neighbours> axes = {stretch.at(at[axis], filter, alignCorners)};
      for (const IntExpr& index : removed(at, 0, axis + 1)) axes.push_back({{indexValue(index)}});
      return asPixel(toFloat(blend(x, removed(at, axis, at.size() - axis), axes)), x.dtype);
    });
  }
  return x;
}

Lowering upsample(unsigned rank, Filter filter) {
  return [=](Builder& b, const Arguments& args) -> Results {
    const Value x = args.tensor(0);
    const bool interpolates = filter == Filter::Linear || filter == Filter::Cubic;
    const std::vector<Stretch> stretches = readStretches(args, rank, interpolates);
    if (interpolates && x.dtype == DType::U8) {
      return {interpolateBytes(b, x, stretches, filter, args.flag(2))};
    }
    Shape shape = {x.extent(0), x.extent(1)};
    for (const Stretch& stretch : stretches) shape.push_back(stretch.to);
    return {b.map(x.dtype, shape, [&](const Indices& at) {
      std::vector<Neighbours> axes;
      for (unsigned axis = 0; axis < rank; ++axis) {
        axes.push_back(stretches[axis].at(at[axis + 2], filter, interpolates && args.flag(2)));
      }
      return blend(x, {at[0], at[1]}, axes);
    })};
  };
}

/// Resizes one axis with a filter that widens as the axis shrinks.
Value resizeSmoothly(Builder& b, const Value& x, unsigned axis, const Stretch& stretch,
                     Filter filter, bool alignCorners) {
  if (stretch.from == stretch.to) return x;
  const Expr step = alignCorners ? stretch.alignedStep() : stretch.step();
  const Expr width = maximum(step, 1);
  const Expr radius = width * (filter == Filter::Linear ? 1 : 2);
  const IntExpr taps = radius->kind == ExprKind::Literal
                           ? min(stretch.from, static_cast<int64_t>(2 * radius->value) + 2)
                           : stretch.from;
  const auto tap = [&](const IntExpr& index, const IntExpr& offset) -> Neighbour {
    const Expr centre = (floatOf(index) + 0.5) * step;
    const Expr position = maximum(toInt(centre - radius + 0.5), 0) + indexValue(offset);
    const Expr distance = abs(toFloat(position) + 0.5 - centre);
    return {position,
            filter == Filter::Linear ? 1 - distance / width : cubicWeight(distance / width, -0.5),
            (distance < radius) & (position < indexValue(stretch.from))};
  };

  const Space line({stretch.to}, {taps});
  const Neighbour counted = tap(line.outer[0], line.inner[0]);
  const Value total =
      b.reduce(Combiner::Sum, DType::F32, line, where(counted.isInside, counted.weight, 0));
  const Space space(replaced(x.shape(), axis, stretch.to), {taps});
  const Neighbour read = tap(space.outer[axis], space.inner[0]);
  Lookups lookups;
  const IntExpr position = lookups.index(read.position, stretch.from);
  const Expr element = toFloat(x.at(replaced(space.outer, axis, position), lookups.operands));
  return b.reduce(Combiner::Sum, x.dtype, space, where(read.isInside, element * read.weight, 0),
                  asPixel(accumulator(ScalarType::Float) / total.at({space.outer[axis]}), x.dtype));
}

Lowering upsampleWithAntialiasing(Filter filter) {
  return [=](Builder& b, const Arguments& args) -> Results {
    const std::vector<Stretch> stretches = readStretches(args, 2, true);
    const Value rows = resizeSmoothly(b, args.tensor(0), 3, stretches[1], filter, args.flag(2));
    return {resizeSmoothly(b, rows, 2, stretches[0], filter, args.flag(2))};
  };
}

/// One axis of grid_sample.
struct GridAxis {
  enum Padding : uint8_t { Zeros, Border, Reflection };

  Expr size;
  Padding padding;
  bool alignCorners;

  /// From [-1, 1] to a position.
  Expr unnormalize(const Expr& coordinate) const {
    return alignCorners ? (coordinate + 1) * ((size - 1) * 0.5)
                        : (coordinate + 1) * (size * 0.5) - 0.5;
  }

  Expr bringInside(Expr position) const {
    if (padding == Zeros) return position;
    if (padding == Reflection) {
      const double low = alignCorners ? 0 : -0.5;
      const Expr span = alignCorners ? size - 1 : size;
      const Expr phase = binary(ExprKind::Fmod, abs(position - low), span * 2);
      position = where(span > 0, minimum(phase, span * 2 - phase) + low, 0);
    }
    return clamp(position, 0, size - 1);
  }

  Neighbours at(const Expr& coordinate, Filter filter) const {
    const Expr position = unnormalize(coordinate);
    Neighbours neighbours;
    if (filter == Filter::Cubic) {
      neighbours = neighboursOf(position, filter);
      for (Neighbour& one : neighbours) one.position = toInt(bringInside(toFloat(one.position)));
    } else if (filter == Filter::Linear) {
      neighbours = neighboursOf(bringInside(position), filter);
    } else {
      neighbours = {{toInt(unary(ExprKind::Round, bringInside(position)))}};
    }
    for (Neighbour& one : neighbours) {
      one.isInside = (one.position >= 0) & (one.position < toInt(size));
    }
    return neighbours;
  }
};

Results gridSample(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Value grid = args.tensor(1);
  refuseUnless((x.rank() == 4 || x.rank() == 5) && grid.rank() == x.rank(),
               "the input and the grid must both have 4 or 5 dimensions");
  const unsigned rank = x.rank() - 2;
  const int64_t mode = args.integer(2);
  const Filter filter = mode == 0 ? Filter::Linear : mode == 1 ? Filter::Nearest : Filter::Cubic;
  const int64_t padding = args.integer(3);
  refuseUnless(padding >= GridAxis::Zeros && padding <= GridAxis::Reflection, "unknown padding");
  b.requireEqual(x.extent(0), grid.extent(0), "the batch sizes");
  const Shape shape = inserted(removed(grid.shape(), rank + 1), 1, x.extent(1));
  return {b.map(x.dtype, shape, [&](const Indices& at) {
    std::vector<Neighbours> axes;
    for (unsigned axis = 0; axis < rank; ++axis) {
      const GridAxis geometry{floatOf(x.extent(axis + 2)), static_cast<GridAxis::Padding>(padding),
                              args.flag(4)};
      // The grid lists its coordinates from the last axis back.
      const Expr coordinate = grid.at(joined(removed(at, 1), IntExpr(rank - 1 - axis)));
      axes.push_back(geometry.at(toFloat(coordinate), filter));
    }
    return blend(x, {at[0], at[1]}, axes);
  })};
}

}  // namespace

Expr sampleBilinear(const Value& image, const Indices& leading, const Expr& y, const Expr& x,
                    const Lookups& lookups) {
  std::vector<Neighbours> axes;
  for (const Expr& position : {y, x}) {
    const Expr size = indexValue(image.extent(leading.size() + axes.size()));
    for (Neighbour& one : axes.emplace_back(neighboursOf(position, Filter::Linear))) {
      one.isInside = (one.position >= 0) & (one.position < size);
    }
  }
  return blend(image, leading, axes, lookups);
}

void addResampling(OperatorTable& table) {
  const auto add = [&](const std::string& name, const Lowering& lower) {
    table.add({name, name + ".vec"}, lower,
              "Over a dynamic size, a scale factor is a multiple of 1/64. Interpolation takes "
              "floats or uint8, where a pixel may differ slightly from PyTorch's.");
  };
  for (unsigned rank = 1; rank <= 3; ++rank) {
    add(concat("aten.upsample_nearest", rank, "d"), upsample(rank, Filter::Nearest));
    add(concat("aten._upsample_nearest_exact", rank, "d"), upsample(rank, Filter::NearestExact));
  }
  add("aten.upsample_linear1d", upsample(1, Filter::Linear));
  add("aten.upsample_bilinear2d", upsample(2, Filter::Linear));
  add("aten.upsample_trilinear3d", upsample(3, Filter::Linear));
  add("aten.upsample_bicubic2d", upsample(2, Filter::Cubic));
  add("aten._upsample_bilinear2d_aa", upsampleWithAntialiasing(Filter::Linear));
  add("aten._upsample_bicubic2d_aa", upsampleWithAntialiasing(Filter::Cubic));
  table.add({"aten.grid_sampler_2d", "aten.grid_sampler_3d"}, gridSample);
}

}  // namespace vkc::lowering
