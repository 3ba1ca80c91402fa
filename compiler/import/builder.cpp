#include "compiler/import/builder.h"

#include "compiler/ir/core/evaluate_scalar.h"
#include "compiler/ir/core/rewrite.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::lowering {
namespace {

DType computedType(DType dtype) {
  return dtype == DType::F16 || dtype == DType::I64 ? dtype : dtypeOf(scalarTypeOf(dtype));
}

void requireAddressable(const Shape& shape) {
  refuseUnless(shape.size() <= kMaxRank, "a tensor has ", shape.size(), " dimensions");
  double count = 1;
  for (const IntExpr& extent : shape) {
    refuseUnless(extent.max() >= 0, "the shape ", shape, " has a negative size");
    refuseUnless(extent.max() < kMaxInt - 1 || extent.isConstant(),
                 "a size has no upper bound, and vkc plans memory for the largest shape; if it ",
                 "comes from data, state one, as in torch._check(n <= 1000)");
    count *= static_cast<double>(std::max<int64_t>(extent.max(), 1));
  }
  refuseUnless(count <= kMaxInt, "a tensor of shape ", shape, " may have 2^31 elements or more",
               isStatic(shape) ? "" : "; tighten the bounds of its sizes with Dim or torch._check");
}

Expr identityOf(Combiner combiner, ScalarType type) {
  if (combiner == Combiner::Max) return lowest(dtypeOf(type));
  if (combiner == Combiner::Min) return highest(dtypeOf(type));
  if (combiner == Combiner::Sum) return literal(type, 0);
  return combiner == Combiner::Product ? literal(type, 1) : intLiteral(0);
}

using IntOperator = IntExpr (*)(const IntExpr&, const IntExpr&);

/// Null if indices have no such operator.
IntOperator onIndices(ExprKind kind) {
  switch (kind) {
    case ExprKind::Add:
      return [](const IntExpr& a, const IntExpr& b) { return a + b; };
    case ExprKind::Sub:
      return [](const IntExpr& a, const IntExpr& b) { return a - b; };
    case ExprKind::Mul:
      return [](const IntExpr& a, const IntExpr& b) { return a * b; };
    case ExprKind::Remainder:
      return mod;
    case ExprKind::Min:
      return min;
    case ExprKind::Max:
      return max;
    default:
      return nullptr;
  }
}

/// `budget` bounds the depth and the work.
std::optional<IntExpr> closedFormWithin(const Expr& value, int& budget) {
  if (--budget < 0 || value->type != ScalarType::Int) return std::nullopt;
  if (value->kind == ExprKind::Literal) return IntExpr(saturatedInteger(value->value));
  if (value->kind == ExprKind::Index && value->operands.empty()) return value->indices[0];
  if (value->kind == ExprKind::Load) {
    if (!value->operands.empty() || value->source->primitive != Primitive::Map) return std::nullopt;
    const std::optional<IntExpr> source = closedFormWithin(value->source->result, budget);
    if (!source || (value->source->dtype != DType::I64 && !fitsInt(source->range()))) {
      return std::nullopt;
    }
    return source->at(value->indices);
  }
  const IntOperator combine = onIndices(value->kind);
  if (combine == nullptr) return std::nullopt;
  const std::optional<IntExpr> a = closedFormWithin(value->operands[0], budget);
  const std::optional<IntExpr> b = closedFormWithin(value->operands[1], budget);
  if (!a || !b || !fitsInt(a->range()) || !fitsInt(b->range())) return std::nullopt;
  if (value->kind == ExprKind::Remainder && b->range().min < 1) return std::nullopt;
  const IntExpr result = combine(*a, *b);
  return fitsInt(result.range()) ? std::optional(result) : std::nullopt;
}

}  // namespace

Space::Space(Shape resultShape, Shape innerExtents)
    : shape(std::move(resultShape)), innerShape(std::move(innerExtents)) {
  requireAddressable(shape);
  requireAddressable(innerShape);
  outer = coordinatesOf(shape);
  inner = coordinatesOf(innerShape, shape.size());
}

Value Builder::constant(const Tensor& data) {
  requireFits32Bits(data);
  Node node = makeConstant(data);
  requireAddressable(node.shape);
  return {function_.add(std::move(node)), data.dtype()};
}

