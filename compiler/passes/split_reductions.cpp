// One workgroup computes each row of a reduction, so a few long rows leave most of the GPU idle.
// Such a reduction is done in two stages: each chunk of a row, and then the chunks.
#include <bit>
#include <cmath>

#include "compiler/ir/core/combiner.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/passes.h"

namespace vkc {
namespace {

constexpr int64_t kLargestTeam = 512;

class ReductionSplit {
 public:
  ReductionSplit(Function& function, Node& node)
      : function_(function), node_(node), length_(elementCount(node.inner)) {
    auto root = int64_t{1} << (std::bit_width(static_cast<uint64_t>(length_.max())) / 2);
    chunk_ = std::max<int64_t>(root, 1024);
    chunks_ = ceilDiv(length_, chunk_);
  }

  void run() {
    Combiner wanted = node_.combiner;
    Combiner values = wanted == Combiner::ArgMax   ? Combiner::Max
                      : wanted == Combiner::ArgMin ? Combiner::Min
                                                   : wanted;
    Shape shape = node_.shape;
    shape.push_back(chunks_);
    Indices coordinates = coordinatesOf(shape);
    IntExpr position = coordinates.back() * chunk_ + IntExpr::coordinate(shape.size(), chunk_);
    Node* partial = addReduction(values, shape, chunk_, termAt(position, {}, values));
    if (values == wanted) {
      node_.inner = {chunks_};
      node_.operands = {loadInPlace(partial)};
      return;
    }
    // The first chunk that holds the extreme holds its first position too.
    Expr best = loadInPlace(addReduction(wanted, node_.shape, chunks_, loadInPlace(partial)));
    position = IntExpr::lookup(0, chunks_) * chunk_ + IntExpr::coordinate(node_.rank(), chunk_);
    node_.operands = {termAt(position, {best}, values)};
    node_.inner = {chunk_};
    node_.result =
        withAccumulator(node_.result, accumulator(ScalarType::Int) +
                                          best * intLiteral(static_cast<int32_t>(chunk_)));
  }

 private:
  /// The operand at a row-major position of the inner axes. The last chunk may be short.
  Expr termAt(const IntExpr& position, const std::vector<Expr>& lookups, Combiner combiner) const {
    Indices point = coordinatesOf(node_.shape);
    for (const IntExpr& index : unflatten(position, node_.inner)) point.push_back(index);
    Expr term = reindex(node_.operands[0], point, lookups);
    return select(nonNegative(length_ - 1 - position, lookups), term,
                  identityOf(combiner, term->type));
  }

  Node* addReduction(Combiner combiner, Shape shape, const IntExpr& extent, const Expr& term) {
    Node node = makeNode(Primitive::Reduce, findsPosition(combiner) ? ScalarType::Int : term->type,
                         std::move(shape), {extent}, {term});
    node.combiner = combiner;
    node.origins = node_.origins;
    return function_.add(std::move(node));
  }

  Function& function_;
  Node& node_;
  IntExpr length_;
  int64_t chunk_ = 0;
  IntExpr chunks_;
};

}  // namespace

Error splitReductions(Module& module, const PassOptions& options) {
  // One workgroup does a shorter row sooner than a second dispatch could start.
  const int64_t shortestRow = std::llround(options.target.costs.dispatchWorkgroupElements());
  for (Function& function : module.functions) {
    for (Node* node : function.nodes().vec()) {
      if (node->primitive == Primitive::Reduce && elementCount(node->inner).max() > shortestRow &&
          elementCount(node->shape).max() * kLargestTeam <
              options.target.preferences.busyInvocations) {
        ReductionSplit(function, *node).run();
      }
    }
    function.sortNodes();
  }
  return Error::success();
}

}  // namespace vkc
