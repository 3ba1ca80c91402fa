#include "compiler/passes/helpers/views.h"

#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/submodules.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {

bool isView(const Node& node) {
  return node.primitive == Primitive::Map && node.result->kind == ExprKind::Load &&
         node.result->operands.empty();
}

bool isCopy(const Node& node) {
  return isView(node) && node.result->source->shape == node.shape &&
         node.result->indices == coordinatesOf(node.shape);
}

std::optional<Indices> invertLoad(const Node& user, const Expr& load) {
  const Shape& source = load->source->shape;
  if (!load->operands.empty()) return std::nullopt;
  Indices coordinates = coordinatesOf(user.shape);
  if (source == user.shape && load->indices == coordinates) return coordinates;
  if (elementCount(source) != elementCount(user.shape)) return std::nullopt;

  // Peel the user's axes off the source's row-major position, from the fastest to the slowest.
  IntExpr position = flatten(load->indices, source);
  IntExpr wanted = flatten(coordinatesOf(source), source);
  IntExpr stride = 1;
  Indices inverse(user.rank());
  while (position != 0) {
    auto* fastest = llvm::find_if(ArrayRef(coordinates), [&](const IntExpr& coordinate) {
      return (position.axes() & coordinate.axes()) != 0 &&
             ((position - coordinate * stride).axes() & coordinate.axes()) == 0;
    });
    if (fastest == ArrayRef(coordinates).end()) return std::nullopt;
    size_t axis = fastest - coordinates.data();
    inverse[axis] = mod(floorDiv(wanted, stride), user.shape[axis]);
    position = position - *fastest * stride;
    stride = stride * user.shape[axis];
  }
  return stride == elementCount(source) ? std::optional(inverse) : std::nullopt;
}

Node* addCopy(Function& function, Node* source) {
  Node copy = makeMap(source->shape, loadInPlace(source));
  if (source->dtype == DType::F16 || source->computesBytes()) copy.dtype = source->dtype;
  copy.origins = source->origins;
  copy.stage = source->stage;
  copy.needed = source->needed;
  return function.add(std::move(copy));
}

Expr redirect(const Expr& root, const Node* from, Node* to) {
  return rewrite(root, [&](const Expr& expr) {
    return expr->source == from ? load(to, expr->indices, expr->operands) : Expr();
  });
}

bool comesFrom(const Node& node, ArrayRef<std::string> submodules) {
  return llvm::any_of(node.origins,
                      [&](const Origin* origin) { return liesIn(origin->modulePath, submodules); });
}

std::vector<const Origin*> joinOrigins(const Node& producer, const Node& user) {
  // An endless chain of views is one node, whose list must not grow with it.
  constexpr size_t kMostOrigins = 256;
  std::vector<const Origin*> origins = ArrayRef(producer.origins).take_back(kMostOrigins).vec();
  llvm::erase_if(origins,
                 [&](const Origin* origin) { return llvm::is_contained(user.origins, origin); });
  llvm::append_range(origins, user.origins);
  return origins;
}

}  // namespace vkc
