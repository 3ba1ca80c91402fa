#include "compiler/import/onnx/element_types.h"

#include <iterator>

#include "compiler/import/refusal.h"

namespace vkc::onnx {
namespace {

/// In the order of TensorProto.DataType.
const ElementType kTypes[] = {
    {"unknown"},
    {"float32", DType::F32, 32},
    {"uint8", DType::U8, 8},
    {"int8", DType::I8, 8, true},
    {"uint16", DType::I32, 16, false, true},
    {"int16", DType::I16, 16, true},
    {"int32", DType::I32, 32, true},
    {"int64", DType::I64, 64, true},
    {"string"},
    {"bool", DType::Bool, 8},
    {"float16", DType::F16, 16},
    {"float64", DType::F64, 64},
    {"uint32", DType::I64, 32, false, true},
    {"uint64"},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::BF16, 16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4", DType::U8, 4, false, true},
    {"int4", DType::I4, 4, true, true},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2", DType::U8, 2, false, true},
    {"int2", DType::I8, 2, true, true},
    {"float6e2m3"},
    {"float6e3m2"},
};

}  // namespace

const ElementType& elementType(int64_t number) {
  return kTypes[number >= 0 && number < std::ssize(kTypes) ? number : 0];
}

const ElementType& elementTypeOf(DType dtype) {
  for (const ElementType& type : kTypes) {
    if (type.dtype == dtype && type.bits == bitWidth(dtype)) return type;
  }
  return kTypes[0];
}

DType computableType(const ElementType& type) {
  lowering::refuseUnless(type.dtype && !type.isStorageOnly, "the element type ", type.name,
                         " is not supported",
                         type.dtype ? " here, but only for weights and quantised tensors" : "");
  return *type.dtype;
}

}  // namespace vkc::onnx
