// The sorting kernel takes only rising integers, in lines that fit in shared memory. This pass
// makes every sort of those and of scatters.
//
// A long line is sorted in runs. Then each round of a merge sort joins several runs: an element's
// place is the number that precede it, which it finds in each of the others by binary search. Where
// only the first k places are read, as for a top-k, a run passes on just its first k elements, and
// the work is linear.
#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "compiler/ir/core/binary_search.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

constexpr int64_t kShortestRun = 32;
constexpr int64_t kLongestRun = 2048;
constexpr int64_t kMostWays = 16;
/// Each step of a search is written out, so this bounds a shader's size and its time to compile.
constexpr int64_t kMostSearchSteps = 96;
/// The instructions of one exchange in a run, and those of a search's step beside its fetch.
constexpr double kExchangeSlots = 16;
constexpr double kStepSlots = 12;
/// Each step waits for the fetch of the one before. So many take as long as an empty dispatch.
constexpr double kStepsInDispatch = 5;

/// An element is stored with its position, so that a search needs one fetch for each step.
enum Field : uint8_t { kKey, kPosition, kFieldCount };
constexpr int64_t kElementBytes = 4 * kFieldCount;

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
  const double levels = std::log2(run);
  const double exchanges = levels * (levels + 1) / 4;
  double slots = static_cast<double>(length) * exchanges * kExchangeSlots;
  double waits = 0;
  for (Runs runs = plan.first; runs.covered < length;) {
    const int64_t ways = std::min({mostWays, ceilDiv(length, runs.covered).offset(),
                                   kMostSearchSteps / runs.searchSteps() + 1});
    slots += static_cast<double>(runs.total(length).offset() * (ways - 1) * runs.searchSteps()) *
             (kStepSlots + costs.tiles.fetchSlots);
    waits += 1 + static_cast<double>(runs.searchSteps()) / kStepsInDispatch;
    plan.ways.push_back(ways);
    runs = runs.merged(ways, wanted);
  }
  const double oneRun =
      static_cast<double>(run) * exchanges / costs.workgroupElementsPerMicrosecond;
  plan.microseconds = std::max(lines * slots / costs.tiles.slotsPerMicrosecond, oneRun) +
                      waits * costs.dispatchMicroseconds;
  return plan;
}

SortPlan planSort(const Node& sort, int64_t wanted, const Target& target) {
  const int64_t length = sort.shape[sort.axes[0]].max();
  const double lines = pointsOf(sort.shape) / static_cast<double>(length);
  SortPlan best{.microseconds = INFINITY};
  // A run leaves half of the shared memory to another workgroup, which hides its barriers.
  const int64_t longest =
      std::min<int64_t>(kLongestRun, target.limits.sharedMemoryBytes / 2 / kElementBytes);
  for (int64_t run = kShortestRun; run <= longest; run *= 2) {
    for (int64_t ways = 2; ways <= kMostWays; ++ways) {
      SortPlan plan = planWith(std::min(run, length), ways, lines, length, wanted, target.costs);
      if (plan.microseconds < best.microseconds) best = std::move(plan);
    }
  }
  return best;
}

