#include "compiler/import/onnx/known_values.h"

#include <cmath>
#include <numeric>
#include <set>

#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::onnx {
namespace {

constexpr double kMaxWork = 1 << 20;
constexpr int kMaxSteps = 4096;
constexpr unsigned kMaxDepth = 200;
/// Small enough that a size times such a fraction is exact in float32.
constexpr int64_t kMaxDenominator = 1 << 10;
/// Keeps a formula within what the lowerings take.
constexpr unsigned kMaxAtoms = 64;

bool usesSymbols(const Node& node) {
  bool found = !isStatic(node.iterationSpace()) || node.visibleKeys.value_or(0).hasSymbols();
  const auto visit = [&](const Expr& expr) {
    found |= llvm::any_of(expr->indices, [](const IntExpr& index) { return index.hasSymbols(); });
  };
  for (const Expr& operand : node.operands) walk(operand, visit);
  walk(node.result, visit);
  return found;
}

double magnitudeOf(const IntExpr& formula) {
  const Range range = formula.range();
  return std::max(std::abs(static_cast<double>(range.min)),
                  std::abs(static_cast<double>(range.max)));
}

std::optional<int64_t> positionOf(const Node& node, const Indices& at) {
  if (!isStatic(node.shape) || !isStatic(at)) return std::nullopt;
  for (const auto& [index, extent] : llvm::zip(at, node.shape)) {
    if (index.offset() < 0 || index.offset() >= extent.offset()) return std::nullopt;
  }
  return flatten(at, node.shape).offset();
}

IntExpr truncated(const IntExpr& a, const IntExpr& positive) {
  return floorDiv(max(a, 0), positive) - floorDiv(max(-a, 0), positive);
}

/// The element at `at` of a constant whose integers are evenly spaced, such as a Range.
std::optional<IntExpr> progressionAt(const Node& node, const Indices& at) {
  const Tensor& data = node.data;
  if (!data || scalarTypeOf(data.dtype()) != ScalarType::Int || data.elementCount() < 2)
    return std::nullopt;
  const int64_t first = data.getInteger(0);
  const int64_t second = data.getInteger(1);
  if (!lowering::fitsInt({std::min(first, second), std::max(first, second)})) return std::nullopt;
  for (int64_t i = 2; i < data.elementCount(); ++i) {
    if (data.getInteger(i) != first + i * (second - first)) return std::nullopt;
  }
  return flatten(at, node.shape) * (second - first) + first;
}

}  // namespace

void KnownValues::catchUp() {
  for (const Node* node : builder_.function().nodes().drop_front(facts_.size())) {
    Facts facts{node->data ? 0 : lowering::kInfinity, node->data};
    if (node->isComputed()) {
      facts.work = pointsOf(node->iterationSpace());
      for (const Node* input : node->inputs()) facts.work += facts_[input->id].work;
      if (facts.work <= kMaxWork && usesSymbols(*node)) facts.work = lowering::kInfinity;
    }
    facts_.push_back(std::move(facts));
  }
}

Tensor KnownValues::constant(const Node& node) {
  catchUp();
  if (!(facts_[node.id].work <= kMaxWork)) return {};
  const ArrayRef<Node*> nodes = builder_.function().nodes();
  std::set<unsigned> needed;
  for (std::vector<unsigned> open = {node.id}; !open.empty();) {
    const unsigned id = open.back();
    open.pop_back();
    if (facts_[id].value || !needed.insert(id).second) continue;
    for (const Node* input : nodes[id]->inputs()) open.push_back(input->id);
  }
  for (const unsigned id : needed) {
    facts_[id] = {0, evaluateNode(*nodes[id], [&](const Node& in) { return facts_[in.id].value; })};
  }
  return facts_[node.id].value;
}

std::optional<IntExpr> KnownValues::element(const Node& node, int64_t position) {
  stepsLeft_ = kMaxSteps;
  const Known value = elementAt(node, unflatten(position, node.shape), 0);
  return value && value->denominator == 1 ? std::optional(value->numerator) : std::nullopt;
}

std::optional<IntExpr> KnownValues::formula(const Node& node) {
  stepsLeft_ = kMaxSteps;
  const Known value = elementAt(node, coordinatesOf(node.shape), 0);
  return value && value->denominator == 1 ? std::optional(value->numerator) : std::nullopt;
}

std::optional<Range> KnownValues::boundsOf(const Node& node) {
  constexpr double kMaxProved = 1 << 16;
  const ValueRange proved = ranges_.of(node);
  if (!proved.within(-kMaxProved, kMaxProved)) return std::nullopt;
  return Range{saturatedInteger(proved.min), saturatedInteger(proved.max)};
}

void KnownValues::leaveRegion() {
  learned_ = std::move(outerLearned_.back());
  outerLearned_.pop_back();
}

