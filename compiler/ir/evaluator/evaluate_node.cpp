// The meaning of each primitive. Sums are taken in double and rounded once.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "compiler/ir/core/attention_mask.h"
#include "compiler/ir/core/combiner.h"
#include "compiler/ir/core/evaluate_scalar.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "compiler/ir/evaluator/expr_program.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

using Axes = std::vector<unsigned>;
using Values = std::vector<Cell>;
using Row = llvm::MutableArrayRef<Cell>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// The most values of one operand that a contraction holds at a time.
constexpr int64_t kTileValues = 1 << 22;

Axes axesBetween(unsigned first, unsigned end) {
  Axes axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Axes join(Axes first, ArrayRef<unsigned> second, ArrayRef<unsigned> third = {}) {
  llvm::append_range(first, second);
  llvm::append_range(first, third);
  return first;
}

double dot(const double* a, const double* b, int64_t count) {
  // Four chains, since each addition waits for the one before it.
  double sum0 = 0;
  double sum1 = 0;
  double sum2 = 0;
  double sum3 = 0;
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    sum0 += a[i] * b[i];
    sum1 += a[i + 1] * b[i + 1];
    sum2 += a[i + 2] * b[i + 2];
    sum3 += a[i + 3] * b[i + 3];
  }
  for (; i < count; ++i) sum0 += a[i] * b[i];
  return (sum0 + sum1) + (sum2 + sum3);
}

/// The order of a sort, in which NaN is the largest.
bool isLess(ScalarType type, Cell a, Cell b) {
  if (type == ScalarType::Int) return integerIn(a) < integerIn(b);
  return !std::isnan(a) && (std::isnan(b) || a < b);
}

Cell cellAt(const Tensor& tensor, int64_t position) {
  const bool isInt = scalarTypeOf(tensor.dtype()) == ScalarType::Int;
  return isInt ? integerCell(tensor.getInteger(position)) : tensor.get(position);
}

/// The state of a Reduce or a Scan along one row.
class Running {
 public:
  explicit Running(const Node& node)
      : combiner_(node.combiner),
        operator_(operatorOf(node.combiner)),
        type_(node.operands[0]->type),
        bits_(integerBitsOf(node)),
        value_(cellOf(type_, identityOf(combiner_, type_)->value)) {}

  void add(Cell x) {
    const bool isInt = type_ == ScalarType::Int;
    if (combiner_ == Combiner::Sum || combiner_ == Combiner::Product) {
      value_ = isInt                        ? evaluateCell(operator_, type_, bits_, value_, x)
               : combiner_ == Combiner::Sum ? value_ + x
                                            : value_ * x;
    } else if (seen_ == 0 || beats(x)) {
      value_ = x;
      position_ = seen_;
    }
    ++seen_;
  }

  int64_t seen() const { return seen_; }
  Cell result() const { return findsPosition(combiner_) ? integerCell(position_) : value_; }

 private:
  bool beats(Cell x) const {
    if (type_ == ScalarType::Float && (std::isnan(value_) || std::isnan(x))) {
      return !std::isnan(value_);
    }
    return operator_ == ExprKind::Max ? isLess(type_, value_, x) : isLess(type_, x, value_);
  }

  Combiner combiner_;
  ExprKind operator_;
  ScalarType type_;
  unsigned bits_;
  Cell value_;
  int64_t position_ = 0;
  int64_t seen_ = 0;
};

void softmax(Row row, bool logarithm) {
  double largest = -kInfinity;
  for (double x : row) largest = std::max(largest, x);
  // One peak's weight of 1 is left out, so that it does not round the others away.
  double peaks = -1;
  double rest = 0;
  for (double x : row) (x - largest == 0 ? peaks : rest) += std::exp(x - largest);
  rest += peaks;
  for (double& x : row) {
    x = logarithm ? x - largest - std::log1p(rest) : std::exp(x - largest) / (1 + rest);
  }
}

/// See Node::withTotals. As in the kernel, the largest of no scores is finite.
void appendTotals(ArrayRef<Cell> scores, Row result) {
  double largest = (kHiddenScore + kLeastVisibleScore) / 2;
  for (double x : scores)
    largest = x == -kInfinity ? largest : std::max({largest, x, kLeastVisibleScore});
  double sum = 0;
  for (double x : scores)
    sum += x == -kInfinity ? 0 : std::exp(std::max(x, kLeastVisibleScore) - largest);
  result.end()[-4] = largest;
  result.end()[-3] = sum;
}

