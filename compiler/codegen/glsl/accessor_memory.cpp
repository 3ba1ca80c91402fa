// Loads and stores, for each storage and stored type.
//
// Buffers are arrays of uints, since phones need not have 8- or 16-bit storage. No address leaves
// its tensor: one that cannot be proved inside is clamped, as a stray read loses the device on
// Mali.
#include "compiler/codegen/glsl/accessor.h"
#include "compiler/ir/core/geometry.h"
#include "compiler/ir/core/rewrite.h"
#include "llvm/ADT/StringExtras.h"

namespace vkc {
namespace {

constexpr const char* kLanes = "xyzw";

IntExpr addressOf(const Geometry& geometry, const Indices& indices) {
  return flatten(geometry.storedIndices(indices), geometry.storedShape());
}

int64_t elementsPerWord(const Geometry& geometry) { return 32 / bitWidth(geometry.storedType()); }

ScalarType storedScalar(const Geometry& geometry) { return scalarTypeOf(geometry.storedType()); }

}  // namespace

std::string Accessor::loadValue(const Expr& load, ScalarType type) {
  const Node& tensor = *load->source;
  Geometry geometry(tensor);
  Indices indices = boundIndices(load);
  ScalarType stored = storedScalar(geometry);
  std::string element;
  if (tensor.layout->storage == Storage::Texture) {
    Indices position = geometry.storedIndices(indices);
    std::string texel =
        concat("texelFetch(", shader_.image(tensor), ", ", texelOf(geometry, position), ", 0)");
    element = laneOf(let(glslVectorType(stored), texel), position.back(), glslType(stored));
  } else {
    // Narrow integers have a quicker way to a float than by way of an int.
    bool narrow = stored == ScalarType::Int && elementsPerWord(geometry) > 1;
    if (narrow && type == ScalarType::Float) stored = type;
    element = loadFromBuffer(tensor, indices, stored);
  }
  return stored == type ? element : let(glslType(type), concat(glslType(type), "(", element, ")"));
}

std::string Accessor::fetchWord(const Node& tensor, const Indices& indices, const Plane& plane) {
  const Geometry geometry(tensor);
  const IntExpr position = floorDiv(addressOf(geometry, indices), 32 / plane.bits);

  // The widest fetch in which the element's place is known, so that its neighbours share it.
  unsigned words = 4;
  while (words > 1 && !mod(position, words).isConstant()) words /= 2;
  if (shader_.target.quirks.misreadsLoneIntegers && tensor.primitive == Primitive::Input &&
      storedScalar(geometry) == ScalarType::Int)
    words = 4;
  const std::string unit =
      let(words == 1 ? "uint" : concat("uvec", words), unitAt(tensor, indices, words, plane));
  return words == 1 ? unit : laneOf(unit, mod(position, words), "uint");
}

Accessor::Field Accessor::fetchField(const Node& tensor, const Indices& indices) {
  const Geometry geometry(tensor);
  const unsigned bits = bitWidth(geometry.storedType());
  const IntExpr address = addressOf(geometry, indices);
  const auto placeInByte = [&](const Plane& plane) {
    return mod(floorDiv(address, 4), 8 / plane.bits) * plane.bits;
  };
  if (!hasPlanes(geometry.storedType())) {
    const Plane plane = geometry.planes().front();
    return {fetchWord(tensor, indices, plane),
            bits < 8 ? mod(address, 4) * 8 + placeInByte(plane) : mod(address, 32 / bits) * bits};
  }

  // The planes of a whole vector are put together at once, at the tops of the bytes of a word.
  std::vector<std::string> parts;
  int64_t place = 8 - bits;
  for (const Plane& plane : geometry.planes()) {
    const IntExpr from = placeInByte(plane);
    std::string shift = concat(" >> ", index(from), " << ", place);
    if (const std::optional<int64_t> known = from.constant()) {
      shift = concat(*known > place ? " >> " : " << ", std::abs(*known - place));
    }
    const uint32_t mask = (((1U << plane.bits) - 1) << place) * 0x01010101U;
    parts.push_back(concat("((", fetchWord(tensor, indices, plane), shift, ") & ", mask, "u)"));
    place += plane.bits;
  }
  // Mali adds faster than it ors. The planes have the sign bits flipped, so restoring them here
  // cancels the flip that precedes a conversion to floats.
  return {let("uint", concat("(", llvm::join(parts, " + "), ") ^ 0x80808080u")),
          mod(address, 4) * 8 + (8 - bits)};
}

std::string Accessor::loadFromBuffer(const Node& tensor, const Indices& indices, ScalarType type) {
  const auto [word, offset] = fetchField(tensor, indices);
  switch (const DType stored = Geometry(tensor).storedType()) {
    case DType::F32:
      return let("float", concat("uintBitsToFloat(", word, ")"));
    case DType::I32:
      return let("int", concat("int(", word, ")"));
    case DType::F16:
      if (offset.isConstant()) return unpackHalf({word, offset == 0 ? 0U : 1U});
      return unpackHalf({let("uint", concat(word, " >> ", index(offset))), 0});
    case DType::U8:
      return let(glslType(type),
                 concat(glslType(type), "((", word, " >> ", index(offset), ") & 255u)"));
    case DType::BF16:
      return let("float", concat("uintBitsToFloat((", word, " >> ", index(offset), ") << 16)"));
    default:
      return let(glslType(type), concat(type == ScalarType::Float ? "fieldAsFloat(" : "fieldAsInt(",
                                        word, ", ", index(offset), ", ", bitWidth(stored), ")"));
  }
}

Expr Accessor::bytesOf(ArrayRef<Expr> loads, bool asUnsigned) {
  const Node& tensor = *loads.front()->source;
  const unsigned bits = bitWidth(tensor.dtype);
  if (Geometry(tensor).storedType() == tensor.dtype) {
    const Field first = fetchField(tensor, boundIndices(loads.front()));
    auto isInItsByte = [&](const auto& load) {
      const Field field = fetchField(tensor, boundIndices(load.value()));
      return field.word == first.word &&
             field.offset == first.offset + 8 * static_cast<int64_t>(load.index());
    };
    if (llvm::all_of(llvm::enumerate(loads), isInItsByte) &&
        (loads.size() == 4 || first.offset == 0)) {
      std::string word = asUnsigned ? concat("biased(", first.word, ", ", bits, ")") : first.word;
      if (bits == 4) word = concat("(", word, " << ", index(4 - first.offset), ") & 0xf0f0f0f0u");
      return opaque(ScalarType::Int, let("int", concat("int(", word, ")")));
    }
  }
  const std::string lanes = vectorOf(ScalarType::Int, loads);
  std::string word = concat("toBytes(", lanes, " << ", 8 - bits, ")");
  if (asUnsigned) word = concat("biased(", word, ", 8)");
  return opaque(ScalarType::Int, let("int", concat("int(", word, ")")));
}

std::string Accessor::unpackHalf(const PackedHalf& packed) {
  std::string name =
      concat(let("vec2", concat("unpackHalf2x16(", packed.word, ")")), ".", kLanes[packed.half]);
  halves_[name] = packed;
  return name;
}

std::string Accessor::positionInside(ArrayRef<IntExpr> digits, ArrayRef<IntExpr> extents,
                                     int64_t unit, int64_t last, bool alwaysClamp) {
  const IntExpr position = floorDiv(flatten(digits, extents), unit);
  if (position.range().min >= 0 && position.max() <= last && !alwaysClamp) return index(position);
  const auto clamped = [&](const IntExpr& wanted, int64_t most) {
    return let("int",
               concat("int(min(uint(", index(wanted), "), uint(", shader_.size(most), ")))"));
  };
  // The last digits, which an inner loop steps, are often known to be inside. They are added after
  // the clamp, which can then leave the loop.
  size_t known = 0;
  for (auto [digit, extent] : llvm::zip(llvm::reverse(digits), llvm::reverse(extents))) {
    if (!extent.isConstant() || digit.range().min < 0 || digit.max() >= extent.offset()) break;
    ++known;
  }
  const int64_t span = elementCount(extents.take_back(known)).offset();
  if (alwaysClamp || span == 0 || span % unit != 0) return clamped(position, last);
  const IntExpr head = flatten(digits.drop_back(known), extents.drop_back(known)) * (span / unit);
  const IntExpr tail = floorDiv(flatten(digits.take_back(known), extents.take_back(known)), unit);
  const std::string start = clamped(head, std::max<int64_t>(last + 1 - span / unit, 0));
  const std::string sum =
      tail.isConstant() ? start : let("int", concat(start, " + ", index(tail - tail.offset())));
  if (tail.offset() == 0 && !shader_.isGeneral()) return sum;
  return let("int", concat(sum, " + ", shader_.size(tail.offset())));
}

std::string Accessor::texelOf(const Geometry& geometry, const Indices& stored) {
  const auto coordinate = [&](size_t first, size_t count, int64_t size) {
    const ArrayRef<IntExpr> digits = ArrayRef(stored).slice(first, count);
    const bool isAtRisk =
        shader_.target.quirks.negatesTexelsAsFloats && llvm::any_of(digits, subtracts);
    return positionInside(digits, ArrayRef(geometry.storedShape()).slice(first, count), 1, size - 1,
                          isAtRisk);
  };
  const unsigned rows = geometry.rowAxes();
  const std::string column = coordinate(rows, stored.size() - 1 - rows, geometry.imageWidth());
  const std::string row = coordinate(0, rows, geometry.imageHeight());
  return let("ivec2", concat("ivec2(", column, ", ", row, ")"));
}

std::string Accessor::unitAt(const Node& tensor, const Indices& indices, unsigned words) {
  return unitAt(tensor, indices, words, Geometry(tensor).planes().front());
}

std::string Accessor::unitAt(const Node& tensor, const Indices& indices, unsigned words,
                             const Plane& plane) {
  const Geometry geometry(tensor);
  const auto unitBytes = static_cast<int64_t>(words) * 4;
  if (const std::optional<DenseWindow> window = shader_.interface.tensors.lookup(&tensor).window) {
    const auto elementsIn = [&](uint64_t bytes) {
      return static_cast<int64_t>(bytes * 8 / plane.bits);
    };
    const std::string inWindow =
        positionInside(addressOf(geometry, indices) - elementsIn(window->offset),
                       IntExpr(elementsIn(window->size)), elementsIn(unitBytes),
                       static_cast<int64_t>(window->size) / unitBytes - 1);
    return concat(shader_.buffer(tensor, words), "[", inWindow, "]");
  }
  const std::string position = positionInside(geometry.storedIndices(indices),
                                              geometry.storedShape(), unitBytes * 8 / plane.bits,
                                              static_cast<int64_t>(plane.byteSize) / unitBytes - 1);
  const uint64_t offset = shader_.interface.tensors.lookup(&tensor).byteOffset + plane.byteOffset;
  return concat(
      shader_.buffer(tensor, words), "[", position,
      offset == 0 ? "" : concat(" + ", shader_.size(static_cast<int64_t>(offset) / unitBytes)),
      "]");
}

std::string Accessor::laneOf(const std::string& vector, const IntExpr& lane, llvm::StringRef type) {
  if (lane.isConstant()) return concat(vector, ".", kLanes[lane.offset()]);
  return let(type, concat("safe_idx(", vector, ", ", index(lane), ")"));
}

void Accessor::storeVector(const Indices& point, const std::string& vector, const Expr& condition) {
  const Node& node = shader_.node;
  const std::string guard = condition->kind == ExprKind::Literal && condition->value != 0
                                ? "  "
                                : concat("  if (", value(condition), ") ");
  Geometry geometry(node);
  if (node.layout->storage == Storage::Texture) {
    std::string texel = texelOf(geometry, geometry.storedIndices(point));
    const bool isHalf = geometry.storedType() == DType::F16;
    body_ += concat(guard, "imageStore(", shader_.image(node), ", ", texel, ", ",
                    isHalf ? "nearestHalves(" : "(", vector, "));\n");
    return;
  }
  unsigned words = bitWidth(geometry.storedType()) / 8;
  std::string unit = unitAt(node, point, words);
  const char* pack = words == 4 ? "toWords" : (words == 2 ? "toHalves" : "toBytes");
  body_ += concat(guard, unit, " = ", pack, "(", vector, ");\n");
}

void Accessor::store(ArrayRef<Indices> points, std::vector<Expr> values, ArrayRef<Expr> live) {
  const Node& node = shader_.node;
  Geometry geometry(node);
  ScalarType type = storedScalar(geometry);
  for (Expr& lane : values) lane = convert(lane, type);
  std::string vector = let(glslVectorType(type), vectorOf(type, values));

  IntExpr first = addressOf(geometry, points.front());
  bool wholeVector = points.size() == 4 && sameExpr(live.back(), live.front()) &&
                     mod(first, 4) == 0 && addressOf(geometry, points.back()) == first + 3;
  if (node.layout->storage != Storage::Dense || wholeVector || node.layout->narrow)
    return storeVector(points[0], vector, live[0]);

  std::string words = let("uvec4", concat("toWords(", vector, ")"));
  for (size_t lane = 0; lane < points.size(); ++lane) {
    std::string condition = value(live[lane]);
    std::string unit = unitAt(node, points[lane], 1);
    body_ += concat("  if (", condition, ") ", unit, " = ", words, ".", kLanes[lane], ";\n");
  }
}

void Accessor::modify(ArrayRef<Expr> destinations,
                      llvm::function_ref<Expr(size_t, const Expr&)> update) {
  const Node& node = shader_.node;
  Geometry geometry(node);
  ScalarType type = storedScalar(geometry);
  Indices first = boundIndices(destinations.front());
  std::string current;
  if (node.layout->storage == Storage::Texture) {
    std::string texel = texelOf(geometry, geometry.storedIndices(first));
    current = concat("imageLoad(", shader_.image(node), ", ", texel, ")");
  } else if (geometry.storedType() == DType::F16) {
    current = concat("fromHalves(", unitAt(node, first, 2), ")");
  } else if (geometry.storedType() == DType::I8) {
    current = concat("fromBytes(", unitAt(node, first, 1), ")");
  } else {
    current = concat(type == ScalarType::Float ? "uintBitsToFloat(" : "ivec4(",
                     unitAt(node, first, 4), ")");
  }
  std::string vector = let(glslVectorType(type), current);

  for (size_t i = 0; i < destinations.size(); ++i) {
    IntExpr lane = geometry.storedIndices(boundIndices(destinations[i])).back();
    Expr old =
        convert(opaque(type, laneOf(vector, lane, glslType(type))), scalarTypeOf(node.dtype));
    std::string updated = value(convert(update(i, old), type));
    vector = let(glslVectorType(type),
                 concat("safe_set(", vector, ", ", index(lane), ", ", updated, ")"));
  }
  storeVector(first, vector);
}

}  // namespace vkc
