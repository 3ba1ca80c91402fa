// Gives the method its inputs and outputs, and words the errors that concern the whole model.

#include "compiler/import/onnx/onnx.h"

#include "compiler/import/constant_inputs.h"
#include "compiler/import/onnx/caches.h"
#include "compiler/import/onnx/dimensions.h"
#include "compiler/import/onnx/outline.h"
#include "compiler/import/onnx/translator.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

namespace vkc {
namespace onnx {
namespace {

DType typeOfInput(const ValueInfoProto& input) {
  refuseUnless(input.type != nullptr, "only a tensor can be an input");
  return computableType(*input.type);
}

/// An input that has an initializer is a weight.
Translator::Inputs addInputs(const GraphProto& graph, const ImportOptions& options, GraphBuilder& b,
                             Dimensions& dimensions, Caches& caches, Translator& translator) {
  Translator::Inputs values;
  std::vector<std::string> names;
  for (const ValueInfoProto& input : graph.inputs) {
    names.push_back(input.name.str());
    const auto given = options.constants.find(names.back());
    if (given == options.constants.end()) continue;
    dimensions.fix(input, given->second);
    values[input.name] = b.constant(constantOfType(input.name, given->second, typeOfInput(input)));
  }
  requireConstantsNameInputs(options, names);

  llvm::DenseSet<StringRef> weights;
  for (const TensorProto& initializer : graph.initializers) weights.insert(initializer.name);
  for (const ValueInfoProto& input : graph.inputs) {
    if (weights.count(input.name) != 0 || !values.try_emplace(input.name).second) continue;
    if (caches.has(input.name)) continue;
    translator.attempt(concat("input '", input.name, "'"), [&] {
      const DType dtype = typeOfInput(input);
      values[input.name] = b.addInput(input.name, dtype, dimensions.shapeOf(input, b.method()));
    });
  }
  if (!caches.empty()) {
    b.setOrigin({.name = "caches"});
    translator.attempt("its key-value caches", [&] { caches.addPasts(b, dimensions, values); });
  }
  return values;
}

void addOutput(GraphBuilder& b, const ValueInfoProto& declared, const Value& value) {
  refuseUnless(value.builder != nullptr, "only a tensor can be an output");
  computableType(value.type());
  const ElementType& wanted = declared.type != nullptr ? *declared.type : elementType(0);
  refuseUnless(&wanted == &elementType(0) || &wanted == &value.type(), "the file declares it as ",
               wanted.name, ", but its nodes give ", value.type().name);
  b.method().outputs.push_back({declared.name.str(), value.id});
}

std::string describeProblems(const std::vector<std::string>& problems) {
  return concat("cannot compile ", problems.size(), problems.size() == 1 ? " node" : " nodes",
                " of the graph:\n  ", llvm::join(problems, "\n  "),
                "\n`vkc ops --onnx` lists the supported operators and their limits.");
}

/// Appends a method to `graph`.
void translateMethod(const ModelProto& model, const ImportOptions& options, Dimensions& dimensions,
                     Caches& caches, aten::Graph& graph) {
  GraphBuilder b(graph);
  Translator translator(model, b, dimensions);
  const std::vector<std::optional<Value>> outputs =
      translator.run(addInputs(model.graph, options, b, dimensions, caches, translator));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ValueInfoProto& declared = model.graph.outputs[i];
    if (!outputs[i]) continue;
    translator.attempt(concat("output '", declared.name, "'"), [&] {
      if (caches.has(declared.name)) return caches.update(b, declared.name, *outputs[i]);
      addOutput(b, declared, *outputs[i]);
    });
  }

  const std::vector<std::string>& problems = translator.problems();
  if (dimensions.areMissing()) {
    // The other refusals may be due to the bounds that were guessed.
    translator.listOnlyUnknownOperators();
    refuse(problems.empty() ? "" : describeProblems(problems) + "\nBesides, ",
           dimensions.describeMissing());
  }
  if (!problems.empty()) refuse(describeProblems(problems));
  b.finish();
}

/// One token at a time takes other kernels than a prompt does, so it gets a method of its own.
void addDecodeMethod(const ModelProto& model, ImportOptions options, Caches& caches,
                     aten::Graph& graph) {
  const std::string name = caches.newTokensIn(graph.methods[0]);
  const auto flag = llvm::find_if(options.dimensions,
                                  [&](const DimensionBounds& each) { return each.name == name; });
  if (flag == options.dimensions.end() || flag->range.min > 1) return;
  flag->range = {1, 1};
  Dimensions dimensions(options);
  translateMethod(model, options, dimensions, caches, graph);
  graph.methods.back().name = "decode";
}

aten::Graph translateModel(const ModelProto& model, const ImportOptions& options) {
  const auto standard = model.opsets.find("");
  if (standard != model.opsets.end() && standard->second > kNewestOpset) {
    refuse("it uses opset ", standard->second, ", and vkc reads up to ", kNewestOpset,
           "; upgrade vkc, or convert the model with onnx.version_converter");
  }
  refuseUnless(!model.graph.outputs.empty(), "its graph has no output");
  Dimensions dimensions(options);
  Caches caches(model.graph, options);
  if (caches.areUnsized()) {
    aten::Graph trial;
    translateMethod(model, options, dimensions, caches, trial);
    refuseUnless(!caches.areUnsized(), "the heads of its key-value caches have no fixed size");
  }
  aten::Graph graph;
  translateMethod(model, options, dimensions, caches, graph);
  dimensions.requireAllUsed();
  if (!caches.empty()) {
    options.note("its past and present caches are state, so they are not inputs or outputs");
    addDecodeMethod(model, options, caches, graph);
  }
  return graph;
}

}  // namespace
}  // namespace onnx

bool looksLikeOnnx(llvm::StringRef path, llvm::StringRef contents) {
  constexpr char kIrVersionField = 0x08;
  return !contents.empty() &&
         (contents[0] == kIrVersionField || llvm::sys::path::extension(path).lower() == ".onnx");
}

Expected<aten::Graph> parseOnnxFile(const Bytes& file, llvm::StringRef path,
                                    const ImportOptions& options) {
  try {
    const onnx::ModelProto model = onnx::parseModel(file, path);
    return options.isForInspection ? onnx::outlineOf(model, options)
                                   : onnx::translateModel(model, options);
  } catch (const lowering::Refusal& refusal) {
    return fail(refusal.what());
  }
}

std::vector<SupportedOperator> supportedOnnxOperators() {
  std::vector<SupportedOperator> operators;
  for (const auto& [name, entry] : onnx::OperatorTable::get().entries()) {
    operators.push_back({name, entry.limits.str()});
  }
  return operators;
}

std::vector<std::string> generalOnnxLimits() {
  return {
      concat("Opsets from ", onnx::kOldestOpset, " to ", onnx::kNewestOpset,
             ", and local functions."),
      "Types: bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32 and float64.",
      "Weights and quantised tensors may also be int2, uint2, int4, uint4, uint16 or uint32.",
      "float64 is computed in 32 bits. An int64 input or output beyond 32 bits fails the run.",
      "Inputs and outputs are tensors, of at most 8 dimensions and fewer than 2^31 elements.",
      "An input that gives axes, steps or scales must be a constant; --constant makes it one.",
      "A size that comes from data needs bounds, which --dim gives.",
  };
}

}  // namespace vkc
