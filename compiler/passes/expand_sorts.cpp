// Sorting needs no kernel of its own. An element's place is the number of elements that come before
// it, and putting each element in its place is a scatter.
//
// Short runs are sorted by counting. Then each round of a merge sort joins several runs: an element
// finds how many precede it in each of the others by binary search. Where only the first k places
// are read, as for a top-k, a run passes on just its first k elements, and the work is linear.
#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/ir/core/binary_search.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

constexpr int64_t kShortestRun = 32;
constexpr int64_t kLongestRun = 512;
constexpr int64_t kMostWays = 16;
/// Each step of a search is written out, so this bounds a shader's size and its time to compile.
constexpr int64_t kMostSearchSteps = 64;
/// The instructions of one comparison in counting, and those of a search's step beside its fetch.
constexpr double kComparisonSlots = 4;
constexpr double kStepSlots = 12;

/// An element is stored with its position, so that a search needs one fetch for each step.
enum Field : uint8_t { kKey, kPosition, kFieldCount };

/// A line that is sorted in runs.
struct Runs {
  /// The elements that each run stands for, and the first of those that go on to the next round.
  int64_t covered = 0;
  int64_t kept = 0;
  /// From the start of one run to that of the next, as they are stored.
  int64_t pitch = 0;

  Runs merged(int64_t ways, int64_t wanted) const {
    return {covered * ways, std::min(kept * ways, wanted), kept * ways};
  }
  /// The kept elements of all the runs of a line.
  IntExpr total(const IntExpr& length) const {
    if (kept == covered) return length;
    return floorDiv(length, covered) * kept + min(mod(length, covered), kept);
  }
  int64_t searchSteps() const { return std::bit_width(static_cast<uint64_t>(kept)); }
};

struct SortPlan {
  Runs first;
  /// For each round, the runs that it joins into one.
  std::vector<int64_t> ways;
  double microseconds = 0;
};

SortPlan planWith(int64_t run, int64_t mostWays, double lines, int64_t length, int64_t wanted,
                  const Costs& costs) {
  SortPlan plan{{run, std::min(run, wanted), run}};
  double slots = static_cast<double>(length * run) * kComparisonSlots;
  for (Runs runs = plan.first; runs.covered < length;) {
    const int64_t ways = std::min({mostWays, ceilDiv(length, runs.covered).offset(),
                                   kMostSearchSteps / runs.searchSteps() + 1});
    slots += static_cast<double>(runs.total(length).offset() * (ways - 1) * runs.searchSteps()) *
             (kStepSlots + costs.tiles.fetchSlots);
    plan.ways.push_back(ways);
    runs = runs.merged(ways, wanted);
  }
  plan.microseconds = lines * slots / costs.tiles.slotsPerMicrosecond +
                      static_cast<double>(plan.ways.size()) * costs.dispatchMicroseconds;
  return plan;
}

SortPlan planSort(const Node& sort, int64_t wanted, const Costs& costs) {
  const int64_t length = sort.shape[sort.axes[0]].max();
  const double lines = pointsOf(sort.shape) / static_cast<double>(length);
  SortPlan best{.microseconds = INFINITY};
  for (int64_t run = kShortestRun; run <= kLongestRun; run *= 2) {
    for (int64_t ways = 2; ways <= kMostWays; ++ways) {
      SortPlan plan = planWith(std::min(run, length), ways, lines, length, wanted, costs);
      if (plan.microseconds < best.microseconds) best = std::move(plan);
    }
  }
  return best;
}

class SortExpansion {
 public:
  /// Only the first `wanted` places are right.
  SortExpansion(Function& function, const Node& sort, int64_t wanted)
      : function_(function),
        sort_(sort),
        axis_(sort.axes[0]),
        length_(sort.shape[axis_]),
        wanted_(wanted) {}

