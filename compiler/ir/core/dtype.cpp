#include "compiler/ir/core/dtype.h"

#include <array>
#include <bit>

namespace vkc {
namespace {

struct DTypeInfo {
  const char* name;
  unsigned bits;
  ScalarType scalar;
};

/// In the order of DType.
constexpr std::array<DTypeInfo, 15> kDTypes = {{
    {"bool", 8, ScalarType::Bool},
    {"i3", 3, ScalarType::Int},
    {"i4", 4, ScalarType::Int},
    {"i5", 5, ScalarType::Int},
    {"i6", 6, ScalarType::Int},
    {"i7", 7, ScalarType::Int},
    {"u8", 8, ScalarType::Int},
    {"i8", 8, ScalarType::Int},
    {"i16", 16, ScalarType::Int},
    {"i32", 32, ScalarType::Int},
    {"i64", 64, ScalarType::Int},
    {"f16", 16, ScalarType::Float},
    {"bf16", 16, ScalarType::Float},
    {"f32", 32, ScalarType::Float},
    {"f64", 64, ScalarType::Float},
}};

const DTypeInfo& infoOf(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }

}  // namespace

ScalarType scalarTypeOf(DType dtype) { return infoOf(dtype).scalar; }
unsigned bitWidth(DType dtype) { return infoOf(dtype).bits; }
llvm::StringRef nameOf(DType dtype) { return infoOf(dtype).name; }

DType narrowInteger(unsigned bits) {
  constexpr std::array kTypes = {DType::I3, DType::I4, DType::I5, DType::I6, DType::I7, DType::I8};
  return kTypes.at(bits - bitWidth(kTypes.front()));
}

bool isNarrowInteger(DType dtype) { return dtype == DType::I8 || bitWidth(dtype) < 8; }
bool hasPlanes(DType dtype) { return !std::has_single_bit(bitWidth(dtype)); }

std::optional<DType> parseDType(llvm::StringRef name) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (name == kDTypes[i].name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace vkc
