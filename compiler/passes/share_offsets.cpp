// Each pipeline is compiled when an app first starts, and an `unbind` or an unrolled loop would
// have one for every slice. Where nodes differ only in the offsets of their loads, each reads its
// offsets from a small constant. Their shaders are then the same text, and so one pipeline.
#include <map>
#include <set>

#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/core/signature.h"
#include "compiler/passes/helpers/boxes.h"
#include "compiler/passes/passes.h"

#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// Fewer pipelines than this are not worth a fetch in every invocation.
constexpr size_t kFewestVariants = 4;

using Offsets = std::vector<int64_t>;

/// Along the packed axis, an offset keeps its remainder, on which the width of a fetch depends.
int64_t unitOf(const Node& source, unsigned axis) {
  return source.layout && source.layout->packedAxis == axis ? 4 : 1;
}

/// Calls `replace` with the number and the value, in units, of each offset of a load that stays
/// inside its tensor. It may add lookups, and gives what stands for the offset.
void replaceOffsets(Node& node,
                    llvm::function_ref<IntExpr(size_t, int64_t, std::vector<Expr>&)> replace) {
  size_t number = 0;
  node.updateExprs([&](const Expr& root) {
    return rewrite(root, [&](const Expr& expr) {
      if (expr->kind != ExprKind::Load || !expr->source->layout) return Expr();
      Indices indices = expr->indices;
      std::vector<Expr> lookups = expr->operands;
      for (unsigned axis = 0; axis < indices.size(); ++axis) {
        IntExpr& index = indices[axis];
        if (index.offset() < 0 || index.max() >= expr->source->shape[axis].max()) continue;
        const int64_t unit = unitOf(*expr->source, axis);
        const int64_t offset = index.offset() / unit;
        index = index + (replace(number++, offset, lookups) - offset) * unit;
      }
      return load(expr->source, std::move(indices), std::move(lookups));
    });
  });
}

bool hasRoomForConstant(const Node& node, const Limits& limits) {
  const auto isBuffer = [](const Node* input) {
    return input->layout && input->layout->storage != Storage::Texture;
  };
  return llvm::count_if(node.inputs(), isBuffer) + 2 <= int64_t{limits.storageBuffers};
}

/// The offsets of such a load decide which part of the input is bound.
bool readsWindow(const Node& node, const Limits& limits) {
  return llvm::any_of(node.inputs(), [&](const Node* input) {
    return input->primitive == Primitive::Input && bytesOf(*input) > limits.storageBufferBytes;
  });
}

void share(Function& function, ArrayRef<std::pair<Node*, Offsets>> group) {
  std::set<Offsets> variants;
  for (const auto& [node, offsets] : group) variants.insert(offsets);
  if (variants.size() < kFewestVariants) return;
  Offsets least = *variants.begin();
  Offsets most = least;
  for (const Offsets& offsets : variants) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      least[i] = std::min(least[i], offsets[i]);
      most[i] = std::max(most[i], offsets[i]);
    }
  }
  for (const auto& [node, offsets] : group) {
    Tensor values(DType::I32, {static_cast<int64_t>(offsets.size())});
    for (size_t i = 0; i < offsets.size(); ++i)
      values.setInteger(static_cast<int64_t>(i), offsets[i]);
    Node* table = function.add(makeConstant(values));
    table->origins = node->origins;
    replaceOffsets(*node, [&](size_t i, int64_t offset, std::vector<Expr>& lookups) -> IntExpr {
      if (least[i] == most[i]) return offset;
      lookups.push_back(load(table, {static_cast<int64_t>(i)}));
      return IntExpr::lookup(lookups.size() - 1, most[i] + 1);
    });
  }
}

}  // namespace

Error shareOffsets(Module& module, const PassOptions& options) {
  Signature signature;
  for (Function& function : module.functions) {
    std::map<std::string, std::vector<std::pair<Node*, Offsets>>> groups;
    for (Node* node : function.nodes()) {
      if (!node->isComputed() || node->primitive == Primitive::Scatter ||
          !hasRoomForConstant(*node, options.target.limits) ||
          readsWindow(*node, options.target.limits))
        continue;
      Node bare = *node;
      Offsets offsets;
      replaceOffsets(bare, [&](size_t, int64_t offset, std::vector<Expr>&) {
        offsets.push_back(offset);
        return 0;
      });
      signature.read(bare);
      signature.addDecisions(bare);
      groups[concat(offsets.size(), ' ', signature.key())].emplace_back(node, std::move(offsets));
    }
    for (const auto& [key, group] : groups) share(function, group);
    function.sortNodes();
  }
  return Error::success();
}

}  // namespace vkc
