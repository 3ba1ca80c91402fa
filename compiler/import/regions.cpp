#include "compiler/import/regions.h"

#include "compiler/import/builder.h"
#include "compiler/ir/core/stages.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::lowering {
namespace {

/// Each level may double the formulas of the sizes in it.
constexpr size_t kDeepestNesting = 16;

Expr truthOf(Builder& b, const Item& condition) {
  b.requireEqual(elementCount(condition.shape()), 1, "the number of elements and 1");
  return condition.broadcastAt(Indices(condition.shape().size(), 0), ScalarType::Bool);
}

/// A counter has the shape [1], since a tensor of rank 0 is not updated in place.
Expr wordOf(const Value& counter) { return counter.at({0}); }

}  // namespace

std::vector<Expr> Regions::trips() const {
  std::vector<Expr> numbers;
  for (const Region& region : open_) {
    if (region.kind == Region::Loop) numbers.push_back(wordOf(region.counter.current));
  }
  return numbers;
}

Item Regions::remembered(const void* key) const {
  const auto found = llvm::find_if(memory_, [&](const auto& each) { return each.first == key; });
  return found == memory_.end() ? Item() : found->second;
}

Regions::Region& Regions::open(Region::Kind kind, IntExpr entered) {
  refuseUnless(open_.size() < kDeepestNesting, "branches and loops are nested over ",
               kDeepestNesting, " deep");
  const Function& function = b_.function();
  open_.push_back({kind, std::move(entered), function.conditions.size(), function.checks.size(),
                   function.symbols.size(), function.loops.size(), memory_.size()});
  return open_.back();
}

Regions::Region& Regions::innermost(Region::Kind kind) {
  refuseUnless(!open_.empty() && open_.back().kind == kind, "it ends what has not begun");
  return open_.back();
}

Regions::Region Regions::close() {
  Region region = std::move(open_.back());
  open_.pop_back();
  memory_.resize(region.memories);
  if (region.entered == 1) return region;

  Function& function = b_.function();
  const auto guard = [&](Node*& node, const Expr& otherwise) {
    const Expr value = select(nonNegative(region.entered - 1), loadInPlace(node), otherwise);
    node = b_.full(node->dtype, {}, value).node;
  };
  for (Condition& condition : llvm::drop_begin(function.conditions, region.conditions)) {
    condition.value = max(condition.value, -region.entered);
  }
  for (Check& check : llvm::drop_begin(function.checks, region.checks)) {
    guard(check.fault, boolLiteral(false));
  }
  for (Symbol& symbol : llvm::drop_begin(function.symbols, region.symbols)) {
    if (symbol.value == nullptr) continue;
    guard(symbol.value, indexValue(std::clamp<int64_t>(0, symbol.range.min, symbol.range.max)));
  }
  for (Loop& loop : llvm::drop_begin(function.loops, region.loops)) {
    loop.trips = loop.trips * region.entered;
  }
  return region;
}

IntExpr Regions::decide(const Expr& condition) {
  if (condition->kind == ExprKind::Literal) return condition->value != 0 ? 1 : 0;
  if (condition->kind == ExprKind::NonNegative && condition->operands.empty()) {
    return min(max(condition->indices[0] + 1, 0), 1);
  }
  return b_.sizeFrom(toInt(condition), Range{0, 1});
}

void Regions::beginIf(const Item& condition) { open(Region::Then, decide(truthOf(b_, condition))); }

void Regions::beginElse(std::vector<Item> results) {
  innermost(Region::Then);
  open(Region::Else, 1 - close().entered).results = std::move(results);
}

std::vector<Item> Regions::endIf(ArrayRef<Item> results) {
  innermost(Region::Else);
  const Region region = close();
  refuseUnless(results.size() == region.results.size(), "its sides give ", region.results.size(),
               " and ", results.size(), " results");
  std::vector<Item> chosen;
  for (const auto& [a, b] : llvm::zip(region.results, results)) {
    chosen.push_back(choose(1 - region.entered, a, b));
  }
  return chosen;
}

Item Regions::choose(const IntExpr& first, const Item& a, const Item& b) {
  if (first.isConstant()) return first == 1 ? a : b;
  const Expr isFirst = nonNegative(first - 1);
  if (a.number && b.number)
    return chosenNumber(Number::whenNonNegative(first - 1), *a.number, *b.number);
  refuseUnless(a.tensor && b.tensor && a.tensor.dtype == b.tensor.dtype &&
                   a.tensor.rank() == b.tensor.rank(),
               "its sides give results of different types or ranks");
  Shape shape = a.shape();
  for (auto [extent, other] : llvm::zip(shape, b.tensor.shape())) {
    if (extent != other) extent = max(extent * first, other * (1 - first));
  }
  return b_.map(a.tensor.dtype, shape, [&](const Indices& at) {
    return select(isFirst, a.tensor.at(at), b.tensor.at(at));
  });
}

Regions::Carried Regions::carry(const Item& first, int loop) {
  const Value value = b_.asTensor(first);
  const auto state = static_cast<unsigned>(states_.size());
  states_.push_back({.name = concat(b_.originName(), '.', state),
                     .dtype = value.dtype,
                     .shape = value.shape(),
                     .carried = true});
  Function& function = b_.function();
  function.stateUpdates.push_back({state, value.node, loop, /*beforeLoop=*/true});
  // Until the loop ends, it is unchanged. The function is then whole even if a call is refused.
  Node* current = function.add({.primitive = Primitive::State,
                                .dtype = value.dtype,
                                .shape = value.shape(),
                                .index = state});
  function.stateUpdates.push_back({state, current, loop});
  return {state, {current, value.dtype}, first.number.has_value()};
}

