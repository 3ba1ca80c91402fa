// vkc-run: the commands that need only runtime-lite, for a phone.

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "runtime-lite/tools/benchmark.h"
#include "runtime-lite/tools/chat.h"
#include "runtime-lite/tools/check.h"
#include "runtime-lite/tools/device_report.h"

namespace vkc::lite {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

constexpr const char* kUsage = R"(usage:
  vkc-run run MODEL.vkb [-i [NAME=]X.npy]... -o DIR     write DIR/output0.npy, ...
      [--seed N]
  vkc-run bench MODEL.vkb... [-i [NAME=]X.npy]...       time each bundle in turn
      [--runs N] [--budget MS] [--poll] [--json] [--profile [--sort run|time]] [--trace FILE]
  vkc-run chat MODEL.vkb [--prompt TEXT]                reply to TEXT, or to each line of the input
      [--system TEXT] [--max-tokens N] [--temperature T] [--top-k K] [--top-p P] [--min-p P]
      [--repetition-penalty R] [--seed N] [--stop TEXT]... [--no-speculation] [--stats]
  vkc-run device [--json]                               this GPU; as a target file with --json
  vkc-run check DIR                                     run what `vkc device-tests` wrote

options:
  --device INDEX|NAME     the GPU to use
  --method NAME           the method to run
  --pipeline-cache FILE   keep compiled pipelines here
)";

struct Arguments {
  std::string command;
  std::vector<std::string> bundles;
  BenchmarkOptions options;
  ChatOptions chat;
  std::string outputDirectory;
  bool json = false;
};

template <typename Count>
Status parseCount(const std::string& option, const std::string& text, Count& count) {
  const char* end = text.data() + text.size();
  const auto read = std::from_chars(text.data(), end, count);
  if (read.ec == std::errc() && read.ptr == end) return VKC_OK;
  return invalid(option + " takes a count, not '" + text + "'");
}

Status parseNumber(const std::string& option, const std::string& text, float& number) {
  char* end = nullptr;
  number = std::strtof(text.c_str(), &end);
  if (!text.empty() && *end == '\0') return VKC_OK;
  return invalid(option + " takes a number, not '" + text + "'");
}

Status setChatOption(const std::string& option, const std::string& value, ChatOptions& chat) {
  vkc_chat_options& reply = chat.reply;
  const std::map<std::string, float*> numbers = {
      {"--temperature", &reply.temperature},
      {"--top-p", &reply.top_p},
      {"--min-p", &reply.min_p},
      {"--repetition-penalty", &reply.repetition_penalty}};
  if (numbers.count(option)) return parseNumber(option, value, *numbers.at(option));
  if (option == "--max-tokens") return parseCount(option, value, reply.max_tokens);
  if (option == "--top-k") return parseCount(option, value, reply.top_k);
  if (option == "--seed") {
    uint32_t seed = 0;
    VKC_OR_RETURN(parseCount(option, value, seed));
    reply.seed = seed;
  } else if (option == "--prompt" || option == "--system") {
    (option == "--prompt" ? chat.prompt : chat.system) = value;
  } else if (option == "--device" || option == "--pipeline-cache") {
    (option == "--device" ? chat.session.device : chat.session.pipelineCache) = value;
  } else if (option == "--stop") {
    chat.stopStrings.push_back(value);
  } else {
    return invalid("chat has no option " + option);
  }
  return VKC_OK;
}

Status parseChat(const std::vector<std::string>& words, ChatOptions& chat) {
  std::vector<std::string> bundles;
  bool limitsTokens = false;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (word == "--stats") {
      chat.stats = true;
    } else if (word == "--no-speculation") {
      chat.reply.speculate = false;
    } else if (word[0] != '-') {
      bundles.push_back(word);
    } else if (++i == words.size()) {
      return invalid(word + " needs a value");
    } else {
      VKC_OR_RETURN(setChatOption(word, words[i], chat));
      limitsTokens |= word == "--max-tokens";
    }
  }
  if (bundles.size() != 1) return invalid("chat takes one bundle");
  chat.session.bundle = bundles[0];
  return checkChatOptions(chat, limitsTokens);
}

