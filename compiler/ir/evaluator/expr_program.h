// An expression compiled for the CPU: a flat list of steps, each of which works on a block of
// points, so that the cost of interpreting it is paid once for a block.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <vector>

#include "compiler/ir/core/evaluate_scalar.h"
#include "compiler/ir/core/node.h"
#include "llvm/ADT/DenseMap.h"

namespace vkc {

/// The values on which a node's expressions depend.
struct Environment {
  llvm::function_ref<Tensor(const Node&)> valueOf;
  ArrayRef<int64_t> symbols;
  unsigned integerBits = 32;
  /// The node's iteration space at those symbols.
  std::vector<int64_t> extents;
};

class ExprProgram {
 public:
  static constexpr int64_t kBlock = 256;

  /// Its points are those of `axes`, numbered in row-major order. Other coordinates are 0.
  ExprProgram(const Expr& root, ArrayRef<unsigned> axes, const Environment& environment);
  ExprProgram(const ExprProgram&) = delete;
  ExprProgram& operator=(const ExprProgram&) = delete;

  /// Fills `out` with the values at the points from `first` on, given each accumulator's
  /// values at those points. A Float that is loaded from outside its tensor is NaN, so that
  /// a graph that relies on it is seen to be wrong.
  void run(int64_t first, llvm::MutableArrayRef<Cell> out, ArrayRef<const Cell*> accumulators = {});

  /// For a root that is a load: the row-major positions that it reads, or -1 outside the tensor.
  void locate(int64_t first, llvm::MutableArrayRef<int64_t> out);

 private:
  using Step = std::function<void(int64_t count)>;

  int64_t* newIntegers(int64_t initial = 0);
  Cell* newValues(Cell initial = 0);
  const int64_t* compile(const IntExpr& index, const ExprNode& holder);
  const int64_t* compile(const Atom& atom, const ExprNode& holder);
  const Cell* compile(const Expr& expr);
  const Cell* compileLoad(const ExprNode& load);
  const Cell* compileScalarOp(const ExprNode& op);
  void runBlock(int64_t first, int64_t count);

  struct Coordinate {
    unsigned axis = 0;
    int64_t extent = 1;
    /// How many consecutive points share one value.
    int64_t stride = 1;
    /// Null until a step needs it.
    int64_t* values = nullptr;
  };

  const Environment& environment_;
  std::vector<Coordinate> coordinates_;
  std::deque<std::array<int64_t, kBlock>> integers_;
  std::deque<std::array<Cell, kBlock>> values_;
  llvm::DenseMap<const ExprNode*, const Cell*> compiledExprs_;
  llvm::DenseMap<const Atom*, const int64_t*> compiledAtoms_;
  std::vector<Step> steps_;
  /// By number.
  std::vector<Cell*> accumulators_;
  const int64_t* lastLoadPositions_ = nullptr;
  const Cell* result_;
};

}  // namespace vkc
