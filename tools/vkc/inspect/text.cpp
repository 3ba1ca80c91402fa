#include "compiler/support/error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "schema/image_header.h"
#include "tools/vkc/inspect/bundle_facts.h"
#include "tools/vkc/inspect/views.h"

namespace vkc::inspect {
namespace {

using llvm::raw_ostream;

void printTensors(llvm::StringRef kind, const std::vector<ModelSummary::Tensor>& tensors,
                  raw_ostream& out) {
  for (const ModelSummary::Tensor& tensor : tensors) row(out, kind) << tensor.text() << '\n';
}

void printSymbol(llvm::StringRef name, int64_t min, int64_t max, raw_ostream& out) {
  const bool isBounded = max < INT32_MAX || min != 0;
  row(out, "symbol") << name << (isBounded ? concat(" from ", min, " to ", max) : " is not bounded")
                     << '\n';
}

void printMethod(const vkb::Method& method, raw_ostream& out) {
  out << "\nMethod " << textOf(method.name()) << '\n';
  for (const vkb::Symbol* symbol : *method.symbols())
    printSymbol(textOf(symbol->name()), symbol->min(), symbol->max(), out);
  for (const auto& [kind, tensors] :
       {std::pair("input", method.inputs()), std::pair("output", method.outputs())}) {
    for (const vkb::Tensor* tensor : *tensors) {
      row(out, kind) << formatTensor(method, *tensor);
      if (tensor->alias()) out << ", also named " << textOf(tensor->alias());
      if (tensor->narrow()) out << ", narrow";
      if (tensor->is_image() && tensor->max_shape()->size() == 1) {
        out << ", an image of up to "
            << tensor->max_shape()->Get(0) - sizeof(vkb::ImageHeader) / sizeof(int32_t)
            << " pixels";
      }
      out << '\n';
    }
  }
  for (const flatbuffers::String* check : *method.checks())
    row(out, "fails if") << textOf(check) << '\n';
}

void printProgramLine(const vkb::Program& program, raw_ostream& out) {
  size_t dispatches = 0;
  for (const vkb::Schedule* schedule : *program.schedules())
    dispatches += schedule->dispatches()->size();
  out << "  " << llvm::left_justify(textOf(program.name()), 32) << ' ' << dispatches
      << " dispatches, " << program.pipelines()->size() << " pipelines, arena "
      << formatBytes(totalBytes(program, vkb::Lifetime::Scratch)) << ", weights "
      << formatBytes(totalBytes(program, vkb::Lifetime::Constant)) << '\n';
}

void printRequirements(const vkb::Requirements& needs, raw_ostream& out) {
  const std::vector<std::string> features = featureNames(needs);
  row(out, "features") << (features.empty() ? "none" : llvm::join(features, ", ")) << '\n';
  if (needs.subgroup_size() != 0) {
    row(out, "subgroups") << "pinned to " << needs.subgroup_size() << ", with "
                          << llvm::join(subgroupOperationNames(needs), ", ") << " operations\n";
  }
  for (const auto& [name, used] : limitsOf(needs)) {
    if (used != 0) row(out, "needs") << name << ' ' << used << '\n';
  }
}

void printMemory(const vkb::Program& program, raw_ostream& out) {
  out << "\nMemory\n";
  for (uint32_t i = 0; i < program.buffers()->size(); ++i) {
    const vkb::Buffer& buffer = *program.buffers()->Get(i);
    row(out, concat("buffer ", i)) << snakeCase(EnumNameLifetime(buffer.lifetime())) << ", "
                                   << formatBytes(buffer.size()) << '\n';
  }
  for (uint32_t i = 0; i < program.images()->size(); ++i) {
    const vkb::Image& image = *program.images()->Get(i);
    row(out, concat("image ", i)) << snakeCase(EnumNameLifetime(image.lifetime())) << ", "
                                  << image.width() << " x " << image.height() << ' '
                                  << snakeCase(EnumNameImageFormat(image.format()));
    if (image.arena_offset() >= 0) out << ", at " << image.arena_offset();
    out << '\n';
  }
  for (const auto& [key, value] : notesOf(program.notes())) row(out, key) << value << '\n';
}

/// Prints the steps from `next` on that the runtime takes before dispatch `number`.
void printSteps(const vkb::Method& method, const vkb::Schedule& schedule, unsigned number,
                uint32_t& next, raw_ostream& out) {
  for (; next < flatbuffers::VectorLength(schedule.steps()); ++next) {
    const vkb::Step& step = *schedule.steps()->Get(next);
    if (step.kind() == vkb::StepKind::Run) {
      if (number < step.b()) return;
    } else if (step.kind() == vkb::StepKind::Read) {
      out << "  -- wait, and read " << textOf(method.symbols()->Get(step.a())->name()) << '\n';
    } else if (step.kind() == vkb::StepKind::Repeat) {
      out << "  -- end of loop " << step.a() << '\n';
    } else {
      const vkb::Loop& loop = *method.loops()->Get(step.a());
      out << "  -- loop " << step.a() << ": " << formatSize(method, loop.trips()) << " trips";
      if (loop.again() >= 0) out << ", then more while it asks, up to " << loop.limit();
      out << '\n';
    }
  }
}

void printSchedule(const vkb::Program& program, const vkb::Method& method,
                   const vkb::Schedule& schedule, raw_ostream& out) {
  constexpr unsigned kIndent = 7;
  out << "\nDispatches of " << textOf(method.name()) << '\n';
  unsigned number = 0, conversions = 0;
  uint32_t step = 0;
  for (const vkb::Dispatch* dispatch : *schedule.dispatches()) {
    printSteps(method, schedule, number, step, out);
    const vkb::Pipeline& pipeline = *program.pipelines()->Get(dispatch->pipeline());
    if (dispatch->submit_before()) out << "  -- submission\n";
    if (dispatch->barrier_before()) out << "  -- barrier\n";
    for (uint32_t i = 0; i < flatbuffers::VectorLength(dispatch->discards()); ++i) {
      out << "  -- discard image " << dispatch->discards()->Get(i) << '\n';
    }
    out << llvm::format_decimal(number++, 5) << "  " << textOf(pipeline.name()) << ", "
        << formatSizes(method, *dispatch->groups(), " x ") << " groups, shader "
        << pipeline.shader();
    if (pipeline.required_subgroup_size() != 0)
      out << ", subgroups of " << pipeline.required_subgroup_size();
    out << '\n';
    if (const auto operators = operatorsOf(*dispatch); !operators.empty()) {
      row(out, "operators", kIndent) << llvm::join(operators, ", ") << '\n';
    }
    for (const auto& [key, value] : notesOf(dispatch->notes())) {
      row(out, key, kIndent) << value << '\n';
      conversions += key == "conversion";
    }
    std::vector<std::string> bindings;
    for (const vkb::Binding* binding : *dispatch->bindings())
      bindings.push_back(formatBinding(program, *binding));
    row(out, "bindings", kIndent) << llvm::join(bindings, "; ") << '\n';
  }
  printSteps(method, schedule, number, step, out);
  out << "  Dispatches that only convert a layout: " << conversions << '\n';
}

}  // namespace

void printDetails(const ModelSummary& model, raw_ostream& out) {
  if (!model.states.empty()) out << "\nState\n";
  printTensors("state", model.states, out);
  for (const ModelSummary::Method& method : model.methods) {
    out << "\nMethod " << method.name << ", " << method.nodes << " nodes\n";
    for (const ModelSummary::Symbol& symbol : method.symbols)
      printSymbol(symbol.name, symbol.min, symbol.max, out);
    printTensors("input", method.inputs, out);
    printTensors("output", method.outputs, out);
    for (const auto& [name, count] : method.operators)
      row(out, concat(count, " x")) << name << '\n';
  }
}

void printDetails(const vkb::Bundle& bundle, const vkb::Program& program, raw_ostream& out) {
  for (const vkb::Method* method : *bundle.methods()) printMethod(*method, out);
  out << "\nPrograms, best first\n";
  for (const vkb::Program* each : *bundle.programs()) printProgramLine(*each, out);

  out << "\nProgram " << textOf(program.name()) << '\n';
  printRequirements(*program.requirements(), out);
  printMemory(program, out);
  for (uint32_t i = 0; i < bundle.methods()->size(); ++i) {
    printSchedule(program, *bundle.methods()->Get(i), *program.schedules()->Get(i), out);
  }
}

}  // namespace vkc::inspect
