// Which kernel computes a node, and what part each axis plays in it.
//
// The answers depend on the node and its packed axis alone, so that the passes that prepare for a
// kernel (layouts, weight packing, masks) agree with the code that generates it.
#pragma once

#include <optional>

#include "compiler/codegen/axis_group.h"

namespace vkc {

enum class Kernel : uint8_t {
  /// A Map, or a reduction over a window small enough to write out: pooling, depthwise convolution.
  Map,
  /// A Reduce, or a Contract with nothing to reuse, such as a matrix times a vector.
  Reduce,
  Matmul,
  Normalize,
  Attention,
  Scan,
  Scatter,
};

Kernel chooseKernel(const Node& node, unsigned packedAxis);

/// Up to this many rows, a contraction is bound by reading its other operand once.
constexpr int64_t kMostVectorRows = 2;

/// A contraction as batches of (rows x depth) times (depth x columns).
struct MatmulPlan {
  /// The operands that vary with the rows and with the columns.
  unsigned left = 0;
  unsigned right = 1;
  AxisGroup batches;
  AxisGroup rows;
  /// Both in vectors of four. The columns' vectors are the result's.
  AxisGroup columns;
  AxisGroup depth;
};

/// Absent if both operands vary within one vector of the result.
std::optional<MatmulPlan> planMatmul(const Node& node, unsigned packedAxis);

/// Whether a matmul with a dynamic number of rows gets the matrix-vector kernel too, which must
/// save more on a few rows than its empty dispatch costs on every other run. Quantised weights are
/// the sign of a model that is run a row at a time.
bool isBoundByWeights(const Node& node, const MatmulPlan& plan);

struct AttentionPlan {
  AxisGroup batches;
  /// What shares one set of keys and values: the queries, and the heads of a group.
  AxisGroup rows;
  AxisGroup keys;
  /// In vectors of four.
  AxisGroup keyWidth;
  AxisGroup valueWidth;
};

AttentionPlan planAttention(const Node& node);

struct ScatterPlan {
  /// Updates on different lines touch different vectors, so they run in parallel.
  AxisGroup lines;
  /// Applied in order within a line.
  AxisGroup steps;
  /// Updates are in order only because they may share a vector; another packing would avoid it.
  bool sharesVectors = false;
};

ScatterPlan planScatter(const Node& node, unsigned packedAxis);

/// The axis of a load's source on which neighbours along `axis` are neighbours too, if any.
std::optional<unsigned> axisAlong(const Expr& load, unsigned axis);
/// Whether four neighbours along `axis` are in one stored vector of the load's source.
bool loadsVectorsAlong(const Expr& load, unsigned axis);
/// Whether `expr` has one value in all the lanes of each vector of `group`.
bool isSameInEveryLane(const Node& node, const Expr& expr, const AxisGroup& group);
bool readsOnlyConstants(const Expr& expr);
/// The load with the largest source, or null.
Expr largestLoad(ArrayRef<Expr> roots);

}  // namespace vkc