Value Builder::add(Node node, DType dtype, const Expr& result) {
  const ScalarType type = scalarTypeOf(dtype);
  if (isEmpty(node.shape)) {
    node = makeMap(node.shape, literal(type, 0));
  } else {
    node.result = convert(result ? result : node.result, type);
  }
  node.dtype = computedType(dtype);
  if (origin_ != nullptr) node.origins = {origin_};
  return {function_.add(std::move(node)), dtype};
}

Value Builder::map(DType dtype, Shape shape, llvm::function_ref<Expr(const Indices&)> element) {
  const Space space(std::move(shape));
  const Expr value = isEmpty(space.shape) ? intLiteral(0) : element(space.outer);
  return add(makeMap(space.shape, value), dtype);
}

Value Builder::full(DType dtype, Shape shape, const Expr& value) {
  return map(dtype, std::move(shape), [&](const Indices&) { return value; });
}

Value Builder::reduce(Combiner combiner, DType dtype, const Space& space, const Expr& operand,
                      const Expr& result) {
  const Expr number = operand->type == ScalarType::Bool ? toInt(operand) : operand;
  const bool givesPosition = combiner == Combiner::ArgMax || combiner == Combiner::ArgMin;
  const Expr total = accumulator(givesPosition ? ScalarType::Int : number->type);
  const Expr stored = result ? result : total;
  if (isEmpty(space.innerShape)) {
    return full(dtype, space.shape, withAccumulator(stored, identityOf(combiner, number->type)));
  }
  if (elementCount(space.innerShape) == 1) {
    return full(dtype, space.shape,
                withAccumulator(stored, givesPosition ? intLiteral(0) : number));
  }
  Node node = makeNode(Primitive::Reduce, total->type, space.shape, space.innerShape, {number});
  node.combiner = combiner;
  return add(std::move(node), dtype, stored);
}

Value Builder::contract(DType dtype, const Space& space, const Expr& a, const Expr& b,
                        const Expr& result) {
  const bool isFloat = a->type == ScalarType::Float && b->type == ScalarType::Float;
  if (!isFloat || isEmpty(space.innerShape)) {
    return reduce(Combiner::Sum, dtype, space, binary(ExprKind::Mul, a, b), result);
  }
  return add(makeNode(Primitive::Contract, a->type, space.shape, space.innerShape, {a, b}), dtype,
             result);
}

Value Builder::scan(Combiner combiner, DType dtype, const Space& space, unsigned axis,
                    const Expr& operand) {
  if (space.shape.empty() || space.shape[axis] == 1) return full(dtype, space.shape, operand);
  const Expr number = operand->type == ScalarType::Bool ? toInt(operand) : operand;
  Node node = makeNode(Primitive::Scan, number->type, space.shape, {}, {number});
  node.combiner = combiner;
  node.axes = {axis};
  return add(std::move(node), dtype, wrapTo(accumulator(number->type), dtype));
}

Value Builder::reshape(const Value& x, const Shape& shape) {
  if (shape == x.shape()) return x;
  requireEqual(elementCount(x.shape()), elementCount(shape), "the numbers of elements");
  return map(x.dtype, shape,
             [&](const Indices& at) { return x.at(reshapeIndices(at, shape, x.shape())); });
}

Value Builder::withAnAxis(const Value& x) { return x.rank() == 0 ? reshape(x, {1}) : x; }

Value Builder::asTensor(const Item& item) {
  if (!item.number) return item.tensor;
  const DType dtype = item.type() == ScalarType::Int ? DType::I64 : dtypeOf(item.type());
  return full(dtype, {}, item.number->as(item.type()));
}

IntExpr Builder::sizeFrom(const Expr& value, std::optional<Range> bounds) {
  Range range = bounds.value_or(Range{kMinInt, kMaxInt});
  if (const std::optional<IntExpr> formula = closedForm(value)) {
    if (bounds && fitsInt(range)) {
      require(min(*formula - range.min, range.max - *formula), "a size is outside its bounds");
    }
    return *formula;
  }
  if (range.min <= kMinInt || range.max >= kMaxInt) {
    const ValueRange proved = ranges_.of(*full(DType::I64, {}, value).node);
    range = {std::max(range.min, saturatedInteger(proved.min)),
             std::min(range.max, saturatedInteger(proved.max))};
  }
  range.min = std::clamp(range.min, kMinInt, kMaxInt);
  range.max = std::clamp(range.max, range.min, kMaxInt);
  const unsigned id = addSymbol(value, range);
  return range.min == range.max ? range.min : IntExpr::symbol(id, range);
}

