// The element types of tensors, and the three types that arithmetic is done in.
#pragma once

#include <cstdint>
#include <optional>

#include "llvm/ADT/StringRef.h"

namespace vkc {

/// I3 to I7 are signed, and are for constants alone.
enum class DType : uint8_t { Bool, I3, I4, I5, I6, I7, U8, I8, I16, I32, I64, F16, BF16, F32, F64 };

/// Float is binary32, and Int is 32 bits wide and wraps.
enum class ScalarType : uint8_t { Bool, Int, Float };

/// The type that an element has once it is loaded.
ScalarType scalarTypeOf(DType dtype);
/// The width of an element in host memory.
unsigned bitWidth(DType dtype);
/// The signed type of 3 to 8 bits.
DType narrowInteger(unsigned bits);
/// Whether it is one of those, as the integers of a quantised tensor are.
bool isNarrowInteger(DType dtype);
/// Whether its elements straddle bytes on the host, and so lie in several planes on the GPU.
bool hasPlanes(DType dtype);
/// "f32", "bool" and so on.
llvm::StringRef nameOf(DType dtype);
std::optional<DType> parseDType(llvm::StringRef name);

}  // namespace vkc