void normalizeRow(const Node& node, Row row) {
  if (node.normalizer == Normalizer::Softmax || node.normalizer == Normalizer::LogSoftmax) {
    softmax(row, node.normalizer == Normalizer::LogSoftmax);
    return;
  }
  auto count = static_cast<double>(row.size());
  if (node.normalizer == Normalizer::Standardize) {
    double mean = std::accumulate(row.begin(), row.end(), 0.0) / count;
    for (double& x : row) x -= mean;
  }
  double meanSquare = std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / count;
  for (double& x : row) x /= std::sqrt(meanSquare + node.epsilon);
}

void scanRow(const Node& node, Row row) {
  Running running(node);
  for (Cell& x : row) {
    running.add(x);
    x = running.result();
  }
}

void sortRow(const Node& node, Row row) {
  std::vector<uint32_t> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  const ScalarType type = node.operands[0]->type;
  std::stable_sort(order.begin(), order.end(), [&](uint32_t i, uint32_t j) {
    return node.descending ? isLess(type, row[j], row[i]) : isLess(type, row[i], row[j]);
  });
  llvm::transform(order, row.begin(), integerCell);
}

class NodeEvaluator {
 public:
  NodeEvaluator(const Node& node, const Environment& environment)
      : node_(node),
        environment_(environment),
        outer_(axesBetween(0, node.rank())),
        inner_(axesBetween(node.rank(), environment.extents.size())),
        result_(node.dtype, ArrayRef<int64_t>(environment.extents).take_front(node.rank()).vec()) {}

  Tensor evaluate() {
    if (result_.elementCount() == 0) return result_;
    if (node_.primitive == Primitive::Scatter) {
      scatter();
      return result_;
    }
    std::vector<Values> accumulators;
    for (unsigned i = 0; node_.primitive != Primitive::Map && i < node_.accumulatorCount(); ++i) {
      accumulate(i);
      accumulators.push_back(std::exchange(accumulators_, {}));
    }
    ExprProgram program(node_.result, outer_, environment_);
    forEachBlock(result_.elementCount(), [&](int64_t first, Row block) {
      llvm::SmallVector<const Cell*, 4> starts;
      for (const Values& values : accumulators) starts.push_back(&values[first]);
      program.run(first, block, starts);
      store(first, block);
    });
    return result_;
  }

 private:
  static void forEachBlock(int64_t count, llvm::function_ref<void(int64_t, Row)> visit) {
    std::array<Cell, ExprProgram::kBlock> block{};
    for (int64_t first = 0; first < count; first += ExprProgram::kBlock) {
      visit(first, Row(block).take_front(count - first));
    }
  }

  int64_t pointCount(ArrayRef<unsigned> axes) const {
    int64_t count = 1;
    for (unsigned axis : axes) count *= environment_.extents[axis];
    return count;
  }

  /// For each point of some of the result's axes, its share of the position in the result.
  std::vector<int64_t> offsetsOf(ArrayRef<unsigned> axes) const {
    std::vector<int64_t> offsets = {0};
    for (unsigned axis : axes) {
      int64_t stride = pointCount(axesBetween(axis + 1, node_.rank()));
      std::vector<int64_t> longer;
      for (int64_t offset : offsets) {
        for (int64_t i = 0; i < environment_.extents[axis]; ++i) {
          longer.push_back(offset + i * stride);
        }
      }
      offsets = std::move(longer);
    }
    return offsets;
  }

  void store(int64_t first, ArrayRef<Cell> values) {
    if (scalarTypeOf(node_.dtype) == ScalarType::Int) {
      for (Cell value : values) result_.setInteger(first++, integerIn(value));
      return;
    }
    if (node_.dtype != DType::F32) {
      for (double value : values) result_.set(first++, value);
      return;
    }
    uint8_t* bytes = result_.mutableBytes().data();
    for (double value : values) {
      auto single = static_cast<float>(value);
      std::memcpy(bytes + first++ * sizeof single, &single, sizeof single);
    }
  }

  void accumulate(size_t number) {
    accumulators_.resize(result_.elementCount());
    switch (node_.primitive) {
      case Primitive::Reduce:
        reduce();
        break;
      case Primitive::Contract:
      case Primitive::Dots:
        contract(node_.operands[2 * number], node_.operands[2 * number + 1]);
        break;
      case Primitive::Attention:
        attend();
        break;
      case Primitive::Normalize:
        transformRows(normalizeRow);
        break;
      case Primitive::Choose:
        choose();
        break;
      case Primitive::Scan:
        transformRows(scanRow);
        break;
      default:
        transformRows(sortRow);
    }
    if (node_.accumulatorType() != ScalarType::Float) return;
    for (double& value : accumulators_) value = static_cast<float>(value);
  }