void KnownValues::learn(const Node& node, int64_t position, const IntExpr& value) {
  stepsLeft_ = kMaxSteps;
  for (const Node* viewed = &node;;) {
    learned_[{viewed->id, position}] = value;
    if (viewed->primitive != Primitive::Map) return;
    const Point point{unflatten(position, viewed->shape)};
    Expr expr = viewed->result;
    while (expr->kind == ExprKind::Select) {
      const Known choice = evaluate(expr->operands[0], point);
      if (!choice || !choice->numerator.isConstant()) return;
      expr = Expr(expr->operands[choice->numerator != 0 ? 1 : 2]);
    }
    if (expr->kind != ExprKind::Load) return;
    const std::optional<Indices> at = indicesOf(expr, point);
    viewed = expr->source;
    const std::optional<int64_t> source = at ? positionOf(*viewed, *at) : std::nullopt;
    if (!source) return;
    position = *source;
  }
}

KnownValues::Known KnownValues::elementAt(const Node& node, const Indices& at, unsigned depth) {
  if (const std::optional<int64_t> position = positionOf(node, at)) {
    const auto learned = learned_.find({node.id, *position});
    if (learned != learned_.end()) return Fraction{learned->second};
    if (const Tensor data = constant(node)) {
      if (scalarTypeOf(data.dtype()) != ScalarType::Float)
        return Fraction{data.getInteger(*position)};
      return evaluate(floatLiteral(data.get(*position)), {});
    }
  }
  if (const std::optional<IntExpr> term = progressionAt(node, at)) return Fraction{*term};
  // Halves would round a size.
  if (node.dtype == DType::F16) return std::nullopt;
  Point point{at, std::nullopt, depth};
  if (node.primitive == Primitive::Reduce) {
    point.accumulator = reduction(node, point);
  } else if (node.primitive != Primitive::Map) {
    return std::nullopt;
  }
  return evaluate(node.result, point);
}

KnownValues::Known KnownValues::reduction(const Node& node, const Point& point) {
  static const std::map<Combiner, ExprKind> kOperators = {{Combiner::Sum, ExprKind::Add},
                                                          {Combiner::Product, ExprKind::Mul},
                                                          {Combiner::Max, ExprKind::Max},
                                                          {Combiner::Min, ExprKind::Min}};
  const auto op = kOperators.find(node.combiner);
  if (op == kOperators.end() || !isStatic(node.inner)) return std::nullopt;
  Known total;
  for (int64_t i = 0; i < elementCount(node.inner).offset(); ++i) {
    const Indices at = lowering::joined(point.coordinates, unflatten(i, node.inner));
    const Known next = evaluate(node.operands[0], {at, std::nullopt, point.depth});
    total = next && total ? binary(op->second, *total, *next) : next;
    if (!total) break;
  }
  return total;
}

std::optional<Indices> KnownValues::indicesOf(const Expr& expr, const Point& point) {
  Indices lookups;
  for (const Expr& operand : expr->operands) {
    const Known value = evaluate(operand, point);
    if (!value || !lowering::fitsInt(value->numerator.range())) return std::nullopt;
    lookups.push_back(value->numerator);
  }
  Indices indices;
  for (const IntExpr& index : expr->indices) {
    indices.push_back(index.substitute([&](const Atom& atom) -> std::optional<IntExpr> {
      if (atom.kind == Atom::Coordinate) return point.coordinates[atom.id];
      if (atom.kind == Atom::Lookup) return max(min(lookups[atom.id], atom.a - 1), 0);
      return std::nullopt;
    }));
    if (indices.back().size() > kMaxAtoms) return std::nullopt;
  }
  return indices;
}

KnownValues::Known KnownValues::evaluate(const Expr& expr, Point point) {
  if (--stepsLeft_ < 0 || ++point.depth > kMaxDepth) return std::nullopt;
  const auto operand = [&](unsigned i) { return evaluate(expr->operands[i], point); };
  switch (expr->kind) {
    case ExprKind::Literal:
      if (expr->type != ScalarType::Float) return Fraction{saturatedInteger(expr->value)};
      for (int64_t denominator = 1; denominator <= kMaxDenominator; denominator *= 2) {
        const double numerator = expr->value * static_cast<double>(denominator);
        if (numerator == std::trunc(numerator) && std::abs(numerator) <= lowering::kMaxInt) {
          return Fraction{static_cast<int64_t>(numerator), denominator};
        }
      }
      return std::nullopt;
    case ExprKind::Accumulator:
      return point.accumulator;
    case ExprKind::Load:
    case ExprKind::Index:
    case ExprKind::NonNegative: {
      const std::optional<Indices> at = indicesOf(expr, point);
      if (!at) return std::nullopt;
      if (expr->kind == ExprKind::Load) return elementAt(*expr->source, *at, point.depth);
      return Fraction{expr->kind == ExprKind::Index ? at->front() : holds(at->front())};
    }
    case ExprKind::Select: {
      const Known choice = operand(0);
      if (!choice) return std::nullopt;
      if (choice->numerator.isConstant()) return operand(choice->numerator != 0 ? 1 : 2);
      const Known whenTrue = operand(1);
      const Known whenFalse = whenTrue ? operand(2) : std::nullopt;
      const Known gap = whenFalse ? binary(ExprKind::Sub, *whenTrue, *whenFalse) : std::nullopt;
      const Known added = gap ? binary(ExprKind::Mul, *gap, *choice) : std::nullopt;
      return added ? binary(ExprKind::Add, *whenFalse, *added) : std::nullopt;
    }
    default:
      break;
  }
  const Known x = operand(0);
  const Known y = x && expr->operands.size() > 1 ? operand(1) : x;
  if (!x || !y) return std::nullopt;
  ExprKind op = expr->kind;
  if (expr->operands[0]->type == ScalarType::Bool) {
    if (op == ExprKind::Not) return Fraction{1 - x->numerator};
    op = op == ExprKind::And   ? ExprKind::Min
         : op == ExprKind::Or  ? ExprKind::Max
         : op == ExprKind::Xor ? ExprKind::Ne
                               : op;
  }
  if (expr->operands.size() == 1) return unary(op, *x);
  if (op == ExprKind::Div && expr->type == ScalarType::Int) {
    const bool isPlain = y->numerator.range().min > 0 && magnitudeOf(x->numerator) < 0x1p60;
    return isPlain ? Known(Fraction{truncated(x->numerator, y->numerator)}) : std::nullopt;
  }
  return binary(op, *x, *y);
}

