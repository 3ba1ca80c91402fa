// A node is a tensor and the way to compute it.
//
// Its iteration space has a coordinate for each axis of the result, then one for each axis of
// `inner`. Its primitive combines `operands`, which are expressions over that space, and `result`
// turns what it gives (the accumulator) into the stored element. So a view, a fused producer and an
// epilogue are all just expressions, and a convolution is a contraction that reads a window.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/core/expr.h"
#include "compiler/ir/core/kernel_record.h"
#include "compiler/ir/core/layout.h"
#include "compiler/ir/core/statistics.h"
#include "compiler/ir/core/tensor.h"

namespace vkc {

/// A Choose keeps a bit for each in shared memory.
constexpr int64_t kMaxCandidates = 100'000;

/// The rank of a user's tensor is at most 8; lowerings and passes may split axes up to this.
constexpr unsigned kMaxRank = 16;

enum class Primitive : uint8_t {
  /// Function::inputs[index].
  Input,
  /// What Module::states[index] holds when the run starts, or if it is carried, the trip.
  State,
  /// `data`.
  Constant,
  /// `result` alone: elementwise arithmetic, views, padding, concatenation and gathers.
  Map,
  /// `combiner` over `inner` of operands[0]. Pooling is a Reduce that reads a window.
  Reduce,
  /// The sum over `inner` of operands[0] * operands[1], both Float: matmul and convolution.
  Contract,
  /// Several such sums, each with an accumulator: number i is of operands[2i] * operands[2i + 1].
  /// No tile shares their loads, so it is for matrices times vectors.
  Dots,
  /// operands[0], a Float, normalised over `axes` by `normalizer`.
  Normalize,
  /// The result is [..., queries, value width] and `inner` is [keys, key width]. The operands are
  /// the query, key, value and additive mask, all Float. For each query this gives the values
  /// weighted by softmax(scale * query . key + mask), or zeros if every score is minus infinity.
  /// A fifth operand, a Bool, may say where a score is the mask alone.
  Attention,
  /// The running `combiner` (Sum, Product, Max or Min) of operands[0] along axes[0], inclusive.
  Scan,
  /// The Int positions that sort operands[0] along axes[0], stably, with NaN as the largest.
  Sort,
  /// The result is [places] and `inner` is [candidates, candidates]. Each candidate in turn is
  /// chosen, unless operands[0], a Bool, is true of it and itself or one that was chosen before.
  /// The places hold the positions of the first that are chosen, and then -1.
  Choose,
  /// operands[0] is a load of a tensor of the result's type. The result is that tensor after, for
  /// each point of `inner` in row-major order, the loaded element is replaced by operands[1], in
  /// which the accumulator is its current value. Neither uses the result's coordinates, and
  /// `result` is the bare accumulator.
  Scatter,
};

/// Operands are Int or Float. Max and Min propagate NaN. ArgMax and ArgMin give the row-major
/// position in `inner` of the first extreme, or of the first NaN.
enum class Combiner : uint8_t { Sum, Product, Max, Min, ArgMax, ArgMin };

enum class Normalizer : uint8_t {
  Softmax,
  LogSoftmax,
  /// (x - mean) / sqrt(variance + epsilon).
  Standardize,
  /// x / sqrt(mean(x * x) + epsilon).
  RootMeanSquare,
};

/// An operator of the source graph.
struct Origin {
  /// The node's name there, and its operator, such as "aten.add.Tensor".
  std::string name;
  std::string op;
  /// Such as "encoder.layer.0.attention", and "model.py:41"; either may be empty.
  std::string modulePath;
  std::string sourceLine;
};

struct Node {
  Primitive primitive = Primitive::Map;
  /// A computed node is F32, F16, I32, Bool or, if all its values fit, I8; or I64 until
  /// narrow_integers. The others have the type that they were given.
  DType dtype = DType::F32;
  Shape shape;
  Shape inner;
  std::vector<Expr> operands;
  /// Over the result's coordinates. Null for Input, State and Constant.
  Expr result;

  // What completes a primitive that names it.
  unsigned index = 0;
  Tensor data;
  Combiner combiner = Combiner::Sum;
  Normalizer normalizer = Normalizer::Softmax;

