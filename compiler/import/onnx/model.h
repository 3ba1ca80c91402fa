// What vkc reads of an ONNX file, under the names of onnx.proto. All text points into the file.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/import/bytes.h"
#include "compiler/import/onnx/element_types.h"

namespace vkc::onnx {

using llvm::StringRef;

struct GraphProto;

struct TensorProto {
  StringRef name;
  const ElementType* type = &elementType(0);
  /// False if vkc cannot hold the type.
  Tensor data;
};

struct AttributeProto {
  StringRef name;
  /// Within a function: the attribute of the call that stands in its place.
  StringRef reference;
  /// A lone value is a list of one.
  Sizes integers;
  std::vector<double> reals;
  std::vector<StringRef> texts;
  std::optional<TensorProto> tensor;
  std::shared_ptr<const GraphProto> graph;
};

struct NodeProto {
  /// If the file gives none, that of its first output.
  StringRef name;
  /// The default domain is empty.
  StringRef domain, op, overload;
  /// An empty name is one that is left out.
  std::vector<StringRef> inputs, outputs;
  std::vector<AttributeProto> attributes;
};

struct Dimension {
  std::optional<int64_t> size;
  /// Empty if it has none.
  StringRef name;
};

struct ValueInfoProto {
  StringRef name;
  /// Null for what is not a tensor, and for what is not declared.
  const ElementType* type = nullptr;
  std::optional<std::vector<Dimension>> shape;
};

struct GraphProto {
  /// Each comes after those whose outputs it reads.
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs, outputs;
  /// The names that it reads from the graphs around it.
  std::vector<StringRef> captures;
};

/// The version of each domain.
using Opsets = std::map<StringRef, int64_t>;

struct FunctionProto {
  GraphProto body;
  std::vector<AttributeProto> defaults;
  Opsets opsets;
};

struct ModelProto {
  GraphProto graph;
  Opsets opsets;
  /// By functionKey.
  std::map<std::string, FunctionProto> functions;

  /// The local function that `node` calls, or null.
  const FunctionProto* functionOf(const NodeProto& node) const;
};

/// The deepest that subgraphs and calls of functions may nest.
constexpr unsigned kMaxNesting = 48;
/// The most nodes that a model may have once its functions are inlined and its loops unrolled.
constexpr int64_t kMaxNodes = 250'000;

/// "Conv" or "com.microsoft.Gelu".
std::string qualifiedName(const NodeProto& node);

/// Reads the whole file and maps its external data, which must lie in the folder of `path`. Refuses
/// what is damaged, cyclic or past the limits above.
ModelProto parseModel(const Bytes& file, StringRef path);

}  // namespace vkc::onnx
