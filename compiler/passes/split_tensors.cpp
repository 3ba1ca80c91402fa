// Tensors that are too large for a binding or for the memory limit are computed in bands, one
// after another. band_plan.cpp chooses them, and this writes out each band's nodes.
//
// A band's result is scattered into the whole tensor, or into the app's output. If no binding could
// hold the whole, the bands stay apart as its pieces, and a reader gathers what it needs from them.
#include <algorithm>

#include "compiler/ir/core/dense_window.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/band_plan.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// `node` holds `box` of some tensor.
struct Piece {
  Node* node = nullptr;
  Box box;
};
using Parts = llvm::DenseMap<const Node*, Piece>;

class BandWriter {
 public:
  BandWriter(Function& function, const PassOptions& options)
      : function_(function),
        binding_(options.target.limits.storageBufferBytes),
        narrowIo_(options.narrowIo) {}

  void run(ArrayRef<Chain> chains) {
    llvm::DenseMap<const Node*, const Chain*> chainOf;
    for (const Chain& chain : chains) {
      for (const Node* node : chain.nodes) chainOf[node] = &chain;
    }
    for (Node* node : function_.nodes().vec()) {
      const Chain* chain = chainOf.lookup(node);
      if (chain == nullptr) {
        order_.push_back(node);
      } else if (node == &chain->end()) {
        write(*chain);
      }
    }
    function_.setNodes(std::move(order_));
  }

 private:
  /// Elements narrower than a word could share one with those of another band.
  bool isWrittenInPlace(const Node& node) const {
    return node.placement.space == Placement::Output &&
           (!narrowIo_ || bitWidth(function_.outputs[node.placement.index].dtype) >= 32);
  }

  void write(const Chain& chain) {
    Node& end = chain.end();
    end_ = &end;
    band_ = 0;
    if (chain.thickness == 0) {
      readParts(end, addParts(chain, wholeOf(end)));
      return order_.push_back(&end);
    }
    const bool isOutput = isWrittenInPlace(end);
    const bool staysInPieces = end.placement.space == Placement::None && bytesOf(end) > binding_;
    Node* whole = nullptr;
    if (!staysInPieces) whole = addBlank(end, end.shape);
    if (isOutput) {
      // The bands write every element, and the app's memory has no padding to clear.
      whole->placement = end.placement;
      whole->needed = 0;
    }
    for (const Box& box : chain.bands()) {
      band_ = ++bands_;
      const Parts parts = addParts(chain, box);
      Node part = cut(end, box);
      readParts(part, parts);
      const Piece piece = {add(std::move(part)), box};
      if (staysInPieces) {
        pieces_[&end].push_back(piece);
        continue;
      }
      for (const Box& slab : isOutput ? slabsOf(end, box) : std::vector<Box>(1, box)) {
        whole = copyInto({whole, wholeOf(end)}, piece, end, slab);
      }
    }
    if (!staysInPieces) replace(end, whole);
  }

  /// Keeps the address of `end`, by which its readers and the function know it.
  void replace(Node& end, Node* whole) {
    const unsigned id = end.id;
    if (end.placement.space == whole->placement.space) {
      order_.pop_back();
      end = *whole;
    } else {
      Node copy = end;
      copy.becomeMap(loadInPlace(whole));
      copy.placement = end.placement;
      end = scheduled(std::move(copy));
    }
    end.id = id;
    order_.push_back(&end);
  }

  /// What one band needs, but for the part of the chain's end.
  Parts addParts(const Chain& chain, const Box& band) {
    const llvm::DenseMap<const Node*, Box> boxes = chain.boxesFor(band);
    Parts parts;
    for (Node* node : chain.nodes) {
      // A tensor of which the band needs nothing has no part.
      if (node != &chain.end()) parts[node] = {};
      if (boxes.count(node) == 0) continue;
      for (Node* input : node->inputs()) {
        // A small copy of an input spares the reader's shader the band's place, and a wide binding.
        const bool isGathered =
            pieces_.count(input) != 0 ||
            (input->primitive == Primitive::Input && isWorthGathering(*input, boxes));
        if (!isGathered || parts.count(input) != 0) continue;
        const auto box = boxes.find(input);
        parts[input] = box == boxes.end() ? Piece() : gather(*input, box->second);
      }
      if (node == &chain.end()) break;
      Node part = cut(*node, boxes.lookup(node));
      readParts(part, parts);
      parts[node] = {add(std::move(part)), boxes.lookup(node)};
    }
    return parts;
  }

