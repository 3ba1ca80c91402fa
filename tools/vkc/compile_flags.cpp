#include "tools/vkc/compile_flags.h"

#include <map>

#include "compiler/target/target_file.h"
#include "compiler/target/tuning_file.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Path.h"
#include "tools/vkc/model_inputs.h"
#include "tools/vkc/native_target.h"

namespace vkc {
namespace {

namespace cl = llvm::cl;

constexpr unsigned kLargestGroup = 4096;
constexpr int kFewestBits = 3;
constexpr int kMostBits = 9;

bool isModel(llvm::StringRef path) {
  const std::string extension = llvm::sys::path::extension(path).lower();
  return extension == ".fb" || extension == ".pte" || extension == ".vkir";
}

}  // namespace

CompileFlags::CompileFlags(Command& command, llvm::StringRef fallbackTarget)
    : ImportFlags(command),
      targets_("target", cl::sub(command), cl::value_desc("NAME|FILE.json"),
               cl::desc("default (runs everywhere), portable, adreno, mali, xclipse, powervr,\n"
                        "apple, nvidia, native (this GPU) or a target file. May be repeated")),
      fallbackTarget_(fallbackTarget),
      tuning_("tuning", cl::sub(command), cl::value_desc("tuning.json"),
              cl::desc("Use the configurations that `vkc tune` found fastest")),
      precision_("precision", cl::sub(command), cl::init(Precision::Graph),
                 cl::desc("The type of floating tensors (default: the graph's own)"),
                 cl::values(clEnumValN(Precision::Fp32, "fp32", "32 bits"),
                            clEnumValN(Precision::Fp16, "fp16",
                                       "16 bits; inputs and outputs keep their types"))),
      keepFp32_("keep-fp32", cl::sub(command), cl::value_desc("MODULE"), cl::CommaSeparated,
                cl::desc("A submodule or a buffer that --precision fp16 and --quantize leave\n"
                         "alone, such as lm_head or 'layers.*.mlp'. May be repeated")),
      noHalfArithmetic_("no-fp16-arithmetic", cl::sub(command),
                        cl::desc("With --precision fp16, store halves but compute in fp32")),
      calibration_("calibrate", cl::sub(command), cl::value_desc("[METHOD:][name=]x.npy..."),
                   cl::desc("Sample inputs, from which --precision fp16 learns what to keep in\n"
                            "fp32. Each sample is one file for each input")),
      moreFiles_(cl::Positional, cl::Hidden, cl::sub(command)),
      quantize_("quantize", cl::sub(command), cl::init(Quantization::None),
                cl::desc("Store the weights of linear layers and embeddings as integers"),
                cl::values(clEnumValN(Quantization::Q8, "q8",
                                      "8 bits, a scale for each channel; convolutions too"),
                           clEnumValN(Quantization::Q4, "q4", "4 bits, a scale for each group"),
                           clEnumValN(Quantization::Dq8Q4, "dq8q4",
                                      "The same, with 8-bit activations on integer dot products"))),
      groupSize_("group-size", cl::sub(command), cl::value_desc("N"),
                 cl::init(PassOptions().groupSize),
                 cl::desc("The 4-bit weights that share a scale (default: 32)")),
      bits_("bits", cl::sub(command), cl::value_desc("B"),
            cl::desc("Quantise to B bits a weight on average, scales included, such as 4.5.\n"
                     "Each tensor gets 3 to 8 bits, where they do most good")),
      narrowIo_("narrow-io", cl::sub(command),
                cl::desc("Keep inputs and outputs of one or two bytes in their own type, in\n"
                         "mapped memory and in an app's buffers, and not in 32 bits")),
      fewPipelines_("few-pipelines", cl::sub(command),
                    cl::desc("Give layers of one kind a general shader. The first start has\n"
                             "fewer to compile, and each run is slower")),
      storage_("storage", cl::sub(command), cl::init(StorageFlag::Auto),
               cl::desc("Where tensors are kept, as far as the target's limits allow"),
               cl::values(clEnumValN(StorageFlag::Auto, "auto", "Chosen for each tensor (default)"),
                          clEnumValN(StorageFlag::Buffer, "buffer", "Storage buffers"),
                          clEnumValN(StorageFlag::Texture, "texture", "2-D images"))),
      packedDim_("packed-dim", cl::sub(command), cl::init(PackedDim::Auto),
                 cl::desc("The dimension that is stored in vectors of four"),
                 cl::values(clEnumValN(PackedDim::Auto, "auto", "Chosen for each tensor (default)"),
                            clEnumValN(PackedDim::Width, "width", "The last"),
                            clEnumValN(PackedDim::Height, "height", "The last but one"),
                            clEnumValN(PackedDim::Channels, "channels", "The last but two"))),
      subgroupSize_("subgroup-size", cl::sub(command), cl::value_desc("N"),
                    cl::desc("Build only the program pinned to N; 0 is the one without subgroups")),
      memoryLimit_("memory-limit", cl::sub(command), cl::value_desc("MIB"),
                   cl::desc("The most GPU memory, weights, inputs and outputs included. Large\n"
                            "tensors are computed in bands to keep to it")),
      noFuse_("no-fuse", cl::sub(command), cl::Hidden,
              cl::desc("Give each node a dispatch of its own")),
      timePasses_("time-passes", cl::sub(command),
                  cl::desc("Print each pass and its seconds to stderr")),
      printAfter_("print-after", cl::sub(command), cl::value_desc("PASS"), cl::CommaSeparated,
                  cl::desc("Print the IR to stderr after this pass, or after 'all'")),
      verifyEach_("verify-each", cl::sub(command), cl::Hidden,
                  cl::desc("Verify the IR after each pass")) {}

Expected<CompileOptions> CompileFlags::options() const {
  for (size_t i = 0; i < moreFiles_.size(); ++i) {
    if (fileListBefore(moreFiles_.getPosition(i)) == nullptr || isModel(moreFiles_[i])) {
      return failUsage("what is ", moreFiles_[i],
                       "? Give one model, and after it any flag that takes several files");
    }
  }
  CompileOptions options;
  if (subgroupSize_.getNumOccurrences() > 0) {
    const unsigned size = subgroupSize_;
    if (size != 0 && (!llvm::isPowerOf2_32(size) || size < 4 || size > 128)) {
      return failUsage("--subgroup-size must be 4, 8, 16, 32, 64, 128 or 0, not ", size);
    }
    options.subgroupSize = size;
  }
  if (memoryLimit_.getNumOccurrences() > 0) options.memoryLimit = uint64_t{memoryLimit_} << 20;
  if (bits_.getNumOccurrences() > 0) {
    if (quantize_ != Quantization::None) return failUsage("give --bits or --quantize, not both");
    const bool isInRange = bits_ >= kFewestBits && bits_ <= kMostBits;
    if (!isInRange) {
      return failUsage("--bits must be from ", kFewestBits, " to ", kMostBits,
                       ": integers take 3 to 8 bits, and their scales about 0.3 more");
    }
    options.passes.bits = bits_;
  }
  if (groupSize_.getNumOccurrences() > 0 &&
      (quantize_ == Quantization::None || quantize_ == Quantization::Q8)) {
    return failUsage("--group-size needs --quantize q4 or dq8q4");
  }
  if (groupSize_ == 0 || groupSize_ % 8 != 0 || groupSize_ > kLargestGroup) {
    return failUsage("--group-size must be a multiple of 8 up to ", kLargestGroup, ", not ",
                     groupSize_.getValue());
  }
  for (const std::string& name : printAfter_) {
    if (name == "all") continue;
    if (Error error = findPass(name).takeError()) return failUsage(toString(std::move(error)));
  }
  options.instrumentation = {timePasses_, {printAfter_.begin(), printAfter_.end()}, verifyEach_};

  std::vector<std::string> names(targets_.begin(), targets_.end());
  if (names.empty() && !fallbackTarget_.empty()) names.push_back(fallbackTarget_.str());
  if (Error error = findTargets(names).moveInto(options.targets)) return error;
  if (options.targets.empty() && (fewPipelines_ || !tuning_.empty()))
    options.targets.push_back(defaultTarget());
  for (Target& target : options.targets) target.preferences.fewPipelines = fewPipelines_;
  if (!tuning_.empty()) {
    Expected<Tuning> tuning = loadTuning(tuning_);
    if (!tuning) return tuning.takeError();
    for (Target& target : options.targets) target.tuning = *tuning;
  }
  PassOptions& passes = options.passes;
  passes.target = options.targets.empty() ? defaultTarget() : options.targets.front();
  passes.precision = precision_;
  passes.keepFp32.assign(keepFp32_.begin(), keepFp32_.end());
  passes.halfArithmetic = !noHalfArithmetic_;
  passes.note = [this](const std::string& text) { sayOnce("note", text); };
  passes.warn = [this](const std::string& text) { sayOnce("warning", text); };
  if (precision_ != Precision::Fp16) {
    if (noHalfArithmetic_)
      passes.warn("--no-fp16-arithmetic changes nothing without --precision fp16");
    if (calibrates()) passes.warn("--calibrate changes nothing without --precision fp16");
    if (!keepFp32_.empty() && quantize_ == Quantization::None && !passes.bits) {
      passes.warn("--keep-fp32 changes nothing without --precision fp16 or --quantize");
    }
  }
  passes.quantization = quantize_;
  passes.groupSize = groupSize_;
  if (storage_ != StorageFlag::Auto) {
    passes.storage = storage_ == StorageFlag::Buffer ? Storage::Buffer : Storage::Texture;
  }
  if (packedDim_ != PackedDim::Auto)
    passes.packedDim = static_cast<unsigned>(packedDim_.getValue());
  passes.fuse = !noFuse_;
  passes.narrowIo = narrowIo_;
  return options;
}

const cl::list<std::string>* CompileFlags::fileListBefore(unsigned position) const {
  const cl::list<std::string>* nearest = nullptr;
  unsigned nearestPosition = 0;
  for (const cl::list<std::string>* flag : fileLists_) {
    for (size_t i = 0; i < flag->size(); ++i) {
      if (flag->getPosition(i) < nearestPosition || flag->getPosition(i) > position) continue;
      nearest = flag;
      nearestPosition = flag->getPosition(i);
    }
  }
  return nearest;
}

std::vector<std::string> CompileFlags::filesOf(const cl::list<std::string>& flag) const {
  std::multimap<unsigned, std::string> byPosition;
  for (size_t i = 0; i < flag.size(); ++i) byPosition.emplace(flag.getPosition(i), flag[i]);
  for (size_t i = 0; i < moreFiles_.size(); ++i) {
    const unsigned position = moreFiles_.getPosition(i);
    if (fileListBefore(position) == std::addressof(flag))
      byPosition.emplace(position, moreFiles_[i]);
  }
  const auto files = llvm::make_second_range(byPosition);
  return {files.begin(), files.end()};
}

Expected<std::vector<Sample>> CompileFlags::readCalibration(const Module& module,
                                                            std::string method) const {
  std::vector<std::pair<std::string, std::vector<std::string>>> groups;
  for (const std::string& word : filesOf(calibration_)) {
    const llvm::StringRef prefix = llvm::StringRef(word).split(':').first;
    const bool namesMethod =
        prefix != word &&
        llvm::any_of(module.functions, [&](const Function& each) { return each.name == prefix; });
    if (namesMethod) method = prefix.str();
    if (groups.empty() || groups.back().first != method) groups.emplace_back().first = method;
    groups.back().second.push_back(word.substr(namesMethod ? prefix.size() + 1 : 0));
  }
  std::vector<Sample> samples;
  for (const auto& [name, files] : groups) {
    Expected<unsigned> function = findMethod(module, name);
    if (!function) return function.takeError();
    auto read = readSamples(module.functions[*function], files);
    if (!read) return read.takeError();
    for (std::vector<Tensor>& inputs : *read) samples.push_back({*function, std::move(inputs)});
  }
  return samples;
}

Expected<Module> CompileFlags::loadModule(llvm::StringRef path, const std::string& method) const {
  Expected<Module> module = ImportFlags::loadModule(path);
  if (!module || !calibrates()) return module;
  if (!calibrated_) {
    Expected<std::vector<Sample>> samples = readCalibration(*module, method);
    Expected<Calibration> calibration =
        samples ? Calibration::run(*module, *samples) : samples.takeError();
    if (!calibration) return fail("--calibrate: ", toString(calibration.takeError()));
    calibrated_ = std::move(*calibration);
  }
  calibrated_->addTo(*module);
  return module;
}

}  // namespace vkc
