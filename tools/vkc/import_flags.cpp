#include "tools/vkc/import_flags.h"

#include "compiler/ir/text/parse.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "runtime-lite/tools/npy.h"
#include "tools/vkc/loaded_method.h"
#include "tools/vkc/runtime_flags.h"

namespace vkc {

namespace cl = llvm::cl;

namespace {

Error addDimension(llvm::StringRef text, ImportOptions& options) {
  Expected<DimensionBounds> bounds = DimensionBounds::parse(text);
  if (!bounds) return failUsage(toString(bounds.takeError()));
  for (const DimensionBounds& earlier : options.dimensions) {
    if (earlier.name == bounds->name) return failUsage("--dim ", earlier.name, " is given twice");
  }
  options.dimensions.push_back(std::move(*bounds));
  return Error::success();
}

Error addConstant(llvm::StringRef text, ImportOptions& options) {
  const auto [name, file] = text.split('=');
  if (name.empty() || file.empty())
    return failUsage("--constant takes NAME=FILE.npy, not '", text, "'");
  lite::HostTensor array;
  if (Error error = errorOf(lite::readNpy(file.str(), array))) return error;
  Tensor tensor(dtypeOf(array.dtype), array.shape);
  llvm::copy(array.bytes, tensor.mutableBytes().begin());
  if (options.constants.emplace(name, tensor).second) return Error::success();
  return failUsage("--constant ", name, " is given twice");
}

}  // namespace

ImportFlags::ImportFlags(Command& command)
    : data_("data", cl::sub(command), cl::value_desc("FILE.ptd"),
            cl::desc("Weights that an ExecuTorch model keeps apart. May be repeated")),
      dynamic_("dynamic", cl::sub(command), cl::value_desc("INPUT:DIM[=NAME]"),
               cl::desc("A size of an ExecuTorch model that varies, such as 0:1=length.\n"
                        "Sizes of one name are equal. May be repeated")),
      dimensions_("dim", cl::sub(command), cl::value_desc("NAME=N|NAME=MIN:MAX"),
                  cl::desc("Fix or bound a dimension of an ONNX model, such as length=1:512.\n"
                           "INPUT:AXIS names one that has no name. May be repeated")),
      constants_("constant", cl::sub(command), cl::value_desc("NAME=FILE.npy"),
                 cl::desc("Make an input a constant. May be repeated")),
      maxTrips_("max-trips", cl::sub(command), cl::value_desc("N"),
                cl::desc("The most trips of a loop that only a condition ends (10000)")) {}

void ImportFlags::sayOnce(llvm::StringRef kind, const std::string& text) const {
  if (said_.insert(text).second) llvm::errs() << "vkc: " << kind << ": " << text << '\n';
}

Expected<ImportOptions> ImportFlags::importOptions(llvm::StringRef path) const {
  ImportOptions options;
  options.dataFiles.assign(data_.begin(), data_.end());
  for (const std::string& text : dynamic_) {
    Expected<DynamicDimension> dimension = DynamicDimension::parse(text);
    if (!dimension) return failUsage(toString(dimension.takeError()));
    options.dynamic.push_back(std::move(*dimension));
  }
  for (const std::string& text : dimensions_) {
    if (Error error = addDimension(text, options)) return error;
  }
  for (const std::string& text : constants_) {
    if (Error error = addConstant(text, options)) return error;
  }
  options.commandLine = commandLine();
  options.note = [this, path](const std::string& note) {
    sayOnce("note", concat(path, ": ", note));
  };
  options.onMetadata = [this](const std::string& key, const Tensor& bytes) {
    metadata_[key].assign(bytes.bytes().begin(), bytes.bytes().end());
  };
  return options;
}

Expected<aten::Graph> ImportFlags::readForInspection(llvm::StringRef path) const {
  Expected<ImportOptions> options = importOptions(path);
  if (!options) return options.takeError();
  options->isForInspection = true;
  return readModel(path, *options);
}

Error ImportFlags::limitTrips(Module& module) const {
  if (maxTrips_.getNumOccurrences() == 0) return Error::success();
  if (maxTrips_ < 1 || maxTrips_ > kMaxTrips) {
    return failUsage("--max-trips must be from 1 to ", kMaxTrips);
  }
  bool applies = false;
  for (Function& function : module.functions) {
    for (Loop& loop : function.loops) {
      if (!loop.again) continue;
      loop.limit = maxTrips_;
      applies = true;
    }
  }
  if (!applies) sayOnce("warning", "--max-trips changes nothing: no loop ends on a condition");
  return Error::success();
}

Expected<Module> ImportFlags::loadModule(llvm::StringRef path) const {
  Expected<ImportOptions> options = importOptions(path);
  if (!options) return options.takeError();
  Expected<Module> module = llvm::sys::path::extension(path).lower() == ".vkir"
                                ? loadText(path)
                                : importModel(path, *options);
  if (Error error = module ? limitTrips(*module) : module.takeError()) return error;
  return module;
}

Expected<Module> ImportFlags::loadText(llvm::StringRef path) const {
  if (!dimensions_.empty() || !constants_.empty()) {
    return failUsage("--dim and --constant are for models, not for text IR");
  }
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file) return fail(path, ": ", file.getError().message());
  return parseModule((*file)->getBuffer(), path);
}

}  // namespace vkc
