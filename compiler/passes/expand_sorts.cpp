// Sorting needs no kernel of its own. An element's place is the number of elements that come before
// it, which is a reduction, and putting each position in its place is a scatter.
//
// Counting against a whole line is quadratic. So a long line is first sorted in runs, and then each
// element counts its predecessors in every run by binary search.
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/passes.h"

namespace vkc {
namespace {

constexpr int64_t kRunLength = 512;

class SortExpansion {
 public:
  SortExpansion(Function& function, const Node& sort)
      : function_(function), sort_(sort), axis_(sort.axes[0]), length_(sort.shape[axis_]) {
    keys_ = add(makeMap(sort.shape, orderedKey(sort.operands[0])));
  }

  /// The sorting positions, over the coordinates of the sort's result.
  Expr positions() {
    Node* order = sortRuns();
    if (length_.max() > kRunLength) order = mergeRuns(order);
    return positionAt(order, coordinatesOf(sort_.shape)[axis_]);
  }

 private:
  Node* add(Node node) {
    node.origins = sort_.origins;
    return function_.add(std::move(node));
  }

  /// An Int that rises in the wanted order. The two zeros are equal, and so are all NaNs.
  Expr orderedKey(const Expr& value) const {
    Expr key = convert(value, ScalarType::Int);
    if (value->type == ScalarType::Float) {
      Expr bits = apply(ExprKind::FloatToBits, {value});
      Expr magnitude = apply(ExprKind::And, {bits, intLiteral(INT32_MAX)});
      key = select(apply(ExprKind::Lt, {bits, intLiteral(0)}), apply(ExprKind::Neg, {magnitude}),
                   magnitude);
      key = select(apply(ExprKind::IsNan, {value}), intLiteral(INT32_MAX), key);
    }
    return sort_.descending ? apply(ExprKind::Not, {key}) : key;
  }

  /// The coordinates of the result, starting at `firstAxis`, with `position` along the line.
  Indices lineAt(const IntExpr& position, unsigned firstAxis = 0) const {
    Indices indices = coordinatesOf(sort_.shape, firstAxis);
    indices[axis_] = position;
    return indices;
  }

  /// Whether the element at the Int `other` sorts before the one at the result's coordinates.
  Expr precedes(const Expr& other) const {
    Expr otherKey = load(keys_, lineAt(IntExpr::lookup(0, length_)), {other});
    Expr ownKey = loadInPlace(keys_);
    Expr earlier = apply(ExprKind::Lt, {other, indexValue(coordinatesOf(sort_.shape)[axis_])});
    return select(earlier, apply(ExprKind::Le, {otherKey, ownKey}),
                  apply(ExprKind::Lt, {otherKey, ownKey}));
  }

  Expr positionAt(Node* order, const IntExpr& place, std::vector<Expr> lookups = {}) const {
    Indices indices = lineAt(place);
    indices.emplace_back(0);
    return load(order, indices, std::move(lookups));
  }

  /// The order in which each element's place is `first` plus the sum of `count` over `extent`.
  Node* placeBy(const IntExpr& first, const IntExpr& extent, const Expr& count) {
    Node sum = makeNode(Primitive::Reduce, ScalarType::Int, sort_.shape, {extent}, {count});
    sum.result = sum.result + indexValue(first);
    Node* places = add(std::move(sum));

    // With an axis of one to pack along, no two places share a vector, and all are written at once.
    Shape shape = sort_.shape;
    shape.emplace_back(1);
    Indices element = coordinatesOf(sort_.shape, shape.size());
    Indices destination = lineAt(IntExpr::lookup(0, length_), shape.size());
    destination.emplace_back(0);
    Node scatter =
        makeNode(Primitive::Scatter, ScalarType::Int, shape, sort_.shape,
                 {load(add(makeMap(shape, intLiteral(0))), destination, {load(places, element)}),
                  indexValue(element[axis_])});
    scatter.unique = true;
    return add(std::move(scatter));
  }

  Node* sortRuns() {
    IntExpr extent = min(length_, kRunLength);
    IntExpr first = floorDiv(coordinatesOf(sort_.shape)[axis_], kRunLength) * kRunLength;
    IntExpr other = first + IntExpr::coordinate(sort_.rank(), extent);
    Expr counted =
        apply(ExprKind::And, {nonNegative(length_ - 1 - other), precedes(indexValue(other))});
    return placeBy(first, extent, convert(counted, ScalarType::Int));
  }

  Node* mergeRuns(Node* order) {
    IntExpr runs = ceilDiv(length_, kRunLength);
    IntExpr first = IntExpr::coordinate(sort_.rank(), runs) * kRunLength;
    Expr size = indexValue(min(length_ - first, kRunLength));
    Expr count = intLiteral(0);
    for (int32_t step = kRunLength; step > 0; step /= 2) {
      Expr trial = count + intLiteral(step);
      Expr last = positionAt(order, IntExpr::lookup(0, length_), {trial + indexValue(first - 1)});
      count = select(apply(ExprKind::And, {apply(ExprKind::Le, {trial, size}), precedes(last)}),
                     trial, count);
    }
    return placeBy(0, runs, count);
  }

  Function& function_;
  const Node& sort_;
  unsigned axis_;
  IntExpr length_;
  Node* keys_;
};

}  // namespace

Error expandSorts(Module& module, const PassOptions& /*options*/) {
  for (Function& function : module.functions) {
    for (Node* node : function.nodes().vec()) {
      if (node->primitive != Primitive::Sort) continue;
      Expr positions = elementCount(node->shape) == 0 ? intLiteral(0)
                                                      : SortExpansion(function, *node).positions();
      node->becomeMap(withAccumulator(node->result, positions));
    }
    function.sortNodes();
  }
  return Error::success();
}

}  // namespace vkc