/// An Int that rises in the wanted order. The two zeros are equal, and so are all NaNs.
Expr orderedKey(const Expr& value, bool descending) {
  Expr key = convert(value, ScalarType::Int);
  if (value->type == ScalarType::Float) {
    Expr bits = apply(ExprKind::FloatToBits, {value});
    Expr magnitude = apply(ExprKind::And, {bits, intLiteral(INT32_MAX)});
    key = select(apply(ExprKind::Lt, {bits, intLiteral(0)}), apply(ExprKind::Neg, {magnitude}),
                 magnitude);
    key = select(apply(ExprKind::IsNan, {value}), intLiteral(INT32_MAX), key);
  }
  return descending ? apply(ExprKind::Not, {key}) : key;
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
    for (const int64_t ways : plan.ways) {
      sorted = mergeRuns(sorted, runs, ways);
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

  /// Writes each element's `value` at its `place`. Packed along the fields, no two places share a
  /// vector, and all are written at once.
  Node* scatter(const IntExpr& count, const Expr& place, const Expr& value) {
    const Shape shape = fieldAt(sort_.shape, count, kFieldCount);
    Node* memory = add(makeMap(shape, intLiteral(0)));
    const Indices at = elementsOf(count);
    const Indices destination = fieldAt(at, IntExpr::lookup(0, count), at.back());
    Node node = makeNode(Primitive::Scatter, ScalarType::Int, shape, shape,
                         {load(memory, destination, {place}), value});
    node.unique = true;
    return add(std::move(node));
  }

  Node* sortRuns(int64_t run) {
    // The sorted axis counts the runs, and two more are the place in a run and the field.
    Shape shape = fieldAt(sort_.shape, ceilDiv(length_, run), run);
    shape.emplace_back(kFieldCount);
    const Indices at = coordinatesOf(shape);
    const IntExpr first = at[axis_] * run;
    const auto keyAt = [&](const IntExpr& place, ArrayRef<Expr> lookups) {
      Indices element = at;
      element[axis_] = first + place;
      return reindex(sort_.operands[0], element, lookups);
    };
    const IntExpr& place = at[sort_.rank()];
    // Being stable, the sort leaves what fills the last run at its end.
    const Expr key =
        select(nonNegative(length_ - 1 - first - place), keyAt(place, {}), intLiteral(INT32_MAX));
    Node runs = makeNode(Primitive::Sort, ScalarType::Int, shape, {}, {key});
    runs.axes = {sort_.rank()};
    runs.result = select(nonNegative(-at.back()), keyAt(IntExpr::lookup(0, run), runs.result),
                         runs.result + indexValue(first));
    return add(std::move(runs));
  }

  /// A field of an element of `sorted`, which is the kernel's runs or what a round has made of
  /// them.
  Expr stored(Node* sorted, const Runs& runs, const Indices& line, const IntExpr& run,
              const IntExpr& offset, const IntExpr& field, ArrayRef<Expr> lookups = {}) const {
    if (sorted->primitive != Primitive::Sort)
      return load(sorted, fieldAt(line, run * runs.pitch + offset, field), lookups);
    Indices element = fieldAt(line, run, offset);
    element.push_back(field);
    return load(sorted, element, lookups);
  }

  Node* mergeRuns(Node* sorted, const Runs& runs, int64_t ways) {
    const IntExpr count = runs.total(length_);
    const Indices at = elementsOf(count);
    const IntExpr run = floorDiv(at[axis_], runs.kept);
    const IntExpr offset = mod(at[axis_], runs.kept);
    const IntExpr firstRun = floorDiv(run, ways) * ways;
    const Expr key = stored(sorted, runs, at, run, offset, kKey);

    Expr place = indexValue(firstRun * runs.kept + offset);
    for (int64_t step = 1; step < ways; ++step) {
      const IntExpr other = firstRun + mod(run + step, ways);
      const Expr isEarlier = nonNegative(mod(run, ways) + step - ways);
      const IntExpr size = min(length_ - other * runs.covered, runs.kept);
      place = place + countLeading(size, [&](const Expr& position) {
                const IntExpr tested = IntExpr::lookup(0, 2 * runs.kept);
                return precedes(stored(sorted, runs, at, other, tested, kKey, position), key,
                                isEarlier);
              });
    }
    return scatter(count, place, stored(sorted, runs, at, run, offset, at.back()));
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
      if (pointsOf(node->shape) == 0) {
        node->becomeMap(withAccumulator(node->result, intLiteral(0)));
        continue;
      }
      node->operands[0] = orderedKey(node->operands[0], std::exchange(node->descending, false));
      const int64_t wanted = reach.along(*node, node->axes[0]);
      const SortPlan plan = planSort(*node, wanted, options.target);
      if (plan.ways.empty()) continue;
      const Expr positions = SortExpansion(function, *node, wanted).positions(plan);
      node->becomeMap(withAccumulator(node->result, positions));
    }
    function.sortNodes();
  }
  return Error::success();
}

}  // namespace vkc
