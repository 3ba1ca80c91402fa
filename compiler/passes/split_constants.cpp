// A constant too large for one binding becomes several pieces, each a range of its rows. A reader
// could not bind them all at once, so it is split too, and a Map chooses among the parts.
#include "compiler/ir/core/geometry.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// Pieces start at a multiple of this, so that vectors, tiles and pairs of nibbles stay whole.
constexpr int64_t kRowAlignment = 64;

struct Piece {
  Node* constant = nullptr;
  int64_t first = 0;
};

uint64_t bytesOf(const Node& constant, const IntExpr& rows) {
  Shape shape = constant.shape;
  shape[0] = rows;
  uint64_t least = UINT64_MAX;
  for (unsigned axis = 0; axis < shape.size(); ++axis) {
    least = std::min(least, Geometry(constant.dtype, shape, {.packedAxis = axis}).byteSize());
  }
  return least;
}

std::vector<Piece> cutRows(Function& function, const Node& constant, int64_t rowsPerPiece) {
  const Tensor& data = constant.data;
  int64_t rows = data.shape()[0];
  int64_t bitsPerRow = data.elementCount() / rows * bitWidth(data.dtype());
  std::vector<Piece> pieces;
  for (int64_t first = 0; first < rows; first += rowsPerPiece) {
    std::vector<int64_t> shape = data.shape().vec();
    shape[0] = std::min(rowsPerPiece, rows - first);
    Node piece =
        makeConstant(Tensor(data.dtype(), shape, data.bytes().data() + first * bitsPerRow / 8,
                            std::make_shared<Tensor>(data)));
    piece.dtype = constant.dtype;
    piece.origins = constant.origins;
    pieces.push_back({function.add(std::move(piece)), first});
  }
  return pieces;
}

Expr loadFromPiece(const Expr& whole, const Piece& piece) {
  Indices indices = whole->indices;
  indices[0] = indices[0] - piece.first;
  return load(piece.constant, indices, whole->operands);
}

/// Whichever of `valueOf(piece)` holds `row`.
Expr chooseByRow(ArrayRef<Piece> pieces, const IntExpr& row, const std::vector<Expr>& lookups,
                 llvm::function_ref<Expr(const Piece&)> valueOf) {
  Expr value = valueOf(pieces.front());
  for (const Piece& piece : pieces.drop_front()) {
    value = select(nonNegative(row - piece.first, lookups), valueOf(piece), value);
  }
  return value;
}

class ReaderSplit {
 public:
  ReaderSplit(Function& function, Node& reader, const Node& constant, ArrayRef<Piece> pieces)
      : function_(function), reader_(reader), constant_(constant), pieces_(pieces) {}

  void run() {
    std::vector<Expr> loads = reader_.loads();
    llvm::erase_if(loads, [&](const Expr& load) { return load->source != &constant_; });
    const IntExpr& row = loads.front()->indices[0];
    const Atom* axis = row.asAtom();
    bool independentRows = reader_.primitive == Primitive::Map ||
                           reader_.primitive == Primitive::Contract ||
                           reader_.primitive == Primitive::Reduce;
    if (loads.size() == 1 && independentRows && axis && axis->kind == Atom::Coordinate &&
        axis->id < reader_.rank() && axis->a == constant_.shape[0]) {
      splitAlong(axis->id);
    } else {
      reader_.updateExprs([&](const Expr& root) {
        return rewrite(root, [&](const Expr& expr) {
          return expr->source == &constant_ ? gather(expr) : Expr();
        });
      });
    }
  }

 private:
  /// Each part computes the range of the result that its piece's rows stand for.
  void splitAlong(unsigned axis) {
    Indices whole = coordinatesOf(reader_.shape);
    reader_.becomeMap(chooseByRow(pieces_, whole[axis], {}, [&](const Piece& piece) {
      Node part = reader_;
      part.shape[axis] = piece.constant->shape[0];
      Indices point = coordinatesOf(part.iterationSpace());
      point[axis] = point[axis] + piece.first;
      part.updateExprs([&](const Expr& root) {
        return rewrite(reindex(root, point), [&](const Expr& expr) {
          return expr->source == &constant_ ? loadFromPiece(expr, piece) : Expr();
        });
      });
      Indices inPart = whole;
      inPart[axis] = inPart[axis] - piece.first;
      return load(function_.add(std::move(part)), inPart);
    }));
  }

  /// Each piece is read into a tensor over the axes on which `whole` depends.
  Expr gather(const Expr& whole) {
    const Subspace read(reader_.iterationSpace(), whole->axes);
    const bool smaller =
        elementCount(read.shape).max() <= pieces_.front().constant->data.elementCount() / 2;
    return chooseByRow(pieces_, whole->indices[0], whole->operands, [&](const Piece& piece) {
      Expr value = loadFromPiece(whole, piece);
      if (!smaller) return value;
      Node part = makeMap(read.shape, reindex(value, read.point));
      part.origins = reader_.origins;
      return load(function_.add(std::move(part)), read.element);
    });
  }

  Function& function_;
  Node& reader_;
  const Node& constant_;
  ArrayRef<Piece> pieces_;
};

}  // namespace

Error splitConstants(Module& module, const PassOptions& options) {
  uint64_t limit = options.target.limits.storageBufferBytes;
  // A quarter of the binding is left for the biases and scales that may have to share it.
  uint64_t room = limit / 4 * 3;
  for (Function& function : module.functions) {
    for (Node* node : function.nodes().vec()) {
      if (node->primitive != Primitive::Constant || node->shape.empty() ||
          bytesOf(*node, node->shape[0]) <= room) {
        continue;
      }
      int64_t unit = bytesOf(*node, kRowAlignment) <= room ? kRowAlignment : 2;
      auto units = static_cast<int64_t>(room / bytesOf(*node, unit));
      if (units == 0) {
        return fail("two rows of the constant ", describe(*node), " are more than the ", limit,
                    " bytes that the target '", options.target.name,
                    "' can bind; choose a target with a larger storage_buffer_bytes");
      }
      std::vector<Piece> pieces = cutRows(function, *node, units * unit);
      std::vector<Node*> readers = function.users()[node->id];
      for (Node* reader : readers) ReaderSplit(function, *reader, *node, pieces).run();
    }
    function.sortNodes();
  }
  return eliminateDeadCode(module, options);
}

}  // namespace vkc
