// Writes the GLSL functions through which a kernel reads and writes tensors.
//
// Everything is written one scalar at a time, and text that has been written before is reused. So
// four lanes that lie in one stored vector share its load, a broadcast is fetched once, and any
// other view gathers: no kernel needs to know which of these it is getting.
#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/glsl/shader_builder.h"
#include "llvm/ADT/StringMap.h"

namespace vkc {

class Geometry;
struct Plane;

class Accessor {
 public:
  Accessor(ShaderBuilder& shader, std::string name) : shader_(shader), name_(std::move(name)) {}

  /// Adds an int parameter, which the kernel must keep in [0, extent).
  IntExpr position(llvm::StringRef name, const IntExpr& extent);
  /// Adds a vector parameter, and gives its four lanes.
  std::vector<Expr> vector(llvm::StringRef name, ScalarType type);
  /// The same for an array of vectors.
  std::vector<Expr> vectors(llvm::StringRef name, ScalarType type, unsigned count);

  /// Writes `expr` out now, and gives a leaf that stands for it. That keeps a long sum shallow.
  Expr computed(const Expr& expr) { return opaque(expr->type, value(expr)); }
  /// `count` Floats, a multiple of four. Each is the sum in halves of every `count`th product.
  std::vector<Expr> sumsOfHalfProducts(ArrayRef<Expr> a, ArrayRef<Expr> b, size_t count);
  /// The Float sum, taken in halves, of `floats` times loads of I3 to I8. They come in fours.
  Expr dotInHalves(ArrayRef<Expr> floats, ArrayRef<Expr> integers);
  /// Up to four loads of I3 to I8 as the bytes of one Int. Each is at the top of its byte, and
  /// missing bytes hold anything. `asUnsigned` adds 128 to each byte.
  Expr bytesOf(ArrayRef<Expr> loads, bool asUnsigned);
  /// Whether dotOfBytes takes the bytes of its second Int as unsigned.
  bool mixesSigns() const { return !shader_.variant.features.integerDotProduct; }
  /// `sum` plus the products of the bytes of `a` and `b`, all of which are Ints.
  Expr dotOfBytes(Expr sum, ArrayRef<Expr> a, ArrayRef<Expr> b);

  // Each of these ends the function and adds it to the shader.
  void returnScalar(const Expr& value);
  /// Missing lanes are zero.
  void returnVector(std::vector<Expr> lanes);
  /// An array of vectors, one for every four lanes.
  void returnVectors(ArrayRef<Expr> lanes);
  /// The same, but of f16vec4 if the shader multiplies in halves.
  void returnFactors(ArrayRef<Expr> lanes);
  /// Eight Floats as the halves of a uvec4.
  void returnHalves(ArrayRef<Expr> lanes);
  void returnNothing() { finish("void", ""); }

  /// Writes the node's elements at `points`, the lanes of one vector. Dense has no padding, so
  /// there a lane that is not `live` is skipped; elsewhere its value must be zero, and only the
  /// first lane counts.
  void store(ArrayRef<Indices> points, std::vector<Expr> values, ArrayRef<Expr> live);
  /// For each of the `destinations`, loads of the tensor that a scatter overwrites that all lie in
  /// one vector: replaces the element by `update` of its number and its current value.
  void modify(ArrayRef<Expr> destinations, llvm::function_ref<Expr(size_t, const Expr&)> update);
  /// Replaces the whole vector that starts at `destination`, which is such a load.
  void replace(const Expr& destination, std::vector<Expr> values) {
    store(boundIndices(destination), std::move(values), boolLiteral(true));
  }

 private:
  /// A float that is half `half` of the uint `word`.
  struct PackedHalf {
    std::string word;
    unsigned half = 0;
  };

  /// Where an element of a buffer is: in the uint `word`, from bit `offset`.
  struct Field {
    std::string word;
    IntExpr offset;
  };

  // accessor.cpp: arithmetic.
  /// Whether some term is negated, which NVIDIA's compiler mishandles in two places.
  static bool subtracts(const IntExpr& expr);
  /// The name of a variable that holds `text`.
  std::string let(llvm::StringRef type, const std::string& text);
  std::string value(const Expr& expr);
  std::string compute(const Expr& expr);
  std::string selectValue(const Expr& expr);
  std::string index(const IntExpr& expr);
  std::string atom(const Atom& atom);
  std::string quotient(const std::string& dividend, const Atom& division);
  /// The indices of `expr`, with lookups that refer to variables of this function.
  Indices boundIndices(const Expr& expr);
  /// An expression that stands for GLSL text.
  Expr opaque(ScalarType type, std::string text);
  std::string vectorOf(ScalarType type, ArrayRef<Expr> lanes);
  void finish(llvm::StringRef type, llvm::StringRef result);

  // accessor_memory.cpp: loads and stores.
  std::string loadValue(const Expr& load, ScalarType type);
  std::string fetchWord(const Node& tensor, const Indices& indices, const Plane& plane);
  Field fetchField(const Node& tensor, const Indices& indices);
  std::string loadFromBuffer(const Node& tensor, const Indices& indices, ScalarType type);
  std::string unpackHalf(const PackedHalf& packed);
  std::string texelOf(const Geometry& geometry, const Indices& stored);
  /// The row-major position of `digits` in `extents`, in units of `unit` and at most `last`.
  std::string positionInside(ArrayRef<IntExpr> digits, ArrayRef<IntExpr> extents, int64_t unit,
                             int64_t last, bool alwaysClamp = false);
  /// `buffer[...]` for the run of `words` uints that holds an element.
  std::string unitAt(const Node& tensor, const Indices& indices, unsigned words);
  std::string unitAt(const Node& tensor, const Indices& indices, unsigned words,
                     const Plane& plane);
  std::string laneOf(const std::string& vector, const IntExpr& lane, llvm::StringRef type);
  void storeVector(const Indices& point, const std::string& vector,
                   const Expr& condition = boolLiteral(true));

  // accessor_halves.cpp.
  /// A load of I3 to I8, times 2 to the power `unit`.
  std::string fieldAsHalf(const Expr& load, int unit);
  std::string half(const Expr& expr);
  /// Empty unless the lanes are all weights that it is quicker to scale in halves.
  std::string affineHalfVector(ArrayRef<Expr> lanes);
  std::string halfVector(ArrayRef<Expr> lanes);

  ShaderBuilder& shader_;
  std::string name_;
  std::vector<std::string> parameters_;
  std::string body_;
  /// The name of each coordinate and of each lookup.
  std::vector<std::string> positions_;
  std::vector<std::string> lookups_;
  llvm::StringMap<std::string> variables_;
  llvm::StringMap<PackedHalf> halves_;
  /// It holds each Expr too, so that no address is used twice.
  llvm::DenseMap<const ExprNode*, std::pair<Expr, std::string>> values_;
};

}  // namespace vkc
