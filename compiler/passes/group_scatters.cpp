// Updates that may reach the same element are applied one after another, which leaves the GPU idle
// if they are many. Atomics would make a sum of floats differ from run to run. So the updates are
// sorted by their destination, and each destination takes its own group of them.
//
// A group may have any size. The sorted list is therefore cut into blocks, which are all walked at
// once, and a group that crosses the end of its block adds what the later blocks hold for it.
#include <algorithm>
#include <bit>

#include "compiler/ir/core/binary_search.h"
#include "compiler/ir/core/combiner.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/core/value_range.h"
#include "compiler/ir/integers/typical_size.h"
#include "compiler/passes/helpers/matching.h"
#include "compiler/passes/helpers/scatters.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// An update waits for the one before it to reach memory and come back.
constexpr double kUpdateMicroseconds = 0.27;
/// What grouping takes: dispatches, and instructions for each index, update and destination.
constexpr double kDispatches = 14;
constexpr double kIndexSlots = 3000;
constexpr double kUpdateSlots = 40;
constexpr double kDestinationSlots = 60;
constexpr int64_t kShortestBlock = 32;

Indices joined(std::initializer_list<ArrayRef<IntExpr>> parts) {
  Indices all;
  for (const ArrayRef<IntExpr> part : parts) llvm::append_range(all, part);
  return all;
}

/// Some of a scatter's inner axes.
struct InnerAxes {
  std::vector<unsigned> ids;
  Shape extents;
  /// The axes of the result that they stand for, if they do.
  std::vector<unsigned> results;
};

/// Its tensors have the axes [lines..., one or two for the updates or the groups, widths...].
class Grouping {
 public:
  Grouping(Function& function, Node& node)
      : function_(function), node_(node), destination_(node.operands[0]) {
    std::vector<Expr> lookups;
    for (const Expr& lookup : destination_->operands)
      lookups.push_back(rewrite(lookup, throughViews));

    const Indices inner = coordinatesOf(node.inner, node.rank());
    Indices keyed;
    for (unsigned axis = 0; axis < node.rank(); ++axis) {
      const IntExpr& index = destination_->indices[axis];
      const auto same = llvm::find(inner, index);
      if (same != inner.end() && !index.isConstant() &&
          node.inner[same - inner.begin()] == node.shape[axis] &&
          llvm::count(destination_->indices, index) == 1) {
        continue;
      }
      keyed.push_back(index);
      keyedAxes_.push_back(axis);
      keyedExtents_.push_back(node.shape[axis]);
    }
    key_ = indexValue(flatten(keyed, keyedExtents_), lookups);

    for (unsigned i = 0; i < inner.size(); ++i) {
      const unsigned id = node.rank() + i;
      const unsigned result =
          llvm::find(destination_->indices, inner[i]) - destination_->indices.begin();
      const bool isKept = result < node.rank() && !llvm::is_contained(keyedAxes_, result);
      InnerAxes& axes = !isKept ? updates_ : dependsOn(key_, id) ? lines_ : widths_;
      axes.ids.push_back(id);
      axes.extents.push_back(node.inner[i]);
      axes.results.push_back(result);
    }
    count_ = elementCount(updates_.extents);
    groups_ = elementCount(keyedExtents_);
  }

  bool isFaster(const Target& target) const {
    const TypicalSize size{0.75};
    // The kernel takes in turn only those updates that no axis of the result keeps apart.
    double inTurn = 1;
    for (auto [id, extent] : llvm::zip(updates_.ids, updates_.extents)) {
      const IntExpr coordinate = IntExpr::coordinate(id, extent);
      const auto follows = [&](const IntExpr& index) {
        return (index - coordinate).axes() == 0 && !index.hasLookups();
      };
      if (llvm::none_of(destination_->indices, follows)) inTurn *= size(extent);
    }
    const double slots = size(elementCount(lines_.extents) * count_) * kIndexSlots +
                         size(elementCount(node_.inner)) * kUpdateSlots +
                         size(elementCount(node_.shape)) * kDestinationSlots;
    const Costs& costs = target.costs;
    return kDispatches * costs.dispatchMicroseconds + slots / costs.tiles.slotsPerMicrosecond <
           inTurn * kUpdateMicroseconds;
  }

