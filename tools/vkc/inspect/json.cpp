#include "llvm/Support/JSON.h"

#include "tools/vkc/inspect/bundle_facts.h"
#include "tools/vkc/inspect/views.h"

namespace vkc::inspect {
namespace {

using llvm::json::Array;
using llvm::json::Object;
using llvm::json::Value;

/// A name from a file, which need not be UTF-8.
std::string text(llvm::StringRef bytes) {
  return llvm::json::isUTF8(bytes) ? bytes.str() : llvm::json::fixUTF8(bytes);
}
std::string text(const flatbuffers::String* bytes) { return text(textOf(bytes)); }

/// A number if it is one, and otherwise a formula.
Value extent(llvm::StringRef formula) {
  int64_t number = 0;
  return formula.getAsInteger(10, number) ? Value(text(formula)) : Value(number);
}

template <typename Items, typename Convert>
Array map(const Items& items, Convert convert) {
  Array array;
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

void print(Object object, llvm::raw_ostream& out) {
  llvm::json::OStream(out, 2).value(std::move(object));
  out << '\n';
}

Object describeSymbol(llvm::StringRef name, int64_t min, int64_t max) {
  return Object{{"name", text(name)}, {"min", min}, {"max", max}};
}

Array describe(const std::vector<ModelSummary::Tensor>& tensors) {
  return map(tensors, [](const ModelSummary::Tensor& tensor) {
    return Object{{"name", text(tensor.name)},
                  {"type", text(tensor.type)},
                  {"shape", map(tensor.shape, extent)}};
  });
}

Array describeSizes(const vkb::Method& method, const flatbuffers::Vector<uint32_t>& sizes) {
  return map(sizes, [&](uint32_t size) { return extent(formatSize(method, size)); });
}

Object describe(const vkb::Method& method) {
  const auto tensor = [&](const vkb::Tensor* each) {
    Object object{{"name", text(each->name())},
                  {"type", snakeCase(EnumNameElementType(each->type()))},
                  {"shape", describeSizes(method, *each->shape())},
                  {"max_shape", Array(*each->max_shape())}};
    if (each->alias()) object["alias"] = text(each->alias());
    return object;
  };
  const auto symbol = [](const vkb::Symbol* each) {
    return describeSymbol(textOf(each->name()), each->min(), each->max());
  };
  return Object{{"name", text(method.name())},
                {"inputs", map(*method.inputs(), tensor)},
                {"outputs", map(*method.outputs(), tensor)},
                {"symbols", map(*method.symbols(), symbol)},
                {"checks", map(*method.checks(),
                               [](const flatbuffers::String* check) { return text(check); })}};
}

/// The notes of the key "input", which is repeated, make the list "inputs".
Object describe(const Notes& notes) {
  Object object;
  for (const auto& [key, value] : notes) {
    if (key == "input") {
      Value& inputs = object["inputs"];
      if (!inputs.getAsArray()) inputs = Array();
      inputs.getAsArray()->push_back(text(value));
    } else {
      object[text(key)] = extent(value);
    }
  }
  return object;
}

Object describe(const vkb::Requirements& needs) {
  Object object{{"features", featureNames(needs)},
                {"subgroup_size", needs.subgroup_size()},
                {"subgroup_operations", subgroupOperationNames(needs)}};
  for (const auto& [name, used] : limitsOf(needs)) object[name] = used;
  if (needs.matrix_shapes()) {
    object["matrix_shapes"] = map(*needs.matrix_shapes(), [](const vkb::MatrixShape* shape) {
      return Object{{"type", snakeCase(EnumNameMatrixType(shape->type()))},
                    {"m", shape->m()},
                    {"n", shape->n()},
                    {"k", shape->k()}};
    });
  }
  return object;
}

Object describe(const vkb::Program& program, const vkb::Method& method,
                const vkb::Dispatch& dispatch) {
  const vkb::Pipeline& pipeline = *program.pipelines()->Get(dispatch.pipeline());
  const auto binding = [](const vkb::Binding* each) {
    return Object{{"space", snakeCase(EnumNameSpace(each->space()))},
                  {"index", each->index()},
                  {"offset", each->offset()},
                  {"size", each->size()}};
  };
  return Object{
      {"method", text(method.name())},
      {"pipeline", dispatch.pipeline()},
      {"kernel", text(pipeline.name())},
      {"subgroup_size", pipeline.required_subgroup_size()},
      {"operators", map(operatorsOf(dispatch), [](llvm::StringRef name) { return text(name); })},
      {"groups", describeSizes(method, *dispatch.groups())},
      {"bindings", map(*dispatch.bindings(), binding)},
      {"barrier_before", dispatch.barrier_before()},
      {"submit_before", dispatch.submit_before()},
      {"flops", dispatch.flops()},
      {"bytes", dispatch.bytes()},
      {"notes", describe(notesOf(dispatch.notes()))}};
}

Object describe(const vkb::Bundle& bundle, const vkb::Pipeline& pipeline) {
  const vkb::Shader& shader = *bundle.shaders()->Get(pipeline.shader());
  const auto descriptor = [](const vkb::Descriptor* each) {
    return Object{{"type", snakeCase(EnumNameDescriptorType(each->type()))},
                  {"writable", each->writable()}};
  };
  return Object{{"name", text(pipeline.name())},
                {"shader", pipeline.shader()},
                {"required_subgroup_size", pipeline.required_subgroup_size()},
                {"workgroup_size", shader.workgroup_size()},
                {"spirv_bytes", shader.spirv()->size()},
                {"descriptors", map(*shader.descriptors(), descriptor)}};
}

Object describe(const vkb::Bundle& bundle, const vkb::Program& program) {
  Array dispatches, steps;
  for (uint32_t i = 0; i < bundle.methods()->size(); ++i) {
    const auto* own = program.schedules()->Get(i)->steps();
    for (uint32_t k = 0; k < flatbuffers::VectorLength(own); ++k) {
      steps.push_back(Object{{"method", text(bundle.methods()->Get(i)->name())},
                             {"kind", snakeCase(EnumNameStepKind(own->Get(k)->kind()))},
                             {"a", own->Get(k)->a()},
                             {"b", own->Get(k)->b()}});
    }
    for (const vkb::Dispatch* dispatch : *program.schedules()->Get(i)->dispatches()) {
      dispatches.push_back(describe(program, *bundle.methods()->Get(i), *dispatch));
    }
  }
  const auto buffer = [](const vkb::Buffer* each) {
    return Object{{"lifetime", snakeCase(EnumNameLifetime(each->lifetime()))},
                  {"size", each->size()}};
  };
  const auto image = [](const vkb::Image* each) {
    return Object{{"lifetime", snakeCase(EnumNameLifetime(each->lifetime()))},
                  {"format", snakeCase(EnumNameImageFormat(each->format()))},
                  {"width", each->width()},
                  {"height", each->height()}};
  };
  return Object{
      {"name", text(program.name())},
      {"vendor_id", program.vendor_id()},
      {"requirements", describe(*program.requirements())},
      {"arena_bytes", totalBytes(program, vkb::Lifetime::Scratch)},
      {"weight_bytes", totalBytes(program, vkb::Lifetime::Constant)},
      {"state_bytes", totalBytes(program, vkb::Lifetime::State)},
      {"notes", describe(notesOf(program.notes()))},
      {"buffers", map(*program.buffers(), buffer)},
      {"images", map(*program.images(), image)},
      {"pipelines", map(*program.pipelines(),
                        [&](const vkb::Pipeline* each) { return describe(bundle, *each); })},
      {"steps", std::move(steps)},
      {"dispatches", std::move(dispatches)}};
}

}  // namespace

void printJson(const ModelSummary& model, llvm::raw_ostream& out) {
  const auto method = [](const ModelSummary::Method& each) {
    Object operators;
    for (const auto& [name, count] : each.operators) operators[text(name)] = count;
    const auto symbol = [](const ModelSummary::Symbol& it) {
      return describeSymbol(it.name, it.min, it.max);
    };
    return Object{{"name", text(each.name)},
                  {"symbols", map(each.symbols, symbol)},
                  {"inputs", describe(each.inputs)},
                  {"outputs", describe(each.outputs)},
                  {"nodes", each.nodes},
                  {"operators", std::move(operators)}};
  };
  print(Object{{"kind", "model"},
               {"methods", map(model.methods, method)},
               {"states", describe(model.states)},
               {"weight_bytes", model.weightBytes}},
        out);
}

void printJson(const vkb::Bundle& bundle, llvm::raw_ostream& out) {
  print(
      Object{{"kind", "bundle"},
             {"version", bundle.version()},
             {"producer", text(bundle.producer())},
             {"shader_count", bundle.shaders()->size()},
             {"methods",
              map(*bundle.methods(), [](const vkb::Method* each) { return describe(*each); })},
             {"programs", map(*bundle.programs(),
                              [&](const vkb::Program* each) { return describe(bundle, *each); })}},
      out);
}

}  // namespace vkc::inspect
