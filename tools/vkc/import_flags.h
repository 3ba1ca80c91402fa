// The flags of every subcommand that reads a model.
#pragma once

#include <map>
#include <set>
#include <string>

#include "compiler/import/import.h"
#include "tools/vkc/command.h"

namespace vkc {

class ImportFlags {
 public:
  explicit ImportFlags(Command& command);

  /// An error names the file. A note goes to stderr, once however often the file is read.
  Expected<aten::Graph> readForInspection(llvm::StringRef path) const;
  /// Text IR if the name ends in .vkir, and otherwise a model.
  Expected<Module> loadModule(llvm::StringRef path) const;
  /// The metadata of the models that have been read.
  const std::map<std::string, std::string>& metadata() const { return metadata_; }

 protected:
  /// Prints "vkc: KIND: TEXT" to stderr, unless it has done so already.
  void sayOnce(llvm::StringRef kind, const std::string& text) const;

 private:
  Expected<ImportOptions> importOptions(llvm::StringRef path) const;

  Expected<Module> loadText(llvm::StringRef path) const;
  Error limitTrips(Module& module) const;

  llvm::cl::list<std::string> data_;
  llvm::cl::list<std::string> dynamic_;
  llvm::cl::list<std::string> dimensions_;
  llvm::cl::list<std::string> constants_;
  llvm::cl::opt<unsigned> maxTrips_;
  mutable std::set<std::string> said_;
  mutable std::map<std::string, std::string> metadata_;
};

}  // namespace vkc