  void run(const ScatterUpdate& update) {
    sortUpdates();
    const Point at = pointIn({groups_});
    const Expr start = startOf(at, at.middle[0]);
    const Expr end = startOf(at, at.middle[0] + 1);
    const Expr isReached = apply(ExprKind::Lt, {start, end});
    const Expr old = loadInPlace(destination_->source);
    if (!update.combiner) {
      // The sort is stable, so a group's last update is the last in the scatter's order too.
      const Expr last = load(inOrder(update.incoming), at.with({IntExpr::lookup(0, count_)}),
                             {end - intLiteral(1)});
      const Expr latest = atResult(add(makeMap(at.shape, last)));
      return node_.becomeMap(select(reindex(isReached, resultPoint()), latest, old));
    }
    const Combiner combiner = *update.combiner;
    const bool accumulates = combiner == Combiner::Sum || combiner == Combiner::Product;
    Node* values = inOrder(update.incoming);
    if (accumulates) hazard_ = node_.evidence.hazard = Hazard::Accumulation;
    const Expr total = totalOf(values, combiner, at, start, end);
    Node* totals =
        add(makeMap(at.shape, select(isReached, total, identityOf(combiner, total->type))));
    node_.becomeMap(apply(operatorOf(combiner), {old, atResult(totals)}));
  }

 private:
  /// The coordinates of one of its tensors.
  struct Point {
    Shape shape;
    Indices lines, middle, widths;

    Indices with(ArrayRef<IntExpr> other) const { return joined({lines, other, widths}); }
    Indices inLine(const IntExpr& place) const { return joined({lines, place}); }
  };

  Point pointIn(const Shape& middle, bool isInner = false) const {
    const Shape shape = joined({lines_.extents, middle, widths_.extents});
    const Indices all = coordinatesOf(shape, isInner ? shape.size() : 0);
    const ArrayRef<IntExpr> rest = ArrayRef(all).drop_front(lines_.ids.size());
    return {shape, ArrayRef(all).take_front(lines_.ids.size()), rest.take_front(middle.size()),
            rest.drop_front(middle.size())};
  }

  Node* add(Node node) {
    node.origins = node_.origins;
    if (scalarTypeOf(node.dtype) == ScalarType::Float) node.evidence.hazard = hazard_;
    return function_.add(std::move(node));
  }

  /// The point of the scatter that is update number `update` of `at`'s line.
  Indices scatterPoint(const Point& at, const IntExpr& update) const {
    Indices point(node_.iterationSpace().size());
    const auto set = [&](const InnerAxes& axes, const Indices& values) {
      for (auto [id, value] : llvm::zip(axes.ids, values)) point[id] = value;
    };
    set(lines_, at.lines);
    set(updates_, unflatten(update, updates_.extents));
    set(widths_, at.widths);
    return point;
  }

  /// Where an element of the result finds its group.
  Indices resultPoint() const {
    const Indices at = coordinatesOf(node_.shape);
    const auto along = [&](ArrayRef<unsigned> axes) {
      Indices some;
      for (const unsigned axis : axes) some.push_back(at[axis]);
      return some;
    };
    return joined(
        {along(lines_.results), flatten(along(keyedAxes_), keyedExtents_), along(widths_.results)});
  }
  Expr atResult(Node* groups) const { return load(groups, resultPoint()); }

  Expr startOf(const Point& at, const IntExpr& group, std::vector<Expr> lookups = {}) const {
    return load(starts_, at.inLine(group), std::move(lookups));
  }

  void sortUpdates() {
    const Point at = pointIn({count_});
    const Shape shape = joined({lines_.extents, count_});
    Node* keys = add(makeMap(shape, reindex(key_, scatterPoint(at, at.middle[0]))));
    Node sort = makeNode(Primitive::Sort, ScalarType::Int, shape, {}, {loadInPlace(keys)});
    sort.axes = {sort.rank() - 1};
    order_ = add(std::move(sort));
    const Indices chosen = at.inLine(IntExpr::lookup(0, count_));
    keys_ = add(makeMap(shape, load(keys, chosen, {loadInPlace(order_)})));

    const Expr group = indexValue(pointIn({groups_ + 1}).middle[0]);
    starts_ = add(makeMap(joined({lines_.extents, groups_ + 1}),
                          countLeading(count_, [&](const Expr& position) {
                            return apply(ExprKind::Lt, {load(keys_, chosen, {position}), group});
                          })));
  }

  Node* inOrder(const Expr& incoming) {
    const Point at = pointIn({count_});
    return add(makeMap(at.shape, reindex(incoming, scatterPoint(at, IntExpr::lookup(0, count_)),
                                         {load(order_, at.inLine(at.middle[0]))})));
  }

