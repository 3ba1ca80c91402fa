#include "tools/vkc/import_flags.h"

#include "compiler/ir/text/parse.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

namespace vkc {

namespace cl = llvm::cl;

ImportFlags::ImportFlags(Command& command)
    : data_("data", cl::sub(command), cl::value_desc("FILE.ptd"),
            cl::desc("Weights that an ExecuTorch model keeps apart. May be repeated")),
      dynamic_("dynamic", cl::sub(command), cl::value_desc("INPUT:DIM[=NAME]"),
               cl::desc("A size of an ExecuTorch model that varies, such as 0:1=length.\n"
                        "Sizes of one name are equal. May be repeated")) {}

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
  options.note = [this, path](const std::string& note) {
    sayOnce("note", concat(path, ": ", note));
  };
  options.onMetadata = [this](const std::string& key, const Tensor& bytes) {
    metadata_[key].assign(bytes.bytes().begin(), bytes.bytes().end());
  };
  return options;
}

Expected<aten::Graph> ImportFlags::readModel(llvm::StringRef path) const {
  Expected<ImportOptions> options = importOptions(path);
  if (!options) return options.takeError();
  return vkc::readModel(path, *options);
}

Expected<Module> ImportFlags::loadModule(llvm::StringRef path) const {
  Expected<ImportOptions> options = importOptions(path);
  if (!options) return options.takeError();
  if (llvm::sys::path::extension(path).lower() != ".vkir") return importModel(path, *options);
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file) return fail(path, ": ", file.getError().message());
  return parseModule((*file)->getBuffer(), path);
}

}  // namespace vkc
