#include "compiler/ir/integers/shape.h"

#include "llvm/ADT/STLExtras.h"

namespace vkc {

IntExpr elementCount(ArrayRef<IntExpr> shape) {
  IntExpr count = 1;
  for (const IntExpr& extent : shape) count = count * extent;
  return count;
}

bool isStatic(ArrayRef<IntExpr> shape) {
  return llvm::all_of(shape, [](const IntExpr& extent) { return extent.isConstant(); });
}

std::vector<int64_t> maxExtents(ArrayRef<IntExpr> shape) {
  std::vector<int64_t> extents;
  for (const IntExpr& extent : shape) extents.push_back(extent.max());
  return extents;
}

double pointsOf(ArrayRef<IntExpr> shape) {
  double points = 1;
  for (const IntExpr& extent : shape) points *= static_cast<double>(extent.max());
  return points;
}

Indices coordinatesOf(ArrayRef<IntExpr> shape, unsigned firstAxis) {
  Indices coordinates;
  for (const IntExpr& extent : shape)
    coordinates.push_back(IntExpr::coordinate(firstAxis++, extent));
  return coordinates;
}

IntExpr flatten(ArrayRef<IntExpr> indices, ArrayRef<IntExpr> shape) {
  IntExpr position = 0;
  for (auto [index, extent] : llvm::zip(indices, shape)) position = position * extent + index;
  return position;
}

Indices unflatten(const IntExpr& position, ArrayRef<IntExpr> shape) {
  Indices indices(shape.size());
  // The outermost axis that varies needs no remainder, since the position is within the shape.
  size_t first = llvm::find_if(shape, [](auto& extent) { return extent != 1; }) - shape.begin();
  IntExpr rest = position;
  for (size_t axis = shape.size(); axis-- > first;) {
    indices[axis] = axis == first ? rest : mod(rest, shape[axis]);
    if (axis != first) rest = floorDiv(rest, shape[axis]);
  }
  return indices;
}

Indices reshapeIndices(ArrayRef<IntExpr> indices, ArrayRef<IntExpr> from, ArrayRef<IntExpr> to) {
  // Runs of axes with equal products map to each other alone, which needs no proof about ranges.
  for (size_t i = 1; i <= from.size(); ++i) {
    IntExpr count = elementCount(from.take_front(i));
    for (size_t j = 1; j <= to.size(); ++j) {
      if ((i == from.size() && j == to.size()) || count == 0) break;
      if (count != elementCount(to.take_front(j))) continue;
      Indices result = unflatten(flatten(indices.take_front(i), from), to.take_front(j));
      llvm::append_range(
          result, reshapeIndices(indices.drop_front(i), from.drop_front(i), to.drop_front(j)));
      return result;
    }
  }
  return unflatten(flatten(indices, from), to);
}

Indices broadcastIndices(ArrayRef<IntExpr> indices, ArrayRef<IntExpr> shape) {
  Indices result = indices.take_back(shape.size()).vec();
  for (auto [index, extent] : llvm::zip(result, shape)) {
    if (extent == 1) index = 0;
  }
  return result;
}

llvm::raw_ostream& operator<<(llvm::raw_ostream& out, const std::vector<IntExpr>& list) {
  out << '[';
  llvm::interleaveComma(list, out);
  return out << ']';
}

}  // namespace vkc
