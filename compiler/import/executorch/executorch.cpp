#include "compiler/import/executorch/executorch.h"

#include "compiler/import/executorch/plan.h"
#include "compiler/import/executorch/vulkan_graph.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Format.h"

namespace vkc {
namespace executorch {
namespace {

/// What a method returns, if it is only a way to store numbers or text, such as a token's id.
std::optional<std::string> metadataOf(const et::Plan& plan) {
  if (flatbuffers::VectorLength(plan.inputs()) > 0 ||
      flatbuffers::VectorLength(plan.operators()) > 0) {
    return std::nullopt;
  }
  const auto values = itemsOf(plan.values());
  std::vector<std::string> items;
  for (const int32_t id : itemsOf(plan.outputs())) {
    const Argument value = literalIn(*entry(values, id, "a value"));
    if (value.kind == Argument::None) return std::nullopt;
    items.push_back(value.kind == Argument::String  ? concat('"', value.text, '"')
                    : value.kind == Argument::Float ? concat(llvm::format("%g", value.real))
                                                    : concat(value.integer));
  }
  return llvm::join(items, " ");
}

aten::Graph readProgram(const Bytes& bytes, const ImportOptions& options) {
  const ProgramFile file(bytes, NamedData(options.dataFiles));
  ProgramContext context{file, options, DynamicInputs(options)};
  aten::Graph graph;
  std::vector<std::string> metadata;
  llvm::StringSet<> names;
  for (const et::Plan* plan : itemsOf(file.root().plans())) {
    expect(names.insert(plan->name()->str()).second, "two methods have one name");
    if (const std::optional<std::string> value = metadataOf(*plan)) {
      metadata.push_back(concat(plan->name()->str(), " = ", *value));
    } else {
      readPlan(*plan, context, graph);
    }
  }
  refuseUnless(!graph.methods.empty(), "it has no method that computes anything");
  context.inputs.requireAllUsed();
  if (!metadata.empty()) {
    options.note("the methods that only return constants are left out: " +
                 llvm::join(metadata, ", "));
  }
  return graph;
}

aten::Graph readBlob(const Bytes& bytes, const ImportOptions& options) {
  const NamedData data(options.dataFiles);
  aten::Graph graph;
  MethodBuilder b(graph, "forward");
  VulkanGraph delegate(bytes, data, b);
  if (delegate.wasForcedToFp16()) noteForcedFp16(options);
  DynamicInputs dynamic(options);
  std::vector<ValueId> inputs;
  for (const Signature& input : delegate.inputs()) {
    if (!input.dtype) {
      refuse("this delegate takes a size that the rest of its model computes; give the .pte file");
    }
    inputs.push_back(dynamic.add(b, *input.dtype, input.bounds, DynamicInputs::Unknown));
  }
  dynamic.requireAllUsed();
  if (options.dynamic.empty()) {
    options.note(
        "a delegate's blob has only the bounds of its shapes, and is compiled at those; if any "
        "size varies, say which with --dynamic INPUT:DIM");
  }
  const std::vector<ValueId> values = delegate.append(inputs, options.dynamic.empty());
  const std::vector<Signature> outputs = delegate.outputs();
  for (size_t i = 0; i < values.size(); ++i) {
    const std::optional<DType> dtype = outputs[i].dtype;
    b.method().outputs.push_back(
        {concat("output", i), dtype ? b.cast(values[i], *dtype) : values[i]});
  }
  return graph;
}

}  // namespace
}  // namespace executorch

bool isExecuTorchIdentifier(llvm::StringRef identifier) {
  const bool isProgram = identifier.size() == 4 && identifier.take_front(2) == "ET" &&
                         llvm::all_of(identifier.drop_front(2), llvm::isDigit);
  return isProgram || identifier == "VH00" || identifier == "VK00" || identifier == "FT01";
}

Expected<aten::Graph> parseExecuTorchFile(ArrayRef<uint8_t> file, std::shared_ptr<const void> owner,
                                          const ImportOptions& options) {
  const Bytes bytes{file, std::move(owner)};
  if (bytes.hasTag(4, "FT01")) {
    return fail("this is a .ptd file of weights; give the .pte file, and this one as --data");
  }
  if (bytes.hasTag(4, "ET") && !bytes.hasTag(4, "ET12")) {
    return fail("this is ExecuTorch's format ", llvm::toStringRef(file).substr(4, 4),
                ", and vkc reads ET12; upgrade vkc, or export with ExecuTorch 1");
  }
  try {
    return bytes.hasTag(4, "ET12") ? executorch::readProgram(bytes, options)
                                   : executorch::readBlob(bytes, options);
  } catch (const lowering::Refusal& refusal) {
    return fail(refusal.what());
  }
}

}  // namespace vkc
