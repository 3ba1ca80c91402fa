// A constant too large for one binding becomes several pieces, each a range of its rows. A reader
// could not bind them all at once, so it is split too, and a Map chooses among the parts.
#include <numeric>

#include "compiler/ir/core/geometry.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// Pieces start at a multiple of this, so that vectors, tiles and pairs of nibbles stay whole.
constexpr int64_t kRowAlignment = 64;

/// What counts as a row. `axis` holds `count` rows, `repeats` times over: a stack of matrices may
/// have been flattened into it. A piece has the same range of rows from each matrix.
struct Rows {
  unsigned axis = 0;
  int64_t count = 0;
  int64_t repeats = 1;

  IntExpr rowOf(const Expr& load) const {
    return repeats == 1 ? load->indices[axis] : mod(load->indices[axis], count);
  }
};

struct Piece {
  Node* constant = nullptr;
  int64_t first = 0;
  int64_t count = 0;
};

int64_t bitsPerRow(const Tensor& data, const Rows& rows) {
  int64_t bits = bitWidth(data.dtype());
  for (int64_t extent : data.shape().drop_front(rows.axis + 1)) bits *= extent;
  return bits;
}

/// The axis of the reader's result that counts the rows, if each row serves one slice of it.
std::optional<unsigned> resultAxisOf(const Node& reader, const Node& constant, const Rows& rows) {
  std::vector<Expr> loads = reader.loads();
  llvm::erase_if(loads, [&](const Expr& load) { return load->source != &constant; });
  const bool independentRows = reader.primitive == Primitive::Map ||
                               reader.primitive == Primitive::Contract ||
                               reader.primitive == Primitive::Reduce;
  if (loads.size() != 1 || !independentRows) return std::nullopt;
  const IntExpr row = rows.rowOf(loads.front());
  const Atom* axis = row.asAtom();
  if (!axis || axis->kind != Atom::Coordinate || axis->id >= reader.rank() ||
      axis->a != rows.count) {
    return std::nullopt;
  }
  return axis->id;
}

/// Rows along which a product that reads the constant splits, or else those of the first axis.
Rows chooseRows(const Node& constant, ArrayRef<Node*> readers) {
  const ArrayRef<int64_t> shape = constant.data.shape();
  for (const Node* reader : readers) {
    if (reader->primitive != Primitive::Contract) continue;
    for (unsigned axis = 0; axis < shape.size(); ++axis) {
      for (const IntExpr& extent : reader->shape) {
        const int64_t count = extent.max();
        if (count < kRowAlignment || shape[axis] % count != 0) continue;
        const Rows rows{axis, count, shape[axis] / count};
        const bool cutsWholeBytes = bitsPerRow(constant.data, rows) * std::gcd(count, 2) % 8 == 0;
        if (cutsWholeBytes && resultAxisOf(*reader, constant, rows)) return rows;
      }
    }
  }
  return {.count = shape[0]};
}

uint64_t bytesOf(const Node& constant, unsigned cutAxis, int64_t extent) {
  Shape shape = constant.shape;
  shape[cutAxis] = extent;
  uint64_t least = UINT64_MAX;
  for (unsigned axis = 0; axis < shape.size(); ++axis) {
    least = std::min(least, Geometry(constant.dtype, shape, {.packedAxis = axis}).byteSize());
  }
  return least;
}

/// A view of `data` if the rows are adjacent, and otherwise a copy.
Tensor slice(const Tensor& data, const Rows& rows, int64_t first, int64_t count) {
  std::vector<int64_t> shape = data.shape().vec();
  shape[rows.axis] = count * rows.repeats;
  const int64_t bits = bitsPerRow(data, rows);
  const uint8_t* start = data.bytes().data() + first * bits / 8;
  const int64_t runs = data.elementCount() * bitWidth(data.dtype()) / (rows.count * bits);
  if (runs == 1) return {data.dtype(), shape, start, std::make_shared<Tensor>(data)};
  Tensor copy(data.dtype(), shape);
  const int64_t runBytes = count * bits / 8;
  for (int64_t run = 0; run < runs; ++run) {
    std::copy_n(start + run * rows.count * bits / 8, runBytes,
                copy.mutableBytes().data() + run * runBytes);
  }
  return copy;
}

std::vector<Piece> cutRows(Function& function, const Node& constant, const Rows& rows,
                           int64_t rowsPerPiece) {
  std::vector<Piece> pieces;
  for (int64_t first = 0; first < rows.count; first += rowsPerPiece) {
    const int64_t count = std::min(rowsPerPiece, rows.count - first);
    Node piece = makeConstant(slice(constant.data, rows, first, count));
    piece.dtype = constant.dtype;
    piece.origins = constant.origins;
    pieces.push_back({function.add(std::move(piece)), first, count});
  }
  return pieces;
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
  ReaderSplit(Function& function, Node& reader, const Node& constant, const Rows& rows,
              ArrayRef<Piece> pieces)
      : function_(function), reader_(reader), constant_(constant), rows_(rows), pieces_(pieces) {}

  void run() {
    if (const std::optional<unsigned> axis = resultAxisOf(reader_, constant_, rows_)) {
      splitAlong(*axis);
    } else {
      reader_.updateExprs([&](const Expr& root) {
        return rewrite(root, [&](const Expr& expr) {
          return expr->source == &constant_ ? gather(expr) : Expr();
        });
      });
    }
  }

 private:
  Expr loadFromPiece(const Expr& whole, const Piece& piece) const {
    Indices indices = whole->indices;
    IntExpr& index = indices[rows_.axis];
    const IntExpr matrix = rows_.repeats == 1 ? 0 : floorDiv(index, rows_.count);
    index = matrix * piece.count + rows_.rowOf(whole) - piece.first;
    return load(piece.constant, indices, whole->operands);
  }

  /// Each part computes the range of the result that its piece's rows stand for.
  void splitAlong(unsigned axis) {
    Indices whole = coordinatesOf(reader_.shape);
    reader_.becomeMap(chooseByRow(pieces_, whole[axis], {}, [&](const Piece& piece) {
      Node part = reader_;
      part.shape[axis] = piece.count;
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
    return chooseByRow(pieces_, rows_.rowOf(whole), whole->operands, [&](const Piece& piece) {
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
  Rows rows_;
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
          bytesOf(*node, 0, node->shape[0].max()) <= room) {
        continue;
      }
      const std::vector<Node*> readers = function.users()[node->id];
      const Rows rows = chooseRows(*node, readers);
      const auto bytesOfRows = [&](int64_t count) {
        return bytesOf(*node, rows.axis, count * rows.repeats);
      };
      int64_t unit = bytesOfRows(kRowAlignment) <= room ? kRowAlignment : 2;
      auto units = static_cast<int64_t>(room / bytesOfRows(unit));
      if (units == 0) {
        return fail("two rows of the constant ", describe(*node), " are more than the ", limit,
                    " bytes that the target '", options.target.name,
                    "' can bind; choose a target with a larger storage_buffer_bytes");
      }
      std::vector<Piece> pieces = cutRows(function, *node, rows, units * unit);
      for (Node* reader : readers) ReaderSplit(function, *reader, *node, rows, pieces).run();
    }
    function.sortNodes();
  }
  return eliminateDeadCode(module, options);
}

}  // namespace vkc
