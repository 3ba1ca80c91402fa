// The summary that `vkc inspect` opens with. It fits 24 lines of 100 columns, whatever the model.
#include "compiler/support/error.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "tools/vkc/inspect/bundle_facts.h"
#include "tools/vkc/inspect/views.h"

namespace vkc::inspect {
namespace {

using llvm::raw_ostream;
using Items = std::vector<std::string>;
using Counts = std::map<std::string, unsigned>;

constexpr size_t kMostMethods = 3;
constexpr size_t kLargestDispatches = 3;
/// What a row has room for, after its key and before "and 12345 more".
constexpr size_t kListColumns = 70;

/// One line with as many of `items` as fit.
void printList(llvm::StringRef key, const Items& items, raw_ostream& out) {
  std::string text = items.empty() ? "none" : items.front();
  if (text.size() > kListColumns) {
    size_t end = kListColumns - 3;
    while ((text[end] & 0xc0) == 0x80 && end > 0) --end;  // Inside a UTF-8 character.
    text = text.substr(0, end) + "...";
  }
  size_t shown = 1;
  while (shown < items.size() && text.size() + 2 + items[shown].size() <= kListColumns) {
    text += ", " + items[shown++];
  }
  row(out, key) << text;
  if (shown < items.size()) out << " and " << items.size() - shown << " more";
  out << '\n';
}

Items mostFrequentFirst(const Counts& counts) {
  std::vector<std::pair<std::string, unsigned>> sorted(counts.begin(), counts.end());
  llvm::stable_sort(sorted, [](const auto& a, const auto& b) { return a.second > b.second; });
  Items items;
  for (const auto& [name, count] : sorted) items.push_back(concat(count, " ", name));
  return items;
}

template <typename Tensors, typename Format>
Items formatEach(const Tensors& tensors, Format format) {
  Items items;
  for (const auto& tensor : tensors) items.push_back(format(tensor));
  return items;
}

void printMethodsLeft(size_t count, raw_ostream& out) {
  if (count > kMostMethods) row(out, "methods") << count - kMostMethods << " more\n";
}

std::string formatFlops(uint64_t flops) {
  if (flops < 100'000) return concat(flops, " FLOP");
  const bool isLarge = flops >= 1'000'000'000;
  return concat(llvm::format("%.1f", static_cast<double>(flops) / (isLarge ? 1e9 : 1e6)),
                isLarge ? " GFLOP" : " MFLOP");
}

llvm::StringRef noteOf(const vkb::Dispatch& dispatch, llvm::StringRef wanted) {
  for (const auto& [key, value] : notesOf(dispatch.notes())) {
    if (key == wanted) return value;
  }
  return "";
}

void printMethod(const vkb::Method& method, const vkb::Schedule& schedule, raw_ostream& out) {
  uint64_t flops = 0;
  uint64_t bytes = 0;
  for (const vkb::Dispatch* dispatch : *schedule.dispatches()) {
    flops += dispatch->flops();
    bytes += dispatch->bytes();
  }
  printList("method",
            {textOf(method.name()).str(), concat(schedule.dispatches()->size(), " dispatches"),
             formatFlops(flops), formatBytes(bytes) + " moved"},
            out);
  const auto format = [&](const vkb::Tensor* tensor) { return formatTensor(method, *tensor); };
  printList("  takes", formatEach(*method.inputs(), format), out);
  printList("  gives", formatEach(*method.outputs(), format), out);
}

void printDispatches(const vkb::Program& program, raw_ostream& out) {
  std::vector<const vkb::Dispatch*> dispatches;
  Counts primitives;
  for (const vkb::Schedule* schedule : *program.schedules()) {
    for (const vkb::Dispatch* dispatch : *schedule->dispatches()) {
      dispatches.push_back(dispatch);
      ++primitives[noteOf(*dispatch, "primitive").str()];
    }
  }
  printList("dispatches", mostFrequentFirst(primitives), out);
  llvm::stable_sort(dispatches,
                    [](const auto* a, const auto* b) { return a->flops() > b->flops(); });
  dispatches.resize(std::min(dispatches.size(), kLargestDispatches));
  for (const vkb::Dispatch* dispatch : dispatches) {
    const llvm::StringRef module = noteOf(*dispatch, "module");
    const std::string line =
        concat(formatFlops(dispatch->flops()), module.empty() ? "" : " in module ", module, ": ",
               textOf(program.pipelines()->Get(dispatch->pipeline())->name()));
    printList(dispatch == dispatches.front() ? "most work" : "", {line}, out);
  }
}

}  // namespace

void printOverview(const ModelSummary& model, raw_ostream& out) {
  out << "Model with " << formatBytes(model.weightBytes) << " of weights\n";
  const auto format = [](const ModelSummary::Tensor& tensor) { return tensor.text(); };
  for (const ModelSummary::Method& method :
       llvm::ArrayRef<ModelSummary::Method>(model.methods).take_front(kMostMethods)) {
    printList("method", {method.name, concat(method.nodes, " nodes")}, out);
    printList("  takes", formatEach(method.inputs, format), out);
    printList("  gives", formatEach(method.outputs, format), out);
    printList("  calls", mostFrequentFirst(method.operators), out);
  }
  printMethodsLeft(model.methods.size(), out);
  printList("states", formatEach(model.states, format), out);
}

void printOverview(const vkb::Bundle& bundle, const vkb::Program& program, raw_ostream& out) {
  out << "Bundle of format " << bundle.version() << " from " << textOf(bundle.producer())
      << ", with " << bundle.shaders()->size() << " shaders\n";
  const auto name = [](const vkb::Program* each) { return textOf(each->name()).str(); };
  printList("programs", formatEach(*bundle.programs(), name), out);
  printList("shown", {name(&program), concat(program.pipelines()->size(), " pipelines")}, out);
  printList("features", featureNames(*program.requirements()), out);
  printList("GPU memory",
            {formatBytes(totalBytes(program, vkb::Lifetime::Constant)) + " of weights",
             formatBytes(totalBytes(program, vkb::Lifetime::Scratch)) + " of activations",
             formatBytes(totalBytes(program, vkb::Lifetime::State)) + " of state"},
            out);
  for (uint32_t i = 0; i < std::min<size_t>(bundle.methods()->size(), kMostMethods); ++i) {
    printMethod(*bundle.methods()->Get(i), *program.schedules()->Get(i), out);
  }
  printMethodsLeft(bundle.methods()->size(), out);
  printDispatches(program, out);
  row(out, "self-test") << (flatbuffers::VectorLength(bundle.known_answers()) > 0 ? "yes" : "no")
                        << '\n';
}

}  // namespace vkc::inspect
