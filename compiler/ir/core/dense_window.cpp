#include "compiler/ir/core/dense_window.h"

#include <algorithm>

#include "compiler/ir/core/geometry.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {

DenseWindow windowOf(const Node& dense, ArrayRef<Indices> elements) {
  const Geometry geometry(dense.dtype, dense.shape, dense.layout.value_or(Layout{Storage::Dense}));
  const int64_t last = std::max<int64_t>(geometry.storedElements() - 1, 0);
  Range all = {last, 0};
  for (const Indices& element : elements) {
    const Range range = flatten(element, dense.shape).range();
    all = {std::min(all.min, std::max<int64_t>(range.min, 0)),
           std::max(all.max, std::min(range.max, last))};
  }
  const uint64_t bytes = bitWidth(geometry.storedType()) / 8;
  const uint64_t offset = llvm::alignDown(std::min(all.min, all.max) * bytes, 256);
  return {offset, llvm::alignTo((all.max + 1) * bytes, 16) - offset};
}

DenseWindow windowOf(const Node& dense, const Node& node) {
  if (&dense == &node) {
    const bool scatters = node.primitive == Primitive::Scatter;
    return windowOf(dense, {scatters ? node.operands[0]->indices : coordinatesOf(node.shape)});
  }
  std::vector<Indices> elements;
  for (const Expr& load : node.loads()) {
    if (load->source == &dense) elements.push_back(load->indices);
  }
  return windowOf(dense, elements);
}

}  // namespace vkc
