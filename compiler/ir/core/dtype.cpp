#include "compiler/ir/core/dtype.h"

#include <array>

namespace vkc {
namespace {

struct DTypeInfo {
  const char* name;
  unsigned bits;
  ScalarType scalar;
};

/// In the order of DType.
constexpr std::array<DTypeInfo, 11> kDTypes = {{
    {"bool", 8, ScalarType::Bool},
    {"i4", 4, ScalarType::Int},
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

std::optional<DType> parseDType(llvm::StringRef name) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (name == kDTypes[i].name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace vkc