  static bool isWorthGathering(const Node& input, const llvm::DenseMap<const Node*, Box>& boxes) {
    const auto box = boxes.find(&input);
    return box != boxes.end() &&
           pointsOf(shapeIn(input.shape, box->second)) < pointsOf(input.shape);
  }

  static void readParts(Node& reader, const Parts& parts) {
    reader.updateExprs([&](const Expr& root) {
      return rewrite(root, [&](const Expr& expr) {
        const auto found = expr->source != nullptr ? parts.find(expr->source) : parts.end();
        if (found == parts.end()) return Expr();
        const auto& [part, box] = found->second;
        if (part == nullptr) return literal(expr->type, 0);
        return load(part, intoBox(expr->indices, box), expr->operands);
      });
    });
  }

  /// A copy of `box` of an input, or of a tensor that is in pieces.
  Piece gather(Node& tensor, const Box& box) {
    std::vector<std::pair<Piece, Box>> sources;
    if (tensor.primitive == Primitive::Input) {
      for (const Box& slab : slabsOf(tensor, box))
        sources.emplace_back(Piece{&tensor, wholeOf(tensor)}, slab);
    }
    for (const Piece& piece : pieces_.lookup(&tensor)) {
      if (const std::optional<Box> shared = intersect(piece.box, box))
        sources.emplace_back(piece, *shared);
    }
    const Shape shape = shapeIn(tensor.shape, box);
    const Piece& first = sources.front().first;
    if (sources.size() == 1 && first.node != &tensor) return first;
    if (sources.size() == 1) {
      Node* copy = addBlank(tensor, shape);
      copy->result = load(&tensor, outOfBox(coordinatesOf(shape), box));
      return {copy, box};
    }
    Piece gathered = {addBlank(tensor, shape), box};
    for (const auto& [source, shared] : sources)
      gathered.node = copyInto(gathered, source, tensor, shared);
    return gathered;
  }

  /// Cuts a box of the app's memory until each part lies within one binding.
  std::vector<Box> slabsOf(const Node& dense, const Box& box) const {
    const Indices elements = outOfBox(coordinatesOf(shapeIn(dense.shape, box)), box);
    const auto* axis =
        llvm::find_if(ArrayRef(box), [](Range range) { return range.max > range.min; });
    if (windowOf(dense, {elements}).size <= binding_ || axis == ArrayRef(box).end() ||
        axis + 1 == ArrayRef(box).end()) {
      return {box};
    }
    Box low = box;
    Box high = box;
    low[axis - box.data()].max = (axis->min + axis->max) / 2;
    high[axis - box.data()].min = (axis->min + axis->max) / 2 + 1;
    std::vector<Box> slabs = slabsOf(dense, low);
    llvm::append_range(slabs, slabsOf(dense, high));
    return slabs;
  }

  /// Scatters `box` of `tensor` from one piece of it into another, and gives what that then is.
  Node* copyInto(const Piece& to, const Piece& from, const Node& tensor, const Box& box) {
    const Shape inner = shapeIn(tensor.shape, box);
    const Indices at = outOfBox(coordinatesOf(inner, inner.size()), box);
    Node scatter =
        makeNode(Primitive::Scatter, scalarTypeOf(tensor.dtype), to.node->shape, inner,
                 {load(to.node, intoBox(at, to.box)), load(from.node, intoBox(at, from.box))});
    scatter.unique = true;
    scatter.dtype = to.node->dtype;
    scatter.placement = to.node->placement;
    scatter.origins = end_->origins;
    return add(std::move(scatter));
  }

  Node* addBlank(const Node& like, const Shape& shape) {
    Node blank = makeMap(shape, literal(scalarTypeOf(like.dtype), 0));
    if (like.dtype == DType::F16) blank.dtype = DType::F16;
    blank.origins = end_->origins;
    return add(std::move(blank));
  }

  Node scheduled(Node node) const {
    node.stage = end_->stage;
    node.needed = end_->needed;
    node.band = band_;
    return node;
  }

  Node* add(Node node) { return order_.emplace_back(function_.add(scheduled(std::move(node)))); }

  Function& function_;
  uint64_t binding_;
  bool narrowIo_;
  std::vector<Node*> order_;
  llvm::DenseMap<const Node*, std::vector<Piece>> pieces_;
  unsigned bands_ = 0;
  /// The end of the chain that is being written, and the band of it.
  const Node* end_ = nullptr;
  unsigned band_ = 0;
};

}  // namespace

Error splitTensors(Module& module, const PassOptions& options) {
  for (Function& function : module.functions) {
    const std::vector<Chain> chains = planBands(function, options);
    if (!chains.empty()) BandWriter(function, options).run(chains);
  }
  return Error::success();
}

}  // namespace vkc