KnownValues::Known KnownValues::unary(ExprKind op, const Fraction& x) const {
  if (magnitudeOf(x.numerator) >= 0x1p60) return std::nullopt;
  switch (op) {
    case ExprKind::ToFloat:
      return x;
    case ExprKind::Neg:
      return Fraction{-x.numerator, x.denominator};
    case ExprKind::Abs:
      return Fraction{max(x.numerator, -x.numerator), x.denominator};
    case ExprKind::Floor:
      return Fraction{floorDiv(x.numerator, x.denominator)};
    case ExprKind::Ceil:
      return Fraction{ceilDiv(x.numerator, x.denominator)};
    case ExprKind::Trunc:
    case ExprKind::ToInt:
      return Fraction{x.denominator == 1 ? x.numerator : truncated(x.numerator, x.denominator)};
    case ExprKind::ToBool:
      return binary(ExprKind::Ne, x, {0});
    default:
      return std::nullopt;
  }
}

KnownValues::Known KnownValues::binary(ExprKind op, const Fraction& x, const Fraction& y) const {
  const auto lowest = [](const IntExpr& numerator, int64_t denominator) -> Known {
    int64_t common = std::gcd(denominator, numerator.offset());
    for (const IntExpr::Term& term : numerator.terms()) common = std::gcd(common, term.coefficient);
    if (denominator / common > kMaxDenominator * kMaxDenominator || numerator.size() > kMaxAtoms) {
      return std::nullopt;
    }
    return Fraction{floorDiv(numerator, common), denominator / common};
  };
  const double xSize = magnitudeOf(x.numerator);
  const double ySize = magnitudeOf(y.numerator);
  if (std::max(xSize, ySize) >= 0x1p40) return std::nullopt;
  const IntExpr a = x.numerator * y.denominator;
  const IntExpr b = y.numerator * x.denominator;
  const int64_t unit = x.denominator * y.denominator;
  switch (op) {
    case ExprKind::Add:
      return lowest(a + b, unit);
    case ExprKind::Sub:
      return lowest(a - b, unit);
    case ExprKind::Min:
      return lowest(min(a, b), unit);
    case ExprKind::Max:
      return lowest(max(a, b), unit);
    case ExprKind::Mul:
      return xSize * ySize < 0x1p60 ? lowest(x.numerator * y.numerator, unit) : std::nullopt;
    case ExprKind::Div:
      return b.isConstant() && b.offset() > 0 ? lowest(a, b.offset()) : std::nullopt;
    case ExprKind::FloorDiv:
      return b.range().min > 0 ? lowest(floorDiv(a, b), 1) : std::nullopt;
    case ExprKind::Remainder:
      return b.range().min > 0 ? lowest(mod(a, b), unit) : std::nullopt;
    case ExprKind::Fmod:
      return b.range().min > 0 && a.range().min >= 0 ? lowest(mod(a, b), unit) : std::nullopt;
    case ExprKind::Le:
      return lowest(holds(b - a), 1);
    case ExprKind::Lt:
      return lowest(holds(b - a - 1), 1);
    case ExprKind::Eq:
      return lowest(min(holds(a - b), holds(b - a)), 1);
    case ExprKind::Ne:
      return lowest(1 - min(holds(a - b), holds(b - a)), 1);
    default:
      return std::nullopt;
  }
}

IntExpr KnownValues::holds(const IntExpr& margin) const {
  if (margin.isConstant()) return margin.offset() >= 0 ? 1 : 0;
  if (builder_.knownAtMost(0, margin)) return 1;
  return builder_.knownAtMost(margin, -1) ? 0 : min(max(margin + 1, 0), 1);
}

}  // namespace vkc::onnx
