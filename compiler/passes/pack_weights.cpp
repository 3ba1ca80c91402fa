// A constant can have any layout for free, so it takes the one in which its heaviest reader fetches
// whole vectors. Geometry::pack does the moving when the bundle is written.
#include "compiler/codegen/kernel_choice.h"
#include "compiler/codegen/layout_costs.h"
#include "compiler/ir/core/geometry.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// The columns that the invocations of one workgroup of the register-tiled matmul read side by
/// side.
constexpr unsigned kColumnBlock = 64;

struct Demand {
  Layout layout;
  double weight = -1;
};

/// The layout in which `reader`, a matmul, wants the constant that `load` reads for its columns.
std::optional<Layout> matmulLayout(const Node& reader, const MatmulPlan& plan, const Expr& load,
                                   const Target& target) {
  std::optional<unsigned> alongDepth = axisAlong(load, plan.depth.vectorAxis());
  std::optional<unsigned> alongColumns = axisAlong(load, plan.columns.vectorAxis());
  // Matrix units, matrix-vector kernels and quantisation groups all run along the depth.
  bool matrixUnits = reader.dtype == DType::F16 && !target.features.matrixShapes.empty();
  const Range rows = plan.rows.count().range();
  bool fewRows = (isBoundByWeights(reader, plan) ? rows.min : rows.max) <= kMostVectorRows;
  if (alongDepth && (matrixUnits || fewRows || load->type == ScalarType::Int || !alongColumns)) {
    return Layout{.packedAxis = *alongDepth};
  }
  if (!alongColumns) return std::nullopt;
  bool wholeBlocks = mod(load->source->shape[*alongColumns], kColumnBlock) == 0;
  return Layout{.packedAxis = *alongColumns, .block = wholeBlocks ? kColumnBlock : 0};
}

/// The axis that pads least, and of those the last.
unsigned tightestAxis(const Node& constant) {
  auto size = [&](unsigned axis) {
    return Geometry(constant.dtype, constant.shape, {.packedAxis = axis}).storedElements();
  };
  unsigned best = 0;
  for (unsigned axis = 1; axis < constant.rank(); ++axis) {
    if (size(axis) <= size(best)) best = axis;
  }
  return best;
}

class Demands {
 public:
  explicit Demands(const Target& target) : target_(target) {}

  void addReader(const Node& reader) {
    unsigned packed = reader.layout->packedAxis;
    Kernel kernel = chooseKernel(reader, packed);
    std::optional<MatmulPlan> plan;
    if (reader.sumsProducts() && kernel != Kernel::Map) plan = planMatmul(reader, packed);
    if (plan) {
      // The matrix-vector kernel is the one that is bound by its weights, so it has the last word.
      double weight = kernel == Kernel::Matmul ? 1e30 : 1e31;
      for (size_t i = plan->right; i < reader.operands.size(); i += 2) {
        for (const Expr& load : loadsOf(reader.operands[i])) {
          if (auto layout = matmulLayout(reader, *plan, load, target_))
            add(*load->source, *layout, weight);
        }
      }
    }
    for (const Read& read : readsOf(reader, packed)) {
      if (!read.vectorAxes.empty())
        add(*read.source, {.packedAxis = read.vectorAxes[0]}, read.elements);
    }
  }

  Layout layoutOf(const Node& constant) const {
    auto found = demands_.find(keyOf(constant));
    return found != demands_.end() ? found->second.layout
                                   : Layout{.packedAxis = tightestAxis(constant)};
  }

 private:
  /// Constants with the same bytes and shape, in any method, get one layout and are stored once.
  using Key = std::pair<const uint8_t*, llvm::ArrayRef<int64_t>>;
  static Key keyOf(const Node& constant) {
    return {constant.data.bytes().data(), constant.data.shape()};
  }

  void add(const Node& source, Layout layout, double weight) {
    if (source.primitive != Primitive::Constant) return;
    Demand& demand = demands_[keyOf(source)];
    if (weight > demand.weight) demand = {layout, weight};
  }

  const Target& target_;
  llvm::DenseMap<Key, Demand> demands_;
};

}  // namespace

Error packWeights(Module& module, const PassOptions& options) {
  Demands demands(options.target);
  for (const Function& function : module.functions) {
    for (const Node* node : function.nodes()) {
      if (node->isComputed()) demands.addReader(*node);
    }
  }
  for (Function& function : module.functions) {
    for (Node* node : function.nodes()) {
      if (node->primitive != Primitive::Constant || node->layout) continue;
      node->layout = demands.layoutOf(*node);
      // split_constants made it fit with the padding of its tightest axis, and maybe no more.
      if (Geometry(*node).byteSize() > options.target.limits.storageBufferBytes) {
        node->layout = {.packedAxis = tightestAxis(*node)};
      }
    }
  }
  return Error::success();
}

}  // namespace vkc