Status parse(const std::vector<std::string>& words, Arguments& parsed) {
  parsed.command = words[0];
  if (parsed.command == "chat") return parseChat(words, parsed.chat);

  SessionOptions& session = parsed.options.session;
  std::string runs = "0";
  std::string budget = "0";
  std::string order = "run";
  std::string seed;
  const std::map<std::string, bool*> switches = {
      {"--json", &parsed.json}, {"--poll", &session.poll}, {"--profile", &parsed.options.profile}};
  const std::map<std::string, std::string*> settings = {
      {"-o", &parsed.outputDirectory},
      {"--budget", &budget},
      {"--device", &session.device},
      {"--method", &session.method},
      {"--pipeline-cache", &session.pipelineCache},
      {"--runs", &runs},
      {"--seed", &seed},
      {"--sort", &order},
      {"--trace", &parsed.options.trace}};

  for (size_t i = 1; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (switches.count(word)) {
      *switches.at(word) = true;
    } else if (word == "-i" || settings.count(word)) {
      if (++i == words.size()) return invalid(word + " needs a value");
      (word == "-i" ? session.inputs.emplace_back() : *settings.at(word)) = words[i];
    } else if (word[0] == '-') {
      return invalid("there is no option " + word);
    } else {
      parsed.bundles.push_back(word);
    }
  }
  VKC_OR_RETURN(parseCount("--runs", runs, parsed.options.runs));
  VKC_OR_RETURN(parseCount("--budget", budget, session.budgetMs));
  if (!seed.empty()) VKC_OR_RETURN(parseCount("--seed", seed, session.seed.emplace()));
  if (order == "time") {
    if (!parsed.options.profile) return invalid("--sort needs --profile");
    parsed.options.order = ProfileOrder::Time;
  } else if (order != "run") {
    return invalid("--sort takes run or time, not '" + order + "'");
  }

  const size_t bundles = parsed.bundles.size();
  if (parsed.command == "run") {
    if (bundles == 1 && !parsed.outputDirectory.empty()) return VKC_OK;
    return invalid("run takes one bundle and -o DIR");
  }
  if (parsed.command == "bench") return bundles > 0 ? VKC_OK : invalid("bench needs a bundle");
  if (parsed.command == "device") return bundles == 0 ? VKC_OK : invalid("device takes no file");
  if (parsed.command == "check") return bundles == 1 ? VKC_OK : invalid("check takes one folder");
  return invalid("there is no subcommand '" + parsed.command + "'");
}

Status execute(Arguments& arguments) {
  SessionOptions& session = arguments.options.session;
  if (arguments.command == "chat") return runChat(arguments.chat);
  if (arguments.command == "check") return checkDevice(arguments.bundles[0], session.device);
  if (arguments.command == "device") {
    DeviceReport report;
    VKC_OR_RETURN(reportDevice(session.device, report));
    std::fputs((arguments.json ? report.targetFile : report.text).c_str(), stdout);
  }
  for (const std::string& bundle : arguments.bundles) {
    session.bundle = bundle;
    if (arguments.command == "run") return runToFiles(session, arguments.outputDirectory);
    Benchmark result;
    VKC_OR_RETURN(runBenchmark(arguments.options, result));
    std::fputs((arguments.json ? result.toJson() : result.toText()).c_str(), stdout);
  }
  return std::fflush(stdout) == 0 ? VKC_OK
                                  : Status(VKC_ERROR_IO, "cannot write to standard output");
}

int runCommandLine(const std::vector<std::string>& words) {
  if (words.empty() || words.back() == "--help") {
    std::fputs(kUsage, words.empty() ? stderr : stdout);
    return words.empty() ? kWrongUsage : 0;
  }
  Arguments arguments;
  if (const Status status = parse(words, arguments); !status) {
    std::fprintf(stderr, "vkc-run: error: %s; see `vkc-run --help`\n", status.message().c_str());
    return kWrongUsage;
  }
  const Status status = execute(arguments);
  if (status) return 0;
  std::fprintf(stderr, "vkc-run: error: %s\n", status.message().c_str());
  return kFailure;
}

}  // namespace
}  // namespace vkc::lite

#ifdef _WIN32
// The arguments of main() would be in the system's code page, and paths are UTF-8.
int wmain(int argc, wchar_t** argv) {
  std::vector<std::string> words;
  for (int i = 1; i < argc; ++i) words.push_back(std::filesystem::path(argv[i]).u8string());
  return vkc::lite::runCommandLine(words);
}
#else
int main(int argc, char** argv) { return vkc::lite::runCommandLine({argv + 1, argv + argc}); }
#endif
