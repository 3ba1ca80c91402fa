#include "compiler/import/onnx/dimensions.h"

#include "compiler/import/value.h"
#include "compiler/support/shell.h"
#include "llvm/ADT/StringExtras.h"

namespace vkc {

Expected<DimensionBounds> DimensionBounds::parse(llvm::StringRef text) {
  const auto [name, sizes] = text.rsplit('=');
  const auto [least, greatest] = sizes.split(':');
  DimensionBounds parsed{name.str()};
  Range& range = parsed.range;
  if (name.empty() || least.getAsInteger(10, range.min) ||
      (sizes.contains(':') ? greatest : least).getAsInteger(10, range.max)) {
    return fail("--dim takes NAME=N or NAME=MIN:MAX, such as batch=1 or length=1:512, not '", text,
                "'");
  }
  if (range.min < 0 || range.min > range.max || range.max > lowering::kMaxInt) {
    return fail("--dim ", text, ": a size is from 0 to 2^31 - 1, and MIN is at most MAX");
  }
  return parsed;
}

namespace onnx {
namespace {

constexpr int64_t kGuessedLength = 512;

std::string nameByPlace(const ValueInfoProto& input, size_t axis) {
  return concat(input.name, ":", axis);
}

}  // namespace

std::optional<Range> Dimensions::given(const std::string& name) {
  if (!llvm::is_contained(names_, name)) names_.push_back(name);
  for (const DimensionBounds& flag : options_.dimensions) {
    if (flag.name == name) return flag.range;
  }
  return std::nullopt;
}

Range Dimensions::givenOrGuessed(const std::string& name, const std::string& place, Range guess) {
  const std::optional<Range> range = given(name);
  if (const auto fixed = fixed_.find(name); fixed != fixed_.end())
    return {fixed->second, fixed->second};
  if (range) return *range;
  for (const Missing& known : missing_) {
    if (known.name == name) return known.guess;
  }
  missing_.push_back({name, place, guess});
  return guess;
}

void Dimensions::fix(const ValueInfoProto& input, const Tensor& constant) {
  if (!input.shape) return;
  const ArrayRef<int64_t> sizes = constant.shape();
  refuseUnless(sizes.size() == input.shape->size(), "--constant ", input.name, " has ",
               sizes.size(), " dimensions, but that input has ", input.shape->size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Dimension& declared = (*input.shape)[axis];
    int64_t wanted = declared.size.value_or(sizes[axis]);
    if (!declared.name.empty()) {
      wanted = fixed_.try_emplace(declared.name.str(), wanted).first->second;
      if (const auto range = given(declared.name.str()))
        wanted = std::clamp(wanted, range->min, range->max);
    }
    refuseUnless(sizes[axis] == wanted, "--constant ", input.name, " has the size ", sizes[axis],
                 " along axis ", axis, ", but that input needs ", wanted);
  }
}

Shape Dimensions::shapeOf(const ValueInfoProto& input, aten::Method& method) {
  const auto isNamedByPlace = [&](size_t axis) {
    return llvm::any_of(options_.dimensions, [&](const DimensionBounds& flag) {
      return flag.name == nameByPlace(input, axis);
    });
  };
  std::vector<Dimension> declared = input.shape.value_or(std::vector<Dimension>());
  while (!input.shape && isNamedByPlace(declared.size())) declared.emplace_back();
  refuseUnless(input.shape || !declared.empty(), "the file gives it no shape; give each of its ",
               "dimensions, from --dim ", shellWord(concat(nameByPlace(input, 0), "=N")), " on");

  Shape shape;
  for (unsigned axis = 0; axis < declared.size(); ++axis) {
    const Dimension& dimension = declared[axis];
    const bool isByPlace = dimension.name.empty() || isNamedByPlace(axis);
    const std::string name = isByPlace ? nameByPlace(input, axis) : dimension.name.str();
    if (dimension.size) {
      const std::optional<Range> asked = isNamedByPlace(axis) ? given(name) : std::nullopt;
      refuseUnless(!asked || (asked->min == dimension.size && asked->max == dimension.size),
                   "--dim ", name, " cannot change a size that the file fixes at ",
                   *dimension.size);
      refuseUnless(*dimension.size <= lowering::kMaxInt, "its size ", *dimension.size,
                   " is 2^31 or more");
      shape.emplace_back(*dimension.size);
      continue;
    }
    const bool isBatch = (axis == 0 && declared.size() > 1) || dimension.name.contains("batch");
    const Range range =
        givenOrGuessed(name, concat("axis ", axis, " of the input '", input.name, "'"),
                       {1, isBatch ? 1 : kGuessedLength});
    if (range.min == range.max) {
      shape.emplace_back(range.min);
      continue;
    }
    const unsigned id =
        llvm::find_if(method.symbols, [&](const Symbol& symbol) { return symbol.name == name; }) -
        method.symbols.begin();
    if (id == method.symbols.size()) {
      method.symbols.push_back(
          {name, range, static_cast<unsigned>(method.inputs.size()), false, axis});
    }
    shape.push_back(IntExpr::symbol(id, range));
  }
  return shape;
}

Range Dimensions::boundsOf(const std::string& name, const std::string& place) {
  return givenOrGuessed(name, place, {0, kGuessedLength});
}

std::string Dimensions::describeMissing() const {
  std::string list;
  std::string command = options_.commandLine;
  for (const auto& [name, place, guess] : missing_) {
    list += concat("\n  ", name, ": ", place);
    const std::string least = guess.min == guess.max ? "" : concat(guess.min, ":");
    command += concat(" --dim ", shellWord(concat(name, "=", least, guess.max)));
  }
  return concat("vkc plans memory ahead of time, and the file does not bound ",
                missing_.size() == 1 ? "this dimension:" : "these dimensions:", list,
                "\nFix each with --dim NAME=N, or bound it with --dim NAME=MIN:MAX. ",
                "With your own sizes, run:\n  ", command);
}

void Dimensions::requireAllUsed() const {
  for (const DimensionBounds& flag : options_.dimensions) {
    refuseUnless(llvm::is_contained(names_, flag.name), "--dim ", flag.name,
                 " names no open dimension of the model; ",
                 names_.empty() ? "it has none" : "they are " + llvm::join(names_, ", "));
  }
}

}  // namespace onnx
}  // namespace vkc
