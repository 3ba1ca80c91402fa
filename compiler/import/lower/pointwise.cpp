#include "compiler/import/lower/pointwise.h"

namespace vkc::lowering {

Shape pointwiseShape(Builder& b, const Arguments& args) {
  Shape shape;
  for (unsigned i = 0; i < args.count(); ++i) {
    if (args.isTensor(i)) shape = b.broadcast(shape, args.tensor(i).shape());
  }
  return shape;
}

Value mapPointwise(Builder& b, const Arguments& args, const Formula& formula) {
  const DType dtype = args.resultType();
  return b.map(dtype, pointwiseShape(b, args), [&](const Indices& at) {
    return wrapTo(formula(Point(args, at, arithmeticType(dtype))), dtype);
  });
}

Lowering pointwise(Formula formula) {
  return [formula = std::move(formula)](Builder& b, const Arguments& args) -> Results {
    return {mapPointwise(b, args, formula)};
  };
}

}  // namespace vkc::lowering
