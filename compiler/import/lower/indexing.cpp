#include "compiler/import/lower/indexing.h"

#include "compiler/ir/core/binary_search.h"
#include "compiler/ir/core/value_range.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

namespace vkc::lowering {
namespace {

/// The least and the greatest value of a formula that is linear in the coordinates of `shape`.
std::optional<std::pair<IntExpr, IntExpr>> extremesOf(const IntExpr& formula, const Shape& shape) {
  const Indices coordinates = coordinatesOf(shape);
  const Indices origin(shape.size(), 0);
  const IntExpr first = formula.at(origin);
  IntExpr linear = first;
  std::pair extremes(first, first);
  for (unsigned axis = 0; axis < shape.size(); ++axis) {
    const IntExpr slope = formula.at(replaced(origin, axis, 1)) - first;
    if (!slope.isConstant()) return std::nullopt;
    linear = linear + slope * coordinates[axis];
    IntExpr& moved = slope.offset() < 0 ? extremes.first : extremes.second;
    moved = moved + slope * (shape[axis] - 1);
  }
  return linear == formula ? std::optional(extremes) : std::nullopt;
}

/// True if the formula gives each of `count` coordinates a position of its own: it is linear, or it
/// steps round a ring and stops short of where it began.
bool isOneToOne(const IntExpr& formula, const Shape& shape, const IntExpr& count) {
  if (extremesOf(formula, shape)) return formula.axes() != 0;
  const Atom* ring = formula.asAtom();
  if (ring == nullptr || ring->kind != Atom::Mod || ring->b.axes() != 0) return false;
  const auto extremes = extremesOf(ring->a, shape);
  return extremes && extremes->second - extremes->first == count - 1 &&
         provablyAtMost(count, ring->b);
}

/// True if `x` is a view of a constant or of a clamp, all of whose elements are in [0, extent).
bool isKnownWithin(const Value& x, int64_t extent) {
  const Node* node = x.node;
  while (node->primitive == Primitive::Map && node->result->kind == ExprKind::Load) {
    node = node->result->source;
  }
  if (node->primitive == Primitive::Map) {
    // Looking no further back keeps a graph of many indices from taking quadratic time.
    ValueRanges ranges;
    for (const Node* input : node->inputs()) ranges.assume(*input, ValueRange::of(input->dtype));
    return ranges.of(*node).within(0, static_cast<double>(extent) - 1);
  }
  if (node->primitive != Primitive::Constant) return false;
  return llvm::all_of(llvm::seq<int64_t>(0, node->data.elementCount()), [&](int64_t i) {
    return node->data.get(i) >= 0 && node->data.get(i) < static_cast<double>(extent);
  });
}

/// True if `x` is made of lookups that keep it in [0, extent), as the coordinates of a mask are.
bool isIndexWithin(const Builder& b, const Value& x, const IntExpr& extent) {
  if (x.node->primitive != Primitive::Map || x.node->result->kind != ExprKind::Index) return false;
  const IntExpr& index = x.node->result->indices[0];
  return b.knownAtMost(0, index) && b.knownAtMost(index, extent - 1);
}

}  // namespace

IndexTensor::IndexTensor(Builder& b, const Value& positions, IntExpr extent, Sign sign)
    : positions_(positions), extent_(std::move(extent)), sign_(sign) {
  refuseUnless(positions.dtype == DType::I64 || positions.dtype == DType::I32,
               "an index must be int64 or int32; a mask would select a number of elements that "
               "depends on data, so use torch.where");
  const std::string message = extent_.isConstant()
                                  ? concat("an index is out of range for size ", extent_)
                                  : "an index is out of range";
  // A range of positions, such as those of a cache, is checked before the run, at no cost to it.
  const std::optional<IntExpr> formula = closedForm(positions.at(coordinatesOf(shape())));
  const auto extremes = formula ? extremesOf(*formula, shape()) : std::nullopt;
  if (extremes && !isEmpty(shape()) && b.knownAtMost(0, extremes->first)) {
    b.require(extent_ - 1 - extremes->second, message);
    formula_ = formula;
    return;
  }
  if (formula && b.knownAtMost(0, *formula) && b.knownAtMost(*formula, extent_ - 1)) {
    formula_ = formula;
    return;
  }
  if (isKnownWithin(positions, extent_.range().min) || isIndexWithin(b, positions, extent_)) return;
  b.check(
      shape(),
      [&](const Indices& at) {
        const Expr position = positions.at(at);
        return (position < indexValue(sign == NonNegative ? 0 : -extent_)) |
               (position >= indexValue(extent_));
      },
      message);
}

IntExpr IndexTensor::at(const Indices& indices, Lookups& lookups) const {
  if (formula_) return formula_->at(broadcastIndices(indices, shape()));
  const Expr position = positions_.broadcastAt(indices);
  return lookups.index(sign_ == NonNegative
                           ? position
                           : where(position < 0, position + indexValue(extent_), position),
                       extent_);
}

bool IndexTensor::isUnique() const {
  const auto longAxes = llvm::count_if(shape(), [](const IntExpr& size) { return size.max() > 1; });
  return longAxes == 0 ||
         (longAxes == 1 && formula_ && isOneToOne(*formula_, shape(), elementCount(shape())));
}

AdvancedIndex::AdvancedIndex(Builder& b, const Value& x, ArrayRef<Value> indices)
    : x_(x), indices_(x.rank()) {
  refuseUnless(indices.size() <= x.rank(), "there are more indices than dimensions");
  Shape indexed;
  std::vector<unsigned> axes;
  for (unsigned axis = 0; axis < x.rank(); ++axis) {
    if (axis >= indices.size() || !indices[axis]) {
      shape_.push_back(x.extent(axis));
      continue;
    }
    indices_[axis].emplace(b, indices[axis], x.extent(axis), IndexTensor::NegativeCountsFromEnd);
    indexed = b.broadcast(indexed, indices[axis].shape());
    axes.push_back(axis);
  }
  const bool areAdjacent = !axes.empty() && axes.back() - axes.front() + 1 == axes.size();
  firstIndexedAxis_ = areAdjacent ? axes.front() : 0;
  indexedRank_ = indexed.size();
  shape_ = inserted(shape_, firstIndexedAxis_, indexed);
}

Expr AdvancedIndex::elementAt(const Indices& indices) const {
  const Indices indexed = ArrayRef<IntExpr>(indices).slice(firstIndexedAxis_, indexedRank_);
  const Indices plain = removed(indices, firstIndexedAxis_, indexedRank_);
  Lookups lookups;
  Indices source;
  unsigned nextPlain = 0;
  for (const std::optional<IndexTensor>& index : indices_) {
    source.push_back(index ? index->at(indexed, lookups) : plain[nextPlain++]);
  }
  return x_.at(source, lookups.operands);
}

bool AdvancedIndex::isUnique() const {
  const IntExpr count =
      elementCount(ArrayRef<IntExpr>(shape_).slice(firstIndexedAxis_, indexedRank_));
  return llvm::any_of(indices_, [&](const std::optional<IndexTensor>& index) {
    return index && index->isUnique() && elementCount(index->shape()) == count;
  });
}

Value binarySearch(Builder& b, DType dtype, const Shape& shape, const IntExpr& count,
                   Precedes precedes) {
  // Each step is a node, so that no expression grows too deep. Fusion joins them.
  Value found = b.full(dtype, shape, intLiteral(0));
  for (const int32_t stride : searchStrides(count)) {
    found = b.map(dtype, shape, [&](const Indices& at) {
      return searchStep(found.at(at), stride, count, [&](const Expr& position) {
        Lookups lookups;
        const IntExpr index = lookups.index(position, count);
        return precedes(at, index, lookups);
      });
    });
  }
  return found;
}

Expr gatherElement(const Value& x, unsigned axis, const IndexTensor& positions,
                   const Indices& indices) {
  Lookups lookups;
  const IntExpr position = positions.at(indices, lookups);
  return x.at(replaced(indices, axis, position), lookups.operands);
}

}  // namespace vkc::lowering
