// Matrix products on register tiles, whatever their arithmetic. kernels/matmul.glsl is their GLSL.
#pragma once

#include "compiler/codegen/families/shared/matmul.h"
#include "compiler/codegen/glsl/accessor.h"

namespace vkc {

/// Such as "4x8 by 16x8x1", or "4x8 by 16x8x1 staged".
struct RegisterTiling {
  /// An invocation's sums: rows by vectors of columns.
  int64_t rows = 4;
  int64_t vectors = 1;
  /// Tiles are numbered in blocks of this many down and across, so that neighbours share fetches.
  int64_t down = 1;
  int64_t across = 1;
  /// The invocations that share a tile.
  int64_t slices = 1;
  /// The workgroup is one block, and unpacks each chunk of the right operand into shared memory.
  bool isStaged = false;

  static RegisterTiling of(const KernelChoice& choice);
  std::string name() const;
  int64_t sums() const { return rows * vectors * 4; }
};

/// The depth as nested loops, so that each part of an address is computed only when it changes. In
/// a convolution these are the lines of the window, the taps of a line, and runs of channels.
struct DepthLoops {
  DepthLoops(const MatmulPlan& plan, int64_t runLength);

  AxisGroup lines;
  AxisGroup taps;
  /// Four elements each.
  AxisGroup steps;
  int64_t runLength = 1;
  /// A chunk is the unit of work of a slice: a whole line, or else this many runs of one tap.
  bool wholeLines = false;
  int64_t chunkRuns = 1;

  IntExpr runs() const { return floorDiv(steps.count(), runLength); }
  IntExpr chunks() const;
  bool unrollsLines() const;
  bool hasWindow() const { return !taps.axes.empty(); }
  /// Adds the parameters `line` and `tap`, and gives where they lead in `batch`.
  Indices tapOf(Accessor& accessor, const Node& node, const MatmulPlan& plan,
                const IntExpr& batch) const;
};

/// What an arithmetic takes on one shape of tile.
struct TileWork {
  DType arithmetic = DType::F32;
  int64_t runLength = 1;
  /// For each step.
  double slots = 0;
  double fetches = 0;
  /// For each chunk, which may hold at most `chunkSteps` steps if that is not 0.
  double chunkSlots = 0;
  int64_t chunkSteps = 0;
  /// To stage one step of one vector of columns.
  double stagingSlots = 0;
  /// Those in use all through the depth, but for addresses.
  int64_t registers = 0;
};

class RegisterTileFamily : public MatmulFamily {
 public:
  std::vector<Candidate> candidates(const KernelContext& context) const override;

 protected:
  /// The types in which it can multiply; none if it cannot compute the node.
  virtual std::vector<DType> arithmetics(const KernelContext& context) const = 0;
  /// Absent if it has no such tile. Only the tiling's rows, vectors and staging count.
  virtual std::optional<TileWork> workOf(const KernelContext& context, const MatmulPlan& plan,
                                         const RegisterTiling& tiling, DType arithmetic) const = 0;

  DepthLoops loopsOf(const KernelContext& context, const MatmulPlan& plan,
                     const KernelChoice& choice) const;
  /// Defines all that matmul.glsl needs but SUM4, TOTAL4 and addRun, and ends the shader.
  ShaderSource finish(ShaderBuilder& shader, const KernelChoice& choice, llvm::StringRef kernel,
                      ArrayRef<llvm::StringRef> files) const;
};

/// `start`, moved to the given row or vector of columns of the given tile.
Indices rowOfTile(Indices start, const MatmulPlan& plan, const RegisterTiling& tiling,
                  const IntExpr& tile, const IntExpr& row);
Indices columnOfTile(Indices start, const MatmulPlan& plan, const RegisterTiling& tiling,
                     const IntExpr& tile, const IntExpr& vector);
IntExpr rowTiles(const MatmulPlan& plan, const RegisterTiling& tiling);
IntExpr columnTiles(const MatmulPlan& plan, const RegisterTiling& tiling);

}  // namespace vkc
