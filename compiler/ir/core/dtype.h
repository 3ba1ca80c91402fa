// The element types of tensors, and the three types that arithmetic is done in.
#pragma once

#include <cstdint>
#include <optional>

#include "llvm/ADT/StringRef.h"

namespace vkc {

/// I4 is signed, and is for constants alone.
enum class DType : uint8_t { Bool, I4, U8, I8, I16, I32, I64, F16, BF16, F32, F64 };

/// Float is binary32, and Int is 32 bits wide and wraps.
enum class ScalarType : uint8_t { Bool, Int, Float };

/// The type that an element has once it is loaded.
ScalarType scalarTypeOf(DType dtype);
/// The width of an element in host memory.
unsigned bitWidth(DType dtype);
/// "f32", "bool" and so on.
llvm::StringRef nameOf(DType dtype);
std::optional<DType> parseDType(llvm::StringRef name);

}  // namespace vkc