  /// What each block holds of each group, at the place where the group starts in that block.
  Node* combineInBlocks(Node* values, Combiner combiner, int64_t block) {
    const Point each = pointIn({count_});
    Node* firsts = add(
        makeMap(keys_->shape, startOf(each, IntExpr::lookup(0, groups_), {loadInPlace(keys_)})));
    const Point at = pointIn({ceilDiv(count_, block), block}, /*isInner=*/true);
    const IntExpr update = at.middle[0] * block + at.middle[1];
    const ScalarType type = scalarTypeOf(values->dtype);
    const Expr identity = identityOf(combiner, type);
    // The lookup's clamp sends a group that started earlier to the block's first place.
    const Expr destination =
        load(add(makeMap(at.shape, identity)), at.with({at.middle[0], IntExpr::lookup(0, block)}),
             {load(firsts, at.inLine(update)) - indexValue(at.middle[0] * block)});
    const Expr value =
        select(nonNegative(count_ - 1 - update), load(values, at.with({update})), identity);
    return add(makeNode(Primitive::Scatter, type, at.shape, at.shape,
                        {destination, apply(operatorOf(combiner), {accumulator(type), value})}));
  }

  /// For each block, what the later ones hold of its last group.
  Node* combineAcrossBlocks(Node* parts, Combiner combiner, int64_t block) {
    const IntExpr blocks = ceilDiv(count_, block);
    const Point at = pointIn({blocks});
    const IntExpr later = IntExpr::coordinate(at.shape.size(), blocks);
    const Expr continues =
        apply(ExprKind::And,
              {nonNegative(later - at.middle[0] - 1),
               apply(ExprKind::Eq, {load(keys_, at.inLine(later * block)),
                                    load(keys_, at.inLine(at.middle[0] * block + block - 1))})});
    const Expr part = load(parts, at.with({later, 0}));
    Node node = makeNode(Primitive::Reduce, part->type, at.shape, {blocks},
                         {select(continues, part, identityOf(combiner, part->type))});
    node.combiner = combiner;
    return add(std::move(node));
  }

  /// The combination of the values from `start` to `end`, which are one group.
  Expr totalOf(Node* values, Combiner combiner, const Point& at, const Expr& start,
               const Expr& end) {
    // About the root of the count, which keeps the work across blocks linear.
    const int64_t block = std::max(
        kShortestBlock, int64_t{1} << (std::bit_width(static_cast<uint64_t>(count_.max())) / 2));
    Node* parts = combineInBlocks(values, combiner, block);
    Node* carries = combineAcrossBlocks(parts, combiner, block);
    const IntExpr first = IntExpr::lookup(0, count_);
    const IntExpr own = floorDiv(first, block);
    const Expr part = load(parts, at.with({own, mod(first, block)}), {start});
    const Expr crosses = apply(ExprKind::Lt, {indexValue((own + 1) * block, {start}), end});
    return select(
        crosses, apply(operatorOf(combiner), {part, load(carries, at.with({own}), {start})}), part);
  }

  Function& function_;
  Node& node_;
  Expr destination_;
  /// Each line has indices of its own, and all of a width share theirs.
  InnerAxes lines_, updates_, widths_;
  /// The axes of the result that the indices choose among. `key_` is a row-major position in them.
  std::vector<unsigned> keyedAxes_;
  Shape keyedExtents_;
  Expr key_;
  IntExpr count_, groups_;
  Hazard hazard_ = Hazard::None;
  /// The updates' numbers and their keys, in sorted order, and where each group starts there.
  Node* order_ = nullptr;
  Node* keys_ = nullptr;
  Node* starts_ = nullptr;
};

}  // namespace

Error groupScatters(Module& module, const PassOptions& options) {
  for (Function& function : module.functions) {
    for (Node* node : function.nodes().vec()) {
      // A state is updated in place, and grouping would write the whole of it.
      if (node->primitive != Primitive::Scatter || node->unique ||
          chainStart(node)->primitive == Primitive::State || node->rank() + 2 > kMaxRank) {
        continue;
      }
      const std::optional<ScatterUpdate> update = matchScatterUpdate(*node);
      Grouping grouping(function, *node);
      if (update && grouping.isFaster(options.target)) grouping.run(*update);
    }
    function.sortNodes();
  }
  return Error::success();
}

}  // namespace vkc
