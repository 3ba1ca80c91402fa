#include "compiler/codegen/plans/access.h"

#include <algorithm>
#include <cmath>
#include "compiler/ir/core/queries.h"
#include "compiler/ir/core/rewrite.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {

void Access::add(const Expr& root, ArrayRef<unsigned> vectorAxes, double elements) {
  for (const Expr& load : loadsOf(root)) {
    Read read{.source = load->source, .elements = elements};
    for (unsigned axis : vectorAxes) {
      if (auto sourceAxis = axisAlong(load, axis)) read.vectorAxes.push_back(*sourceAxis);
    }
    // What is the same in every lane is fetched once for the four.
    auto varies = [&](unsigned axis) { return dependsOn(load, axis); };
    if (!vectorAxes.empty() && llvm::none_of(vectorAxes, varies)) read.elements /= 4;
    reads.push_back(std::move(read));
  }
}

void Access::addResult(const Node& node, unsigned packedAxis) {
  add(node.result, ArrayRef(packedAxis).take_front(node.rank()), pointsOf(node.shape));
}

Access pointwiseAccess(const Node& node, unsigned packedAxis, ArrayRef<unsigned> innerAxes) {
  const double points = pointsOf(node.iterationSpace());
  Access access{node.inner.empty() ? 0 : points * paddingFactor(node, packedAxis)};
  std::vector<unsigned> axes = ArrayRef(packedAxis).take_front(node.rank()).vec();
  llvm::append_range(axes, innerAxes);
  for (const Expr& operand : node.operands) access.add(operand, axes, points);
  access.addResult(node, packedAxis);
  return access;
}

double paddingFactor(const Node& node, unsigned packedAxis) {
  if (node.shape.empty()) return 1;
  auto extent = static_cast<double>(std::max<int64_t>(node.shape[packedAxis].max(), 1));
  return std::ceil(extent / 4) * 4 / extent;
}

void addWish(std::vector<LayoutWish>& wishes, const Node& reader, const Node& source, Layout layout,
             double priority) {
  if (source.primitive != Primitive::Constant) return;
  const std::vector<Node*> inputs = reader.inputs();
  const LayoutWish wish{static_cast<unsigned>(llvm::find(inputs, &source) - inputs.begin()), layout,
                        priority};
  const auto earlier =
      llvm::find_if(wishes, [&](const LayoutWish& each) { return each.input == wish.input; });
  if (earlier == wishes.end()) {
    wishes.push_back(wish);
  } else if (priority > earlier->priority) {
    *earlier = wish;
  }
}

}  // namespace vkc