  /// The sorting positions, over the coordinates of the sort's result.
  Expr positions(const SortPlan& plan) {
    Runs runs = plan.first;
    Node* sorted = sortRuns(runs.covered);
    Node* spare = nullptr;
    for (const int64_t ways : plan.ways) {
      spare = std::exchange(sorted, mergeRuns(sorted, runs, ways, spare));
      runs = runs.merged(ways, wanted_);
    }
    const Indices at = coordinatesOf(sort_.shape);
    return select(nonNegative(wanted_ - 1 - at[axis_]),
                  load(sorted, fieldAt(at, at[axis_], kPosition)), intLiteral(0));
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

  /// Of two equal keys, that of the earlier element sorts first.
  static Expr precedes(const Expr& other, const Expr& own, const Expr& otherIsEarlier) {
    return select(otherIsEarlier, apply(ExprKind::Le, {other, own}),
                  apply(ExprKind::Lt, {other, own}));
  }

  /// `line`, with `place` along the sorted axis and then `field`. It also makes such a shape.
  Indices fieldAt(Indices line, const IntExpr& place, const IntExpr& field) const {
    line.resize(sort_.rank());
    line[axis_] = place;
    line.push_back(field);
    return line;
  }

  /// The inner coordinates of a scatter of `count` elements in each line.
  Indices elementsOf(const IntExpr& count) const {
    return coordinatesOf(fieldAt(sort_.shape, count, kFieldCount), sort_.rank() + 1);
  }

  /// Writes each element's `value` at its `place`, into `memory` if there is any to spare. Packed
  /// along the fields, no two places share a vector, and all are written at once.
  Node* scatter(const IntExpr& count, const Expr& place, const Expr& value, Node* memory) {
    const Shape shape = fieldAt(sort_.shape, count, kFieldCount);
    if (memory == nullptr) memory = add(makeMap(shape, intLiteral(0)));
    const Indices at = elementsOf(count);
    const Indices destination = fieldAt(at, IntExpr::lookup(0, memory->shape[axis_]), at.back());
    Node node = makeNode(Primitive::Scatter, ScalarType::Int, memory->shape, shape,
                         {load(memory, destination, {place}), value});
    node.unique = true;
    return add(std::move(node));
  }

  Node* sortRuns(int64_t run) {
    Node* keys = add(makeMap(sort_.shape, orderedKey(sort_.operands[0])));
    Indices other = coordinatesOf(sort_.shape);
    const IntExpr own = other[axis_];
    const IntExpr extent = min(length_, run);
    const IntExpr first = floorDiv(own, run) * run;
    other[axis_] = first + IntExpr::coordinate(sort_.rank(), extent);
    const Expr counted = apply(ExprKind::And, {nonNegative(length_ - 1 - other[axis_]),
                                               precedes(load(keys, other), loadInPlace(keys),
                                                        nonNegative(own - 1 - other[axis_]))});
    Node places = makeNode(Primitive::Reduce, ScalarType::Int, sort_.shape, {extent},
                           {convert(counted, ScalarType::Int)});
    places.result = places.result + indexValue(first);

    Indices at = elementsOf(length_);
    const Expr isKey = nonNegative(-at.back());
    at.pop_back();
    return scatter(length_, load(add(std::move(places)), at),
                   select(isKey, load(keys, at), indexValue(at[axis_])), nullptr);
  }

  Node* mergeRuns(Node* sorted, const Runs& runs, int64_t ways, Node* spare) {
    const IntExpr count = runs.total(length_);
    const Indices at = elementsOf(count);
    const IntExpr run = floorDiv(at[axis_], runs.kept);
    const IntExpr offset = mod(at[axis_], runs.kept);
    const IntExpr firstRun = floorDiv(run, ways) * ways;
    const IntExpr stored = run * runs.pitch + offset;
    const Expr key = load(sorted, fieldAt(at, stored, kKey));

    Expr place = indexValue(firstRun * runs.kept + offset);
    for (int64_t step = 1; step < ways; ++step) {
      const IntExpr other = firstRun + mod(run + step, ways);
      const Expr isEarlier = nonNegative(mod(run, ways) + step - ways);
      const IntExpr size = min(length_ - other * runs.covered, runs.kept);
      place =
          place + countLeading(size, [&](const Expr& position) {
            const IntExpr tested = other * runs.pitch + IntExpr::lookup(0, 2 * runs.kept);
            return precedes(load(sorted, fieldAt(at, tested, kKey), {position}), key, isEarlier);
          });
    }
    return scatter(count, place, load(sorted, fieldAt(at, stored, at.back())), spare);
  }

  Function& function_;
  const Node& sort_;
  unsigned axis_;
  IntExpr length_;
  int64_t wanted_;
};

/// Finds how far along an axis a tensor is ever read.
class Reach {
 public:
  explicit Reach(Function& function) : users_(function.users()) {
    for (Node** root : function.roots()) roots_.push_back(*root);
  }

  /// It looks through a few Maps, since a slice of the sorted values is not one of the sort itself.
  int64_t along(const Node& node, unsigned axis, unsigned maps = 4) const {
    const int64_t whole = node.shape[axis].max();
    if (llvm::is_contained(roots_, &node)) return whole;
    int64_t reach = 1;
    for (const Node* user : users_[node.id]) {
      if (user->primitive == Primitive::Scatter) return whole;
      for (const Expr& load : user->loads()) {
        if (load->source != &node) continue;
        const IntExpr& index = load->indices[axis];
        const Atom* atom = index.asAtom();
        const bool isPassedOn = user->primitive == Primitive::Map && maps > 0 && atom != nullptr &&
                                atom->kind == Atom::Coordinate;
        reach = std::max(reach, isPassedOn ? along(*user, atom->id, maps - 1) : index.max() + 1);
      }
    }
    return std::min(reach, whole);
  }

 private:
  std::vector<std::vector<Node*>> users_;
  std::vector<const Node*> roots_;
};

}  // namespace

Error expandSorts(Module& module, const PassOptions& options) {
  for (Function& function : module.functions) {
    const Reach reach(function);
    for (Node* node : function.nodes().vec()) {
      if (node->primitive != Primitive::Sort) continue;
      Expr positions = intLiteral(0);
      if (pointsOf(node->shape) > 0) {
        const int64_t wanted = reach.along(*node, node->axes[0]);
        positions = SortExpansion(function, *node, wanted)
                        .positions(planSort(*node, wanted, options.target.costs));
      }
      node->becomeMap(withAccumulator(node->result, positions));
    }
    function.sortNodes();
  }
  return Error::success();
}

}  // namespace vkc
