// vkc chat: talks with a language model.
#include "runtime-lite/tools/chat.h"

#include "tools/vkc/runtime_flags.h"

namespace vkc {
namespace {

namespace cl = llvm::cl;

Error run();
Command command("chat", "Chat with a bundle from `python -m vkc export --chat`", run);

template <typename T>
struct Flag : cl::opt<T> {
  Flag(llvm::StringRef name, llvm::StringRef value, llvm::StringRef description)
      : cl::opt<T>(name, cl::value_desc(value), cl::desc(description), cl::sub(command)) {}

  /// Leaves `option` alone unless the flag was given.
  void apply(auto& option) const {
    if (this->getNumOccurrences() > 0) option = this->getValue();
  }
};

cl::opt<std::string> bundlePath(cl::Positional, cl::Required, cl::desc("<model.vkb>"),
                                cl::sub(command));
Flag<std::string> prompt("prompt", "TEXT", "The only message (default: each line of the input)");
Flag<std::string> systemMessage("system", "TEXT",
                                "The system message (default: the template's own)");
Flag<unsigned> maxTokens("max-tokens", "N", "The most tokens of a reply (default: no limit)");
Flag<float> temperature("temperature", "T", "0, the default, takes the likeliest token");
Flag<unsigned> topK("top-k", "K", "Draw from the K likeliest tokens");
Flag<float> topP("top-p", "P", "Draw from the fewest tokens that hold this share");
Flag<float> minP("min-p", "P", "Leave out tokens under this share of the likeliest");
Flag<float> penalty("repetition-penalty", "R", "Divide the logits of earlier tokens by R");
Flag<unsigned> seed("seed", "N", "Makes the draws repeatable");
cl::list<std::string> stopStrings("stop", cl::value_desc("TEXT"), cl::sub(command),
                                  cl::desc("End a reply before this text. May be repeated"));
Flag<bool> noSpeculation("no-speculation", "", "Check no guessed tokens");
Flag<bool> stats("stats", "", "Print each reply's counts and times to stderr");
Flag<std::string> pipelineCache("pipeline-cache", "file", "Keep compiled pipelines in this file");
DeviceFlag device(command);

Error run() {
  lite::ChatOptions options = {.session = {bundlePath, device, "", pipelineCache},
                               .stopStrings = {stopStrings.begin(), stopStrings.end()},
                               .stats = stats};
  prompt.apply(options.prompt);
  systemMessage.apply(options.system);
  maxTokens.apply(options.reply.max_tokens);
  temperature.apply(options.reply.temperature);
  topK.apply(options.reply.top_k);
  topP.apply(options.reply.top_p);
  minP.apply(options.reply.min_p);
  penalty.apply(options.reply.repetition_penalty);
  seed.apply(options.reply.seed);
  options.reply.speculate = !noSpeculation;
  const runtime::Status usage = lite::checkChatOptions(options, maxTokens.getNumOccurrences() > 0);
  return usage ? errorOf(lite::runChat(options)) : failUsage(usage.message());
}

}  // namespace
}  // namespace vkc
