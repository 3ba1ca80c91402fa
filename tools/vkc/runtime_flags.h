// What the subcommands that run a bundle share.
#pragma once

#include "runtime-lite/tools/session.h"
#include "tools/vkc/command.h"

namespace vkc {

/// The message of a failed call to runtime-lite or to its tools.
inline Error errorOf(const runtime::Status& status) {
  return status ? Error::success() : fail(status.message());
}

struct DeviceFlag : llvm::cl::opt<std::string> {
  explicit DeviceFlag(Command& command)
      : opt("device", llvm::cl::desc("The GPU, by index or part of its name (default: the best)"),
            llvm::cl::value_desc("gpu"), llvm::cl::sub(command)) {}
};

class SessionFlags {
 public:
  explicit SessionFlags(Command& command)
      : bundle_(llvm::cl::Positional, llvm::cl::Required, llvm::cl::desc("<model.vkb>"),
                llvm::cl::sub(command)),
        inputs_("i", llvm::cl::desc("An input, by position or by name"),
                llvm::cl::value_desc("[name=]x.npy"), llvm::cl::sub(command)),
        method_("method", llvm::cl::desc("The method to run, if the bundle has several"),
                llvm::cl::value_desc("name"), llvm::cl::sub(command)),
        pipelineCache_("pipeline-cache", llvm::cl::desc("Keep compiled pipelines in this file"),
                       llvm::cl::value_desc("file"), llvm::cl::sub(command)),
        device_(command) {}

  lite::SessionOptions options() const {
    return {bundle_, device_, method_, pipelineCache_, {inputs_.begin(), inputs_.end()}};
  }

 private:
  llvm::cl::opt<std::string> bundle_;
  llvm::cl::list<std::string> inputs_;
  llvm::cl::opt<std::string> method_;
  llvm::cl::opt<std::string> pipelineCache_;
  DeviceFlag device_;
};

}  // namespace vkc