Item Regions::pass(const Carried& carried, const Item& next, int loop) {
  const Value& current = carried.current;
  Value value = b_.asTensor(next);
  b_.requireShape(value, current.shape());
  refuseUnless(value.dtype == current.dtype, "a value that it carries changes its type");
  if (value.shape() != current.shape()) {
    value = b_.map(value.dtype, current.shape(), [&](const Indices& at) { return value.at(at); });
  }
  for (StateUpdate& update : b_.function().stateUpdates) {
    if (update.loop == loop && update.state == carried.state && !update.beforeLoop) {
      update.value = value.node;
    }
  }
  Node after = *current.node;
  after.afterLoop = true;
  const Value last{b_.function().add(std::move(after)), current.dtype};
  return carried.isNumber ? Item(Number::ofExpr(last.at({}))) : last;
}

std::vector<Item> Regions::beginLoop(std::optional<IntExpr> trips, const Item& condition,
                                     ArrayRef<Item> firsts) {
  refuseUnless(trips || condition, "nothing ends the loop");
  if (trips) trips = max(*trips, 0);
  Loop loop{.trips = trips.value_or(1), .source = b_.source()};
  if (condition) {
    loop.trips = min(loop.trips, 1) * decide(truthOf(b_, condition));
    const bool isBounded = trips && trips->max() <= kMaxTrips;
    loop.limit = isBounded ? std::max<int64_t>(trips->max(), 1) : kUsualTripLimit;
  }
  for (const Region& outer : open_) loop.parent = std::max(loop.parent, outer.loop);
  const int id = static_cast<int>(b_.function().loops.size());
  b_.function().loops.push_back(loop);

  Region& region = open(Region::Loop, min(loop.trips, 1));
  region.loop = id;
  region.trips = trips;
  region.hasCondition = static_cast<bool>(condition);
  region.counter = carry(b_.full(DType::I32, {1}, intLiteral(0)), id);
  std::vector<Item> currents;
  for (const Item& first : firsts) {
    const Value& current = region.carried.emplace_back(carry(first, id)).current;
    currents.push_back(first.number ? Item(Number::ofExpr(current.at({}))) : current);
  }
  return currents;
}

Value Regions::stack(const Value& row, const Expr& position, const IntExpr& length,
                     const Region& region) {
  for (const IntExpr& extent : row.shape()) {
    refuseUnless(llvm::all_of(symbolsOf(extent), [&](unsigned id) { return id < region.symbols; }),
                 "the shape of a result that it stacks may differ from one trip to the next");
  }
  const Value zeros = b_.full(row.dtype, joined(length, row.shape()), intLiteral(0));
  if (isEmpty(zeros.shape())) return zeros;
  const Carried rows = carry(zeros, region.loop);
  const Space space(zeros.shape(), row.shape());
  Lookups lookups;
  const IntExpr place = lookups.index(position, length);
  Node node = makeNode(
      Primitive::Scatter, row.type(), space.shape, space.innerShape,
      {rows.current.at(joined(place, space.inner), lookups.operands), row.at(space.inner)});
  node.unique = true;
  return pass(rows, b_.add(std::move(node), row.dtype), region.loop).tensor;
}

std::vector<Item> Regions::endLoop(ArrayRef<Item> nexts, const Item& condition,
                                   ArrayRef<Value> rows) {
  const Region& region = innermost(Region::Loop);
  refuseUnless(
      nexts.size() == region.carried.size() && region.hasCondition == static_cast<bool>(condition),
      "it does not end the loop as that began");
  std::vector<Item> results;
  for (const auto& [carried, next] : llvm::zip(region.carried, nexts)) {
    results.push_back(pass(carried, next, region.loop));
  }
  const auto raise = [&](const Carried& counter) {
    const Value raised = b_.full(DType::I32, {1}, wordOf(counter.current) + 1);
    return std::pair{raised, pass(counter, raised, region.loop).tensor};
  };
  const auto [done, total] = raise(region.counter);
  const int64_t limit = b_.function().loops[region.loop].limit;
  const IntExpr length = condition ? limit : *region.trips;
  if (!rows.empty()) {
    // The rows have a count of their own, which is raised while the body still reads the other.
    const Value stacked = raise(carry(b_.full(DType::I32, {1}, intLiteral(0)), region.loop)).first;
    for (const Value& row : rows)
      results.emplace_back(stack(row, wordOf(stacked) - 1, length, region));
  }
  if (!condition) {
    close();
    return results;
  }

  Expr goesOn = truthOf(b_, condition);
  if (region.trips) goesOn = goesOn & (wordOf(done) < indexValue(min(*region.trips, kMaxInt)));
  b_.function().loops[region.loop].again = b_.addSymbol(toInt(goesOn), {0, 1});
  close();
  if (rows.empty()) return results;
  const IntExpr count = b_.sizeFrom(wordOf(total), Range{0, limit});
  for (Item& each : llvm::drop_begin(results, nexts.size())) {
    const Value whole = each.tensor;
    each = b_.map(whole.dtype, replaced(whole.shape(), 0, count),
                  [&](const Indices& at) { return whole.at(at); });
  }
  return results;
}

Value rowOf(Builder& b, const Value& x, const Expr& position) {
  return b.map(x.dtype, removed(x.shape(), 0), [&](const Indices& at) {
    Lookups lookups;
    const IntExpr row = lookups.index(position, x.extent(0));
    return x.at(joined(row, at), lookups.operands);
  });
}

}  // namespace vkc::lowering
