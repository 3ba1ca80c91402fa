// Inverses, solutions and determinants of small matrices, by Gauss-Jordan elimination with partial
// pivoting. Each column takes a search and an update, which work on the whole batch at once.

#include "compiler/import/lower/linear_algebra.h"

#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

constexpr int64_t kLargestOrder = 32;

class Elimination {
 public:
  /// Eliminates `matrix` in a system of `columns` right-hand sides, whose elements `right` gives.
  /// `matrix` is broadcast to `batch`.
  Elimination(Builder& b, const Value& matrix, const Shape& batch, const IntExpr& columns,
              llvm::function_ref<Expr(const Indices&)> right)
      : b_(b), batch_(batch), order_(orderOf(matrix)) {
    system_ = b.map(DType::F32, joined(batch, {order_, columns + order_}), [&](const Indices& at) {
      const IntExpr column = at.back() - order_;
      const Expr left = toFloat(matrix.broadcastAt(at));
      if (columns == 0) return left;
      return where(nonNegative(column), right(replaced(at, at.size() - 1, column)), left);
    });
    for (int64_t column = 0; column < order_; ++column) eliminate(column);
  }

  /// It is infinite or NaN if the matrix is singular.
  Expr solutionAt(const Indices& at) const {
    return system_.at(replaced(at, at.size() - 1, at.back() + order_));
  }

  /// Folds the pivots of each matrix, last first, from `start`. A pivot is negated if rows were
  /// swapped for it. What follows a pivot of zero means nothing, so `step` must drop it.
  Value fold(DType dtype, double start,
             llvm::function_ref<Expr(const Expr& pivot, int64_t column, const Expr& rest)> step) {
    return b_.map(dtype, batch_, [&](const Indices& at) {
      Expr result = floatLiteral(start);
      for (int64_t i = order_ - 1; i >= 0; --i) result = step(pivots_[i].at(at), i, result);
      return result;
    });
  }

  /// 0, or one more than the first column whose pivot is zero.
  Value info() {
    return fold(DType::I32, 0, [](const Expr& pivot, int64_t column, const Expr& rest) {
      return where(equal(pivot, 0), floatOf(column + 1), rest);
    });
  }

 private:
  void eliminate(int64_t column) {
    const Space search(batch_, {order_ - column});
    const Expr size = abs(system_.at(joined(search.outer, {search.inner[0] + column, column})));
    const Value distance = b_.reduce(Combiner::ArgMax, DType::I32, search, size);
    const auto inPivotRow = [&](const Indices& matrix, const IntExpr& position) {
      Lookups lookups;
      const IntExpr row = lookups.index(distance.at(matrix), order_ - column) + column;
      return system_.at(joined(matrix, {row, position}), lookups.operands);
    };
    pivots_.push_back(b_.map(DType::F32, batch_, [&](const Indices& at) {
      return inPivotRow(at, column) * where(equal(distance.at(at), 0), 1, -1);
    }));
    system_ = b_.map(DType::F32, system_.shape(), [&](const Indices& at) {
      const Indices matrix = removed(at, batch_.size(), 2);
      const IntExpr& row = at[batch_.size()];
      const Expr isSwapped = equal(indexValue(row - column), distance.at(matrix));
      const auto inRow = [&](const IntExpr& position) {
        return where(isSwapped, system_.at(joined(matrix, {column, position})),
                     system_.at(joined(matrix, {row, position})));
      };
      const Expr scaled = inPivotRow(matrix, at.back()) / inPivotRow(matrix, column);
      return where(inRange(row - column, 1), scaled, inRow(at.back()) - inRow(column) * scaled);
    });
  }

  Builder& b_;
  Shape batch_;
  int64_t order_;
  /// The matrix, with the right-hand sides after its columns.
  Value system_;
  std::vector<Value> pivots_;
};

Elimination alone(Builder& b, const Value& matrix) {
  return {b, matrix, matrixBatchOf(matrix), 0, [](const Indices&) { return Expr(); }};
}

Results inverse(Builder& b, const Arguments& args) {
  const Value matrix = args.tensor(0);
  Elimination system(
      b, matrix, matrixBatchOf(matrix), matrix.shape().back(),
      [](const Indices& at) { return toFloat(inRange(at.back() - at[at.size() - 2], 1)); });
  return {
      b.map(matrix.dtype, matrix.shape(), [&](const Indices& at) { return system.solutionAt(at); }),
      system.info()};
}

