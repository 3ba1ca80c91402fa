// Random operators. They have ONNX's distributions; the app seeds the bundle, and a node's `seed`
// is not used.

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

Value uniform(const Operation& n, const Shape& shape, DType dtype) {
  return n.b.full(shape, 0, dtype).call("aten.uniform", {n.real("low", 0), n.real("high", 1)});
}

Value normal(const Operation& n, const Shape& shape, DType dtype) {
  return n.b.call("aten.normal.float_float", {n.real("mean", 0), n.real("scale", 1), shape}, dtype);
}

using Distribution = Value (*)(const Operation&, const Shape&, DType);

template <Distribution kSample>
Value ofShape(const Operation& n) {
  const Sizes sizes = n.integers("shape");
  return kSample(n, {sizes.begin(), sizes.end()}, n.type("dtype", DType::F32));
}

template <Distribution kSample>
Value likeInput(const Operation& n) {
  return kSample(n, n[0].shape(), n.type("dtype", n[0].dtype()));
}

Value multinomial(const Operation& n) {
  const Value classes =
      softmax(n[0], -1).call("aten.multinomial", {n.integer("sample_size", 1), true}, DType::I64);
  return cast(classes, n.type("dtype", DType::I32));
}

}  // namespace

void addRandom(OperatorTable& table) {
  constexpr llvm::StringLiteral kSeed = "The app gives the seed.";
  table.add("RandomUniform", ofShape<uniform>, kSeed);
  table.add("RandomUniformLike", likeInput<uniform>, kSeed);
  table.add("RandomNormal", ofShape<normal>, kSeed);
  table.add("RandomNormalLike", likeInput<normal>, kSeed);
  table.add("Multinomial", multinomial, kSeed);
  table.add(
      "Bernoulli",
      [](const Operation& n) {
        return cast(n[0].call("aten.bernoulli"), n.type("dtype", n[0].dtype()));
      },
      kSeed);
}

}  // namespace vkc::onnx
