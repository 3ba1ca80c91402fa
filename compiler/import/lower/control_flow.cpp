// Branches and loops. A body is the calls between two of these, so a graph stays one flat list:
//
//   control.if(condition)  ...  control.else([results])  ...  results = control.end_if([results])
//
//   trip, carried... = control.loop(trips or None, condition or None, [first values])  ...
//   lasts..., stacks... = control.end_loop([next values], condition or None, [rows])

#include <optional>

#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

Item optionalItem(const Arguments& args, unsigned i) { return args.has(i) ? args.item(i) : Item(); }

Results beginLoop(Builder& b, const Arguments& args) {
  const std::optional<IntExpr> trips = args.has(0) ? std::optional(args.bound(0)) : std::nullopt;
  Results results = b.regions().beginLoop(trips, optionalItem(args, 1), args.items(2));
  // The clamp tells range analysis that it needs one word.
  const Expr trip = clamp(b.regions().trips().back(), 0, kMaxTrips);
  results.insert(results.begin(), b.full(DType::I64, {}, trip));
  return results;
}

}  // namespace

void addControlFlow(OperatorTable& table) {
  table.add(
      {"control.if"},
      [](Builder& b, const Arguments& args) -> Results {
        b.regions().beginIf(args.item(0));
        return {};
      },
      "With control.else and control.end_if, it stands for torch.cond.");
  table.add({"control.else"}, [](Builder& b, const Arguments& args) -> Results {
    b.regions().beginElse(args.items(0));
    return {};
  });
  table.add({"control.end_if"},
            [](Builder& b, const Arguments& args) { return b.regions().endIf(args.items(0)); });
  table.add({"control.loop"}, beginLoop,
            "With control.end_loop, it stands for while_loop, scan and map. What it carries keeps "
            "its shape.");
  table.add({"control.end_loop"}, [](Builder& b, const Arguments& args) {
    return b.regions().endLoop(args.items(0), optionalItem(args, 1), args.tensors(2));
  });
  table.add({"control.row"}, [](Builder& b, const Arguments& args) -> Results {
    return {rowOf(b, args.tensor(0), args.item(1).broadcastAt({}, ScalarType::Int))};
  });
}

}  // namespace vkc::lowering