  void reduce() {
    const Running start(node_);
    std::fill(accumulators_.begin(), accumulators_.end(), start.result());
    int64_t length = pointCount(inner_);
    ExprProgram operand(node_.operands[0], join(outer_, inner_), environment_);
    Running running = start;
    size_t row = 0;
    forEachBlock(pointCount(outer_) * length, [&](int64_t first, Row block) {
      operand.run(first, block);
      for (Cell value : block) {
        running.add(value);
        if (running.seen() < length) continue;
        accumulators_[row++] = running.result();
        running = start;
      }
    });
  }

  void transformRows(void (*transform)(const Node&, Row)) {
    Axes others = outer_;
    llvm::erase_if(others, [&](unsigned axis) { return llvm::is_contained(node_.axes, axis); });
    ExprProgram operand(node_.operands[0], join(others, node_.axes), environment_);
    std::vector<int64_t> columns = offsetsOf(node_.axes);
    Values row(columns.size());
    int64_t first = 0;
    for (int64_t start : offsetsOf(others)) {
      operand.run(first, row);
      first += static_cast<int64_t>(row.size());
      transform(node_, row);
      for (size_t i = 0; i < row.size(); ++i) accumulators_[start + columns[i]] = row[i];
    }
  }

  /// A batch of matrix products, so that an operand is not evaluated again along the axes that it
  /// does not depend on.
  void contract(const Expr& first, const Expr& second) {
    Axes batch;
    Axes rows;
    Axes columns;
    for (unsigned axis : outer_) {
      bool inLeft = (first->axes >> axis & 1) != 0;
      bool inRight = (second->axes >> axis & 1) != 0;
      (!inRight ? rows : inLeft ? batch : columns).push_back(axis);
    }
    int64_t depth = pointCount(inner_);
    if (depth == 0) return;
    ExprProgram left(first, join(batch, rows, inner_), environment_);
    ExprProgram right(second, join(batch, columns, inner_), environment_);
    std::vector<int64_t> batchAt = offsetsOf(batch);
    std::vector<int64_t> rowAt = offsetsOf(rows);
    std::vector<int64_t> columnAt = offsetsOf(columns);
    int64_t rowCount = pointCount(rows);
    int64_t columnCount = pointCount(columns);
    int64_t tile = std::max<int64_t>(kTileValues / depth, 1);
    Values leftTile;
    Values rightTile;
    for (int64_t b = 0; b < pointCount(batch); ++b) {
      for (int64_t row = 0; row < rowCount; row += tile) {
        int64_t height = std::min(tile, rowCount - row);
        leftTile.resize(height * depth);
        left.run((b * rowCount + row) * depth, leftTile);
        // Few enough columns to stay in the cache while the rows stream past.
        int64_t strip = std::max<int64_t>(tile / 128, 1);
        for (int64_t column = 0; column < columnCount; column += strip) {
          int64_t width = std::min(strip, columnCount - column);
          rightTile.resize(width * depth);
          right.run((b * columnCount + column) * depth, rightTile);
          for (int64_t i = 0; i < height; ++i) {
            for (int64_t j = 0; j < width; ++j) {
              accumulators_[batchAt[b] + rowAt[row + i] + columnAt[column + j]] =
                  dot(&leftTile[i * depth], &rightTile[j * depth], depth);
            }
          }
        }
      }
    }
  }