  // Attributes, each for the primitives that name it. forEachAttribute lists them.
  /// In rising order.
  std::vector<unsigned> axes;
  double epsilon = 0;
  double scale = 1;
  /// Attention: a query sees only the keys before this position, which may depend on the query's
  /// coordinate. The others are never read.
  std::optional<IntExpr> visibleKeys;
  bool descending = false;
  /// Scatter: no two points of `inner` reach the same element, so the order does not matter.
  bool unique = false;
  /// Contract and Attention: set_precision has evidence that the operands, their products and
  /// partial sums of those stay within the range of halves, so a kernel may multiply in them.
  bool fitsHalves = false;
  /// Attention: the last four columns of the result take no values. They hold the largest score,
  /// the sum of exp(score - largest), and two zeros.
  bool withTotals = false;
  /// State: it is what a carried state holds once its loop has ended.
  bool afterLoop = false;

  /// The source operators that it computes, or helps to. The module owns them.
  std::vector<const Origin*> origins;
  /// From the samples that the model was run on, and from find_hazards.
  Evidence evidence;

  // Decisions, each made by the pass that is named.
  /// tag_memory_meta, and pack_weights for a constant.
  std::optional<Layout> layout;
  /// select_kernels.
  KernelRecord kernel;
  /// zero_padding: `result` may be non-zero in the padding, so the store must mask it.
  bool maskResult = false;
  /// zero_padding: a bit for each operand that the kernel must mask past the end of `inner`.
  unsigned maskOperands = 0;
  /// assign_stages: its stage, and an expression of symbols that is 0 in the runs that skip it.
  unsigned stage = 0;
  IntExpr needed = 1;
  /// split_tensors: if not 0, it runs after the nodes of the band before, so that bands share
  /// memory.
  unsigned band = 0;
  /// schedule_waves: nodes of one wave are independent.
  unsigned wave = 0;
  /// bind_results for outputs, checks and state; plan_memory for the rest.
  Placement placement;

  /// The node's position in its function, which passes use to index their tables.
  unsigned id = 0;

  unsigned rank() const { return shape.size(); }
  /// False for Input, State and Constant, which take no dispatch.
  bool isComputed() const { return primitive >= Primitive::Map; }
  /// Whether it computes bytes, as rounded activations are.
  bool computesBytes() const { return isComputed() && dtype == DType::I8; }
  /// `shape`, then `inner`.
  Shape iterationSpace() const;
  /// The type of the accumulator in `result`.
  ScalarType accumulatorType() const;
  unsigned accumulatorCount() const {
    return primitive == Primitive::Dots ? operands.size() / 2 : 1;
  }
  /// Whether each accumulator sums the products of a pair of operands.
  bool sumsProducts() const {
    return primitive == Primitive::Contract || primitive == Primitive::Dots;
  }
  /// The distinct nodes that it loads from, in the order of first use.
  std::vector<Node*> inputs() const;
  /// The distinct loads of all its expressions.
  std::vector<Expr> loads() const;
  /// Replaces each operand and the result by what `change` makes of it.
  void updateExprs(llvm::function_ref<Expr(const Expr&)> change);
  /// Makes it a Map of `value`, keeping its type and origins.
  void becomeMap(Expr value);
};

/// Calls `visit` with each attribute's name in the text form, and a pointer to its member.
template <typename Visit>
void forEachAttribute(Visit visit) {
  visit("axes", &Node::axes);
  visit("epsilon", &Node::epsilon);
  visit("scale", &Node::scale);
  visit("visible", &Node::visibleKeys);
  visit("descending", &Node::descending);
  visit("unique", &Node::unique);
  visit("fits_halves", &Node::fitsHalves);
  visit("with_totals", &Node::withTotals);
  visit("after_loop", &Node::afterLoop);
}

llvm::StringRef nameOf(Primitive primitive);
llvm::StringRef nameOf(Combiner combiner);
llvm::StringRef nameOf(Normalizer normalizer);

/// Names a node for the user: 'add_3' (aten.add.Tensor in layer1.0, model.py:41).
std::string describe(const Node& node);

/// The type of a computed node that holds values of `type` in full.
DType dtypeOf(ScalarType type);

Node makeConstant(Tensor data);
Node makeMap(Shape shape, Expr value);
/// A computed node whose result is its bare accumulator. Set its attributes afterwards.
Node makeNode(Primitive primitive, ScalarType type, Shape shape, Shape inner,
              std::vector<Expr> operands);
/// The element of `node` at the coordinates of its own shape.
Expr loadInPlace(Node* node);

}  // namespace vkc