unsigned Builder::addSymbol(const Expr& value, Range bounds) {
  // The runtime reads one word, which must not wrap into the bounds.
  Node* word = full(DType::I64, {}, clamp(value, kMinInt, kMaxInt)).node;
  function_.symbols.push_back(
      {.name = originName(), .range = bounds, .value = word, .source = source()});
  return function_.symbols.size() - 1;
}

std::string Builder::source() const {
  if (origin_ == nullptr) return "";
  return concat(origin_->op, origin_->sourceLine.empty() ? "" : " at ", origin_->sourceLine);
}

std::string Builder::located(llvm::StringRef message) const {
  return origin_ == nullptr ? message.str() : concat(message, " (", source(), ")");
}

bool Builder::knownAtMost(const IntExpr& a, const IntExpr& b) const {
  return provablyAtMost(a, b) || llvm::any_of(function_.conditions, [&](const Condition& known) {
           return provablyAtMost(known.value, b - a);
         });
}

void Builder::require(const IntExpr& margin, const std::string& message) {
  refuseUnless(margin.max() >= 0, message);
  if (!knownAtMost(0, margin)) function_.conditions.push_back({margin, located(message)});
}

void Builder::requireEqual(const IntExpr& a, const IntExpr& b, llvm::StringRef what) {
  if (a == b) return;
  const std::string message = concat(what, " must be equal: ", a, " and ", b);
  require(a - b, message);
  require(b - a, message);
}

void Builder::requireShape(const Value& x, const Shape& shape) {
  refuseUnless(x.rank() == shape.size(), "a tensor has the shape ", x.shape(), ", not ", shape);
  for (unsigned axis = 0; axis < x.rank(); ++axis) {
    requireEqual(x.extent(axis), shape[axis], "two sizes");
  }
}

void Builder::requireBroadcastsTo(const Shape& from, const Shape& to) {
  refuseUnless(from.size() <= to.size(), "the shape ", from, " does not broadcast to ", to);
  for (const auto& [source, target] : llvm::zip(llvm::reverse(from), llvm::reverse(to))) {
    if (source != 1) requireEqual(source, target, "sizes that are broadcast together");
  }
}

Shape Builder::broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& other = a.size() >= b.size() ? b : a;
  for (auto [extent, rival] : llvm::zip(llvm::reverse(result), llvm::reverse(other))) {
    if (extent != 1 && rival != 1) requireEqual(extent, rival, "sizes that are broadcast together");
    if (extent == 1 || (rival != 1 && rival.max() < extent.max())) extent = rival;
  }
  return result;
}

void Builder::check(const Shape& shape, llvm::function_ref<Expr(const Indices&)> fault,
                    llvm::StringRef message) {
  if (isEmpty(shape)) return;
  const Space space({}, shape);
  const Expr found = fault(space.inner);
  if (found->kind == ExprKind::Literal && found->value == 0) return;
  const Value any =
      reduce(Combiner::Max, DType::Bool, space, found, accumulator(ScalarType::Int) > 0);
  function_.checks.push_back({any.node, located(message)});
}

std::optional<IntExpr> closedForm(const Expr& value) {
  int budget = 64;
  const std::optional<IntExpr> formula = closedFormWithin(value, budget);
  const bool isWideConstant = formula && formula->isConstant() && !fitsInt(formula->range());
  return isWideConstant ? std::nullopt : formula;
}

IntExpr Lookups::index(const Expr& value, const IntExpr& extent) {
  if (extent.max() <= 1) return 0;
  const std::optional<IntExpr> formula = closedForm(value);
  if (formula) return max(min(*formula, extent - 1), 0);
  operands.push_back(value);
  return IntExpr::lookup(operands.size() - 1, extent);
}

}  // namespace vkc::lowering