  void attend() {
    const unsigned queryAxis = node_.rank() - 2;
    const unsigned valueAxis = queryAxis + 1;
    const unsigned keyAxis = queryAxis + 2;
    const unsigned depthAxis = queryAxis + 3;
    const Axes batch = axesBetween(0, queryAxis);
    const int64_t queryCount = environment_.extents[queryAxis];
    const int64_t width = environment_.extents[valueAxis];
    const int64_t keyCount = environment_.extents[keyAxis];
    const int64_t depth = environment_.extents[depthAxis];
    ExprProgram queries(node_.operands[0], join(batch, {queryAxis, depthAxis}), environment_);
    ExprProgram keys(node_.operands[1], join(batch, {keyAxis, depthAxis}), environment_);
    ExprProgram values(node_.operands[2], join(batch, {valueAxis, keyAxis}), environment_);
    ExprProgram mask(node_.operands[3], join(batch, {queryAxis, keyAxis}), environment_);
    ExprProgram fills(filledScoresOf(node_), join(batch, {queryAxis, keyAxis}), environment_);
    ExprProgram limits(indexValue(node_.visibleKeys.value_or(keyCount)), join(batch, {queryAxis}),
                       environment_);
    Values query(depth);
    Values key(keyCount * depth);
    Values value(width * keyCount);
    Values weights;
    Values filled(keyCount);
    for (int64_t b = 0; b < pointCount(batch); ++b) {
      keys.run(b * keyCount * depth, key);
      values.run(b * width * keyCount, value);
      for (int64_t row = b * queryCount; row < (b + 1) * queryCount; ++row) {
        Cell limit = 0;
        limits.run(row, limit);
        int64_t visible = std::clamp<int64_t>(integerIn(limit), 0, keyCount);
        weights.resize(visible);
        mask.run(row * keyCount, weights);
        fills.run(row * keyCount, filled);
        queries.run(row * depth, query);
        for (int64_t k = 0; k < visible; ++k) {
          if (filled[k] != 0) continue;
          weights[k] += node_.scale * dot(query.data(), key.data() + k * depth, depth);
        }
        if (node_.withTotals) appendTotals(weights, Row(accumulators_).slice(row * width, width));
        if (llvm::all_of(weights, [](double score) { return score == -kInfinity; })) continue;
        softmax(weights, /*logarithm=*/false);
        for (int64_t i = 0; i < width - (node_.withTotals ? 4 : 0); ++i) {
          accumulators_[row * width + i] = dot(weights.data(), &value[i * keyCount], visible);
        }
      }
    }
  }

  void choose() {
    const int64_t count = environment_.extents[1];
    ExprProgram excludes(node_.operands[0], inner_, environment_);
    std::vector<int64_t> chosen;
    for (int64_t i = 0; i < count && chosen.size() < accumulators_.size(); ++i) {
      const auto isExcludedBy = [&](int64_t other) {
        Cell excluded = 0;
        excludes.run(i * count + other, excluded);
        return excluded != 0;
      };
      if (!isExcludedBy(i) && llvm::none_of(chosen, isExcludedBy)) chosen.push_back(i);
    }
    chosen.resize(accumulators_.size(), -1);
    llvm::transform(chosen, accumulators_.begin(), integerCell);
  }

  void scatter() {
    Tensor before = environment_.valueOf(*node_.operands[0]->source);
    if (before.dtype() == result_.dtype()) {
      llvm::copy(before.bytes(), result_.mutableBytes().begin());
    } else {
      for (int64_t i = 0; i < before.elementCount(); ++i) store(i, cellAt(before, i));
    }
    ExprProgram target(node_.operands[0], inner_, environment_);
    ExprProgram update(node_.operands[1], inner_, environment_);
    std::vector<int64_t> positions(pointCount(inner_));
    target.locate(0, positions);
    for (size_t point = 0; point < positions.size(); ++point) {
      if (positions[point] < 0) continue;
      Cell current = cellAt(result_, positions[point]);
      Cell next = 0;
      update.run(static_cast<int64_t>(point), next, &current);
      store(positions[point], next);
    }
  }

  const Node& node_;
  const Environment& environment_;
  const Axes outer_;
  const Axes inner_;
  Tensor result_;
  /// The accumulator that is being computed, at each element of the result.
  Values accumulators_;
};

}  // namespace

Tensor evaluateNode(const Node& node, llvm::function_ref<Tensor(const Node&)> valueOf,
                    ArrayRef<int64_t> symbols) {
  if (node.primitive == Primitive::Constant) return withType(node.data, node.dtype);
  if (!node.isComputed()) return valueOf(node);
  Environment environment{valueOf, symbols, integerBitsOf(node)};
  for (const IntExpr& extent : node.iterationSpace()) {
    int64_t value = extent.evaluate([&](const Atom& symbol) { return symbols[symbol.id]; });
    environment.extents.push_back(std::max<int64_t>(value, 0));
  }
  return NodeEvaluator(node, environment).evaluate();
}

Tensor evaluateConstant(const Node& node) {
  return evaluateNode(node, [](const Node& input) { return input.data; });
}

}  // namespace vkc
