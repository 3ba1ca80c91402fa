#include "compiler/ir/core/queries.h"

#include "compiler/ir/core/rewrite.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {

std::vector<unsigned> innerAxes(const Node& node) {
  std::vector<unsigned> ids;
  for (unsigned i = 0; i < node.inner.size(); ++i) {
    if (node.inner[i] != 1) ids.push_back(node.rank() + i);
  }
  return ids;
}

std::optional<unsigned> axisAlong(const Expr& load, unsigned axis) {
  uint64_t bit = uint64_t{1} << axis;
  if (llvm::any_of(load->operands, [&](const Expr& lookup) { return dependsOn(lookup, axis); })) {
    return std::nullopt;
  }
  // Follow two neighbours in an aligned vector, which sees through reshapes that keep it whole.
  auto atLane = [&](const IntExpr& index, int64_t lane) {
    return index.substitute([&](const Atom& atom) -> std::optional<IntExpr> {
      if (atom.kind != Atom::Coordinate || atom.id != axis) return std::nullopt;
      return IntExpr::coordinate(axis, ceilDiv(atom.a, 4)) * 4 + lane;
    });
  };
  std::optional<unsigned> found;
  for (unsigned i = 0; i < load->indices.size(); ++i) {
    if ((load->indices[i].axes() & bit) == 0) continue;
    IntExpr step = atLane(load->indices[i], 1) - atLane(load->indices[i], 0);
    if (step == 0) continue;
    if (step != 1 || found) return std::nullopt;
    found = i;
  }
  return found;
}

bool readsOnlyConstants(const Expr& expr) {
  return llvm::all_of(loadsOf(expr), [](const Expr& load) {
    return load->source->primitive == Primitive::Constant;
  });
}

Expr largestLoad(ArrayRef<Expr> roots) {
  Expr largest;
  auto size = [](const Expr& load) { return elementCount(load->source->shape).max(); };
  for (const Expr& root : roots) {
    for (const Expr& load : loadsOf(root)) {
      if (!largest || size(load) > size(largest)) largest = load;
    }
  }
  return largest;
}

bool readsTexture(const Expr& expr) {
  const Expr load = largestLoad(expr);
  return load && load->source->layout && load->source->layout->storage == Storage::Texture;
}

uint64_t flopsOf(const Node& node) {
  auto count = [](ArrayRef<IntExpr> shape) {
    return static_cast<uint64_t>(elementCount(shape).max());
  };
  switch (node.primitive) {
    case Primitive::Contract:
    case Primitive::Dots:
      return node.operands.size() * count(node.shape) * count(node.inner);
    case Primitive::Attention:
      return 2 * count(ArrayRef(node.shape).drop_back()) * count(node.inner[0]) *
             (count(node.inner[1]) + count(node.shape.back()));
    case Primitive::Choose:
      return count(node.shape) * count(node.inner[0]);
    case Primitive::Scatter:
      return count(node.inner);
    default:
      return count(node.shape) * count(node.inner);
  }
}

}  // namespace vkc
