// The branches and loops that are open while calls are lowered.
//
// A region's nodes are ordinary ones. Closing it only sees to it that nothing in it can fail a run
// which does not enter it; assign_stages later finds what need not run at all.
#pragma once

#include <optional>
#include <vector>

#include "compiler/import/value.h"
#include "compiler/ir/core/module.h"

namespace vkc::lowering {

class Builder;

/// The limit on a loop that only a condition ends, unless the user sets another.
constexpr int64_t kUsualTripLimit = 10'000;

class Regions {
 public:
  /// Loops add the states that they carry to `states`.
  Regions(Builder& b, std::vector<State>& states) : b_(b), states_(states) {}

  bool areClosed() const { return open_.empty(); }
  /// For each open loop, the number of the trip: an Int that counts from 0.
  std::vector<Expr> trips() const;

  void beginIf(const Item& condition);
  void beginElse(std::vector<Item> results);
  /// Gives the results of whichever side is taken.
  std::vector<Item> endIf(ArrayRef<Item> results);

  /// The loop ends after `trips` or when its condition fails; it needs at least one of the two.
  /// Gives what each trip finds in place of `firsts`.
  std::vector<Item> beginLoop(std::optional<IntExpr> trips, const Item& condition,
                              ArrayRef<Item> firsts);
  /// Gives the last of each value that is carried, and then each of `rows` from every trip,
  /// stacked.
  std::vector<Item> endLoop(ArrayRef<Item> nexts, const Item& condition, ArrayRef<Value> rows);

  /// What has been worked out from `key` already, so that it gives one symbol and not two.
  Item remembered(const void* key) const;
  void remember(const void* key, Item item) { memory_.emplace_back(key, std::move(item)); }

 private:
  struct Carried {
    unsigned state = 0;
    Value current;
    bool isNumber = false;
  };

  struct Region {
    enum Kind : uint8_t { Then, Else, Loop };

    Kind kind = Then;
    /// 1 in the runs that enter it, and else 0.
    IntExpr entered;
    // How many the function had when it began.
    size_t conditions = 0;
    size_t checks = 0;
    size_t symbols = 0;
    size_t loops = 0;
    size_t memories = 0;

    /// Else: those of the other side.
    std::vector<Item> results;

    // Loop.
    int loop = kNoLoop;
    std::optional<IntExpr> trips;
    bool hasCondition = false;
    Carried counter;
    std::vector<Carried> carried;
  };

  Region& open(Region::Kind kind, IntExpr entered);
  Region& innermost(Region::Kind kind);
  Region close();
  IntExpr decide(const Expr& condition);
  Item choose(const IntExpr& first, const Item& a, const Item& b);
  Carried carry(const Item& first, int loop);
  /// Gives what it holds after the loop.
  Item pass(const Carried& carried, const Item& next, int loop);
  Value stack(const Value& row, const Expr& position, const IntExpr& length, const Region& region);

  Builder& b_;
  std::vector<State>& states_;
  std::vector<Region> open_;
  std::vector<std::pair<const void*, Item>> memory_;
};

/// Row `position` of `x`, which the caller knows to be in range.
Value rowOf(Builder& b, const Value& x, const Expr& position);

}  // namespace vkc::lowering
