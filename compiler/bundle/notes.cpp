#include "compiler/bundle/notes.h"

#include <cmath>

#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/arena.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

namespace vkc::bundle {
namespace {

std::string describeLayout(const Layout& layout) {
  if (layout.storage == Storage::Dense) {
    return layout.narrow ? concat("dense as ", nameOf(*layout.narrow)) : "dense";
  }
  return concat(layout.storage == Storage::Buffer ? "buffer" : "texture", " packed on axis ",
                layout.packedAxis, layout.block ? concat(" in blocks of ", layout.block) : "");
}

std::string describeTensor(const Node& node) {
  const char* kind = node.primitive == Primitive::Constant ? " constant" : "";
  return concat("%", node.id, kind, " ", nameOf(node.dtype), node.shape, " ",
                describeLayout(*node.layout));
}

/// The tensor of which the node is a plain copy in another layout or type.
const Node* convertedBy(const Node& node) {
  if (node.primitive != Primitive::Map || node.result->kind != ExprKind::Load) return nullptr;
  const Node* source = node.result->source;
  const bool isCopy =
      source->shape == node.shape && node.result->indices == coordinatesOf(node.shape);
  return isCopy && source->layout != node.layout ? source : nullptr;
}

std::string describeMasks(const Node& node) {
  std::vector<std::string> masks;
  if (node.maskResult) masks.emplace_back("result");
  for (unsigned i = 0; i < node.operands.size(); ++i) {
    if (node.maskOperands >> i & 1) masks.push_back(concat("operand ", i));
  }
  return llvm::join(masks, ", ");
}

/// The bytes of `input`, or as many of them as the loads of `node` can reach, as in a gather.
uint64_t bytesRead(const Node& node, const Node& input) {
  double reached = 0;
  for (const Expr& load : node.loads()) {
    if (load->source == &input)
      reached += pointsOf(Subspace(node.iterationSpace(), load->axes).shape);
  }
  const auto whole = static_cast<double>(Geometry(input).byteSize());
  return std::llround(std::min(whole, whole * reached / std::max(pointsOf(input.shape), 1.0)));
}

std::vector<LiveBlock> scratchBlocks(const Function& function) {
  std::vector<LiveBlock> blocks(function.nodes().size());
  for (const Node* node : function.nodes()) {
    for (const Node* input : node->inputs()) blocks[input->id].lastWave = node->wave;
    if (node->placement.space != Placement::Scratch) continue;
    blocks[node->id] = {llvm::alignTo(Geometry(*node).byteSize(), kBindingAlignment), node->wave,
                        node->wave};
    // A scatter takes over the block of the tensor that it overwrites.
    if (node->primitive == Primitive::Scatter) --blocks[node->operands[0]->source->id].lastWave;
  }
  return blocks;
}

}  // namespace

Work describeWork(const Node& node) {
  Work work;
  work.inPlace = node.primitive == Primitive::Scatter;
  work.stage = node.stage;
  work.wave = node.wave;
  work.bytes =
      work.inPlace ? bytesRead(node, *node.operands[0]->source) : Geometry(node).byteSize();
  std::vector<std::string> names;
  for (const Origin* origin : node.origins) {
    work.operators.push_back(origin->op);
    names.push_back(origin->name);
  }
  work.notes = {{"primitive", nameOf(node.primitive).str()},
                {"wave", concat(node.wave)},
                {"result", describeTensor(node)}};
  for (const Node* input : node.inputs()) {
    work.bytes += bytesRead(node, *input);
    work.notes.emplace_back("input", describeTensor(*input));
  }
  const Node* converted = convertedBy(node);
  const Notes optional = {
      {"conversion", converted ? concat("from ", describeLayout(*converted->layout), " to ",
                                        describeLayout(*node.layout))
                               : ""},
      {"needed", node.needed != 1 ? concat("if ", node.needed) : ""},
      {"masks", describeMasks(node)},
      {"nodes", llvm::join(names, ", ")},
      {"module", node.origins.empty() ? "" : node.origins.front()->modulePath},
      {"source", node.origins.empty() ? "" : node.origins.front()->sourceLine}};
  llvm::copy_if(optional, std::back_inserter(work.notes),
                [](const auto& note) { return !note.second.empty(); });
  return work;
}

Notes describeMemory(const Module& module) {
  uint64_t peak = 0;
  for (const Function& function : module.functions) {
    peak = std::max(peak, peakLiveBytes(scratchBlocks(function)));
  }
  return {{"peak_live_bytes", concat(peak)}};
}

}  // namespace vkc::bundle