Results solve(Builder& b, const Arguments& args) {
  Value matrix = args.tensor(0);
  Value right = args.tensor(1);
  const bool isLeft = args.flag(2);
  const bool isVector =
      right.rank() == 1 || right.shape() == removed(matrix.shape(), matrix.rank() - 1);
  if (isVector) right = b.reshape(right, joined(right.shape(), {1}));
  if (!isLeft) {
    matrix = transposed(b, matrix);
    right = transposed(b, right);
  }
  const Shape batch = b.broadcast(matrixBatchOf(matrix), matrixBatchOf(right));
  const Shape shape = joined(batch, ArrayRef(right.shape()).take_back(2));
  b.requireEqual(matrix.shape().back(), shape[batch.size()], "the numbers of rows");
  Elimination system(b, matrix, batch, shape.back(),
                     [&](const Indices& at) { return toFloat(right.broadcastAt(at)); });
  Value solution =
      b.map(matrix.dtype, shape, [&](const Indices& at) { return system.solutionAt(at); });
  if (!isLeft) solution = transposed(b, solution);
  if (isVector) solution = b.reshape(solution, removed(shape, shape.size() - 1));
  // Results 1 and 2 are LU factors, which only gradients use.
  return {solution, Item(), Item(),
          batch == matrixBatchOf(matrix) ? system.info() : alone(b, matrix).info()};
}

Results determinant(Builder& b, const Arguments& args) {
  return {alone(b, args.tensor(0))
              .fold(args.resultType(), 1, [](const Expr& pivot, int64_t, const Expr& rest) {
                return where(equal(pivot, 0), 0, pivot * rest);
              })};
}

Results signAndLogarithm(Builder& b, const Arguments& args) {
  Elimination system = alone(b, args.tensor(0));
  return {system.fold(args.resultType(), 1,
                      [](const Expr& pivot, int64_t, const Expr& rest) {
                        return where(equal(pivot, 0), 0, where(pivot < 0, -rest, rest));
                      }),
          system.fold(args.resultType(), 0, [](const Expr& pivot, int64_t, const Expr& rest) {
            return log(abs(pivot)) + where(equal(pivot, 0), 0, rest);
          })};
}

Results checkRegular(Builder& b, const Arguments& args) {
  const Value info = args.tensor(0);
  const bool isCholesky = args.text(1).contains("cholesky");
  b.check(
      info.shape(), [&](const Indices& at) { return notEqual(info.at(at), 0); },
      concat(args.text(1), ": the matrix is ", isCholesky ? "not positive-definite" : "singular"));
  return {};
}

}  // namespace

int64_t orderOf(const Value& matrix) {
  refuseUnless(matrix.rank() >= 2 && matrix.type() == ScalarType::Float &&
                   matrix.shape().back() == matrix.extent(matrix.rank() - 2),
               "it needs square matrices of floats");
  const std::optional<int64_t> order = matrix.shape().back().constant();
  if (!order || *order > kLargestOrder) {
    refuse("a matrix must have a static size of at most ", kLargestOrder);
  }
  return *order;
}

Shape matrixBatchOf(const Value& matrix) {
  refuseUnless(matrix.rank() >= 2, "it needs matrices");
  return removed(matrix.shape(), matrix.rank() - 2, 2);
}

Value transposed(Builder& b, const Value& matrix) {
  const auto swapped = [](Indices at) {
    std::swap(at.back(), at[at.size() - 2]);
    return at;
  };
  refuseUnless(matrix.rank() >= 2, "it needs matrices");
  return b.map(matrix.dtype, swapped(matrix.shape()),
               [&](const Indices& at) { return matrix.at(swapped(at)); });
}

void addLinearAlgebra(OperatorTable& table) {
  table.add({"aten.linalg_inv_ex"}, inFullPrecision(inverse), kSmallMatrix);
  table.add({"aten._linalg_solve_ex"}, inFullPrecision(solve), kSmallMatrix);
  table.add({"aten._linalg_check_errors"}, checkRegular);
  table.add({"aten._linalg_det"}, inFullPrecision(determinant), kSmallMatrix);
  table.add({"aten._linalg_slogdet"}, inFullPrecision(signAndLogarithm), kSmallMatrix);
}

}  // namespace vkc::lowering
