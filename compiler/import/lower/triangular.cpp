// Cholesky factors of small matrices, and triangular systems. Each column takes one update, which
// works on the whole batch at once.

#include "compiler/import/lower/linear_algebra.h"
#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

/// The element at `row` and `column` of the matrix in which `at` lies.
Expr entryOf(const Value& matrix, const Indices& at, const IntExpr& row, const IntExpr& column) {
  return toFloat(matrix.broadcastAt(joined(removed(at, at.size() - 2, 2), {row, column})));
}

struct Triangle {
  /// Only the one triangle is read.
  Value matrix;
  bool isUpper = false;
  bool hasUnitDiagonal = false;
};

Triangle transposed(Builder& b, const Triangle& triangle) {
  return {transposed(b, triangle.matrix), !triangle.isUpper, triangle.hasUnitDiagonal};
}

/// By substitution.
Value solve(Builder& b, const Triangle& triangle, Value right) {
  const Value& matrix = triangle.matrix;
  const int64_t order = orderOf(matrix);
  const Shape batch = b.broadcast(matrixBatchOf(matrix), matrixBatchOf(right));
  b.requireEqual(order, right.extent(right.rank() - 2), "the numbers of rows");
  const Shape shape = joined(batch, {order, right.shape().back()});
  if (order == 0) return b.full(matrix.dtype, shape, floatLiteral(0));
  for (int64_t step = 0; step < order; ++step) {
    const int64_t pivot = triangle.isUpper ? order - 1 - step : step;
    right = b.map(step + 1 < order ? DType::F32 : matrix.dtype, shape, [&](const Indices& at) {
      const IntExpr& row = at[batch.size()];
      const IntExpr ahead = triangle.isUpper ? pivot - row : row - pivot;
      Expr solved = entryOf(right, at, pivot, at.back());
      if (!triangle.hasUnitDiagonal) solved = solved / entryOf(matrix, at, pivot, pivot);
      const Expr own = toFloat(right.broadcastAt(at));
      return where(nonNegative(ahead - 1), own - entryOf(matrix, at, row, pivot) * solved,
                   where(nonNegative(ahead), solved, own));
    });
  }
  return right;
}

/// Solves for the matrix of which `factor` is the Cholesky factor.
Value solveFactored(Builder& b, const Triangle& factor, const Value& right) {
  const Triangle other = transposed(b, factor);
  return factor.isUpper ? solve(b, factor, solve(b, other, right))
                        : solve(b, other, solve(b, factor, right));
}

/// The second result is 0, or one more than the first column whose pivot is not positive.
Results cholesky(Builder& b, const Arguments& args) {
  const bool isUpper = args.flag(1);
  Value work = isUpper ? transposed(b, args.tensor(0)) : args.tensor(0);
  const int64_t order = orderOf(work);
  const Shape batch = matrixBatchOf(work);
  for (int64_t pivot = 0; pivot < order; ++pivot) {
    const DType dtype = pivot + 1 < order ? DType::F32 : args.resultType();
    work = b.map(dtype, work.shape(), [&](const Indices& at) {
      const IntExpr& row = at[batch.size()];
      const IntExpr& column = at.back();
      const Expr diagonal = entryOf(work, at, pivot, pivot);
      const Expr own = toFloat(work.at(at));
      const Expr left =
          own - entryOf(work, at, row, pivot) / diagonal * entryOf(work, at, column, pivot);
      return where(nonNegative(column - row - 1), 0,
                   where(nonNegative(column - pivot - 1), left,
                         where(nonNegative(column - pivot), own / sqrt(diagonal), own)));
    });
  }
  const Value info = b.map(DType::I32, batch, [&](const Indices& at) {
    Expr first = intLiteral(0);
    for (int64_t i = order - 1; i >= 0; --i) {
      first = where(work.at(joined(at, {i, i})) > 0, first, indexValue(i + 1));
    }
    return first;
  });
  if (args.resultCount() == 1 || args.flag(2)) {
    b.check(
        batch, [&](const Indices& at) { return notEqual(info.at(at), 0); },
        "the matrix is not positive-definite");
  }
  return {isUpper ? transposed(b, work) : work, info};
}

Results choleskySolve(Builder& b, const Arguments& args) {
  return {solveFactored(b, {args.tensor(1), args.flag(2)}, args.tensor(0))};
}

Results choleskyInverse(Builder& b, const Arguments& args) {
  const Value factor = args.tensor(0);
  const int64_t order = orderOf(factor);
  const Value identity = b.map(DType::F32, {order, order},
                               [](const Indices& at) { return inRange(at[0] - at[1], 1); });
  return {solveFactored(b, {factor, args.flag(1)}, identity)};
}

Results solveTriangular(Builder& b, const Arguments& args) {
  const Triangle triangle{args.tensor(0), args.flag(2), args.flag(4)};
  if (args.flag(3)) return {solve(b, triangle, args.tensor(1))};
  return {transposed(b, solve(b, transposed(b, triangle), transposed(b, args.tensor(1))))};
}

/// The older spelling, which also gives the matrix back.
Results triangularSolve(Builder& b, const Arguments& args) {
  const Value matrix = args.tensor(1);
  const Triangle triangle{matrix, args.flag(2), args.flag(4)};
  const Value x = solve(b, args.flag(3) ? transposed(b, triangle) : triangle, args.tensor(0));
  return {x, b.map(matrix.dtype, replaced(x.shape(), x.rank() - 1, orderOf(matrix)),
                   [&](const Indices& at) { return matrix.broadcastAt(at); })};
}

}  // namespace

void addTriangular(OperatorTable& table) {
  table.add({"aten.linalg_cholesky_ex", "aten.cholesky"}, inFullPrecision(cholesky), kSmallMatrix);
  table.add({"aten.cholesky_solve"}, inFullPrecision(choleskySolve), kSmallMatrix);
  table.add({"aten.cholesky_inverse"}, inFullPrecision(choleskyInverse), kSmallMatrix);
  table.add({"aten.linalg_solve_triangular"}, inFullPrecision(solveTriangular), kSmallMatrix);
  table.add({"aten.triangular_solve"}, inFullPrecision(triangularSolve), kSmallMatrix);
}

}  // namespace vkc::lowering
