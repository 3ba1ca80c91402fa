#include "tests/gpu/gpu_check.h"

#include <array>
#include <map>

#include "compiler/codegen/selection.h"
#include "compiler/driver/calibration.h"
#include "compiler/driver/compile.h"
#include "compiler/ir/core/geometry.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "compiler/passes/helpers/arena.h"
#include "compiler/target/target_file.h"
#include "compiler/target/variants.h"
#include "llvm/Support/MathExtras.h"
#include "schema/bundle_generated.h"
#include "tests/runtime/hooks/hooks.h"
#include "tests/support/ir_testing.h"
#include "tests/support/random_graph.h"
#include "tools/vkc/loaded_method.h"
#include "tools/vkc/native_target.h"

namespace vkc {
namespace {

constexpr double kFp32Tolerance = 1e-4;
constexpr double kFp16Tolerance = 1e-2;

void separateTensors(Function& function) {
  std::map<Storage, uint64_t> ends;
  for (Node* node : function.nodes()) {
    if (node->placement.space != Placement::Scratch) continue;
    if (node->primitive == Primitive::Scatter) {
      node->placement = node->operands[0]->source->placement;
    } else {
      uint64_t& end = ends[node->layout->storage];
      node->placement = {Placement::Scratch, 0, end};
      end += llvm::alignTo(Geometry(*node).byteSize(), kBindingAlignment);
    }
  }
}

/// The bytes of the buffer or image that holds a node, from the node's first. It must be a module's
/// only state, or have been placed by separateTensors.
std::vector<uint8_t> readMemory(const LoadedMethod& loaded, const Node& node) {
  const vkb::Program& program =
      *flatbuffers::GetRoot<vkb::Bundle>(loaded.bundle().data())->programs()->Get(0);
  const bool isState = node.placement.space == Placement::State;
  const auto lifetime = isState ? vkb::Lifetime::State : vkb::Lifetime::Scratch;
  const auto offset = static_cast<int64_t>(node.placement.offset);
  const auto holds = llvm::makeVisitor(
      [&](const vkb::Buffer* buffer) { return buffer->lifetime() == lifetime; },
      [&](const vkb::Image* image) {
        return image->lifetime() == lifetime && (isState || image->arena_offset() == offset);
      });
  const auto indexIn = [&](const auto& list) -> uint32_t {
    return llvm::find_if(list, holds) - list.begin();
  };
  const bool isImage = node.layout->storage == Storage::Texture;
  const uint32_t index = isImage ? indexIn(*program.images()) : indexIn(*program.buffers());
  size_t size = 0;
  if (vkc_test_read(loaded.model(), isImage, index, nullptr, &size) == VKC_OK) {
    std::vector<uint8_t> bytes(size);
    if (vkc_test_read(loaded.model(), isImage, index, bytes.data(), &size) == VKC_OK) {
      return {bytes.begin() + (isImage ? 0 : offset), bytes.end()};
    }
  }
  throw std::runtime_error("the GPU's memory could not be read back");
}

/// Works out each address afresh from what layout.h says, and not by Geometry.
std::string faultInPadding(const LoadedMethod& loaded, const Node& node, double fraction) {
  const Shape shape = node.shape.empty() ? Shape{1} : node.shape;
  const unsigned packed = node.layout->packedAxis;
  const int64_t length = valueAt(shape[packed], fraction);
  // Where each live line along the packed axis starts, in elements.
  std::vector<int64_t> starts = {0};
  int64_t stride = static_cast<int64_t>(llvm::alignTo(shape[packed].max(), 4));
  for (unsigned axis = shape.size(); axis-- > 0;) {
    if (axis == packed) continue;
    std::vector<int64_t> more;
    for (int64_t i = 0; i < valueAt(shape[axis], fraction); ++i) {
      for (int64_t start : starts) more.push_back(start + i * stride);
    }
    starts = std::move(more);
    stride *= shape[axis].max();
  }
  if (starts.empty() || length % 4 == 0) return "";

  const std::vector<uint8_t> memory = readMemory(loaded, node);
  const int64_t elementBytes = node.dtype == DType::Bool ? 4 : bitWidth(node.dtype) / 8;
  for (int64_t start : starts) {
    for (int64_t at = start + length; at % 4 != 0; ++at) {
      for (int64_t byte = 0; byte < elementBytes; ++byte) {
        if (memory.at(at * elementBytes + byte) != 0) {
          return concat("the padding of ", describe(node), " is not zero at stored element ", at);
        }
      }
    }
  }
  return "";
}

std::string faultInPadding(const LoadedMethod& loaded, const Module& compiled, double fraction) {
  for (const Node* node : compiled.functions[0].nodes()) {
    const Placement::Space space = node->placement.space;
    if (space == Placement::Scratch || (space == Placement::State && compiled.states.size() == 1)) {
      if (std::string fault = faultInPadding(loaded, *node, fraction); !fault.empty()) return fault;
    }
  }
  return "";
}

/// The weights stay as they were packed, so the named candidates should be of the chosen family.
Error chooseNamedCandidates(Function& function, const Target& target, const GpuCheck& check) {
  bool found = false;
  for (Node* node : function.nodes()) {
    if (!node->isComputed()) continue;
    std::vector<Ranking> rankings = rankKernels(*node, target, variantsOf(target).front());
    for (auto [choice, ranking] : llvm::zip(node->kernel.choices, rankings)) {
      llvm::erase_if(ranking.entries, [&](const Ranking::Entry& entry) {
        return entry.choice.name().find(check.candidateName) == std::string::npos;
      });
      if (ranking.entries.empty()) continue;
      choice = ranking.entries[check.candidate % ranking.entries.size()].choice;
      found = true;
    }
  }
  return found ? Error::success() : fail("no candidate is named '", check.candidateName, "'");
}

CompileOptions optionsFor(const GpuCheck& check) {
  CompileOptions options{.passes = check.passes, .instrumentation = {.verifyEach = true}};
  static const Target kNative = [] {
    Target target = must(nativeTarget());
    // `native` has them only where they are accelerated.
    target.features.integerDotProduct = true;
    return target;
  }();
  Target& target = options.targets.emplace_back(
      check.target == "native" ? kNative : must(loadTarget(check.target)));
  if (check.candidateName.empty()) target.tuning.candidate = check.candidate;
  target.preferences.fewPipelines = check.fewPipelines;
  if (check.mixedDots) {
    target.features.integerDotProduct = false;
    target.features.mixedDotProduct = true;
  }
  target.subgroupSizes =
      target.subgroupSizes.empty() ? target.subgroupSizes : kNative.subgroupSizes;
  const std::vector<uint32_t>& sizes = target.subgroupSizes;
  options.subgroupSize = sizes.empty() ? 0 : sizes.front();
  options.afterPasses = [&check, target](Module& module) -> Error {
    if (check.readPadding) separateTensors(module.functions[0]);
    if (check.tamper) check.tamper(module);
    if (check.candidateName.empty()) return Error::success();
    return chooseNamedCandidates(module.functions[0], target, check);
  };
  return options;
}

Module prepared(Module module, const GpuCheck& check) {
  if (!check.calibrate) return module;
  const Sample sample{0, randomInputs(module.functions[0], 0, 1.0)};
  must(Calibration::run(module, sample)).addTo(module);
  return module;
}

}  // namespace

size_t candidateCount(llvm::function_ref<Module()> makeModule, const GpuCheck& check) {
  const CompileOptions options = optionsFor(check);
  PassOptions passes = options.passes;
  passes.target = options.targets[0];
  Module module = prepared(makeModule(), check);
  llvm::cantFail(runPasses(module, pipeline(), passes));
  size_t count = 0;
  for (const Node* node : module.functions[0].nodes()) {
    if (!node->isComputed()) continue;
    for (const Ranking& ranking :
         rankKernels(*node, passes.target, variantsOf(passes.target).front())) {
      count = std::max(count, ranking.entries.size());
    }
  }
  return count;
}

std::string GpuCheck::name() const {
  constexpr std::array kDims = {"width", "height", "channels"};
  const char* storage = passes.storage == Storage::Texture ? "texture" : "buffer";
  return concat(passes.storage ? storage : "auto", '_',
                passes.packedDim ? kDims.at(*passes.packedDim) : "auto", '_',
                passes.precision == Precision::Fp16 ? "fp16" : "fp32", '_', target);
}

GpuCheck layoutChoice(unsigned number) {
  const unsigned storage = number % 2;
  const unsigned precision = number / 2 % 2;
  const unsigned dim = number / 4 % 3;
  return {.passes = {.precision = precision == 0 ? Precision::Fp32 : Precision::Fp16,
                     .storage = storage == 0 ? Storage::Buffer : Storage::Texture,
                     .packedDim = dim},
          .target = (storage + precision + dim + number / kLayoutChoices) % 2 == 1 ? "native"
                                                                                   : "portable",
          .calibrate = precision == 1 && dim != 1};
}

std::string faultOnGpu(vkc_context* context, llvm::function_ref<Module()> makeModule,
                       const GpuCheck& check) {
  const Module reference = makeModule();
  const Function& function = reference.functions[0];
  Module compiled;
  CompileOptions options = optionsFor(check);
  options.afterCodegen = [&](Module module) { compiled = std::move(module); };
  Expected<std::string> bundle =
      compileToBytes([&]() -> Expected<Module> { return prepared(makeModule(), check); }, options);
  if (!bundle) return toString(bundle.takeError());
  Expected<LoadedMethod> loaded = LoadedMethod::load(context, *bundle, function.name);
  if (!loaded) return toString(loaded.takeError());

  const bool isHalf = check.passes.precision == Precision::Fp16;
  const bool varies = !function.symbols.empty() || !reference.states.empty();
  std::vector<Tensor> states = initialStates(reference);
  uint32_t seed = 0;
  for (double fraction : varies ? std::vector{1.0, 0.0, 0.4, 0.7} : std::vector{1.0}) {
    const std::vector<Tensor> inputs = randomInputs(function, ++seed, fraction);
    const std::vector<Tensor> expected = must(evaluateFunction(function, inputs, states));
    if (vkc_test_poison(loaded->model()) != VKC_OK) return vkc_last_error();
    Expected<std::vector<Tensor>> actual = loaded->run(inputs);
    if (!actual) return toString(actual.takeError());
    std::string faults;
    for (size_t i = 0; i < expected.size(); ++i) {
      std::string fault =
          difference(expected[i], actual->at(i), isHalf ? kFp16Tolerance : kFp32Tolerance);
      if (!fault.empty()) faults += concat(function.outputs[i].name, ": ", fault, '\n');
    }
    if (check.readPadding) faults += faultInPadding(*loaded, compiled, fraction);
    if (!faults.empty()) return concat("in run ", seed, ", ", faults);
  }
  return "";
}

}  // namespace vkc
