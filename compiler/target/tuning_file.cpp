#include "compiler/target/tuning_file.h"

#include <algorithm>

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

namespace vkc {
namespace {

namespace json = llvm::json;

/// The parser recurses into brackets, and would overflow the stack on a file of nothing else.
constexpr size_t kMaxNesting = 64;

bool nestsTooDeeply(llvm::StringRef text) {
  size_t depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxNesting; ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      quoted = !quoted;
    } else if (!quoted && (text[i] == '[' || text[i] == '{')) {
      ++depth;
    } else if (!quoted && depth > 0 && (text[i] == ']' || text[i] == '}')) {
      --depth;
    }
  }
  return depth > kMaxNesting;
}

Expected<json::Object> loadObject(llvm::StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file) return fail(path, ": ", file.getError().message());
  llvm::StringRef text = (*file)->getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  if (nestsTooDeeply(text)) return fail(path, ": JSON may nest at most ", kMaxNesting, " deep");
  Expected<json::Value> value = json::parse(text);
  if (!value) return fail(path, ": it is not valid JSON in UTF-8: ", toString(value.takeError()));
  if (!value->getAsObject()) return fail(path, ": it must be a JSON object");
  return std::move(*value->getAsObject());
}

json::Object tableOf(const Timings& timings) {
  json::Object table;
  for (const auto& [problem, times] : timings) {
    json::Object row;
    for (const auto& [configuration, time] : times) row[configuration] = time;
    table[problem] = std::move(row);
  }
  return table;
}

}  // namespace

std::string writeEstimates(const Timings& costs) {
  return llvm::formatv("{0:2}\n", json::Value(tableOf(costs)));
}

std::string writeTuning(const Timings& timings, llvm::StringRef device, const Tuning& earlier) {
  json::Object choices;
  for (const auto& [problem, configuration] : earlier.choices) choices[problem] = configuration;
  for (const auto& [problem, times] : timings) {
    auto faster = [](const auto& a, const auto& b) { return a.second < b.second; };
    choices[problem] = std::min_element(times.begin(), times.end(), faster)->first;
  }
  json::Value file =
      json::Object{{"device", json::isUTF8(device) ? device.str() : json::fixUTF8(device)},
                   {"choices", std::move(choices)},
                   {"microseconds", tableOf(timings)}};
  return llvm::formatv("{0:2}\n", file);
}

Expected<Tuning> loadTuning(llvm::StringRef path) {
  Expected<json::Object> file = loadObject(path);
  if (!file) return file.takeError();
  for (const auto& [key, value] : *file) {
    if (key != "choices" && key != "microseconds" && key != "device") {
      return fail(path, ": unknown key '", key.str(), "'; give a file that `vkc tune` wrote");
    }
  }
  const json::Object* choices = file->getObject("choices");
  if (!choices) return fail(path, ": 'choices' must be an object, as `vkc tune` writes it");
  Tuning tuning{path.str()};
  if (const json::Value* device = file->get("device")) {
    if (!device->getAsString()) return fail(path, ": 'device' must be a string");
    tuning.device = device->getAsString()->str();
  }
  for (const auto& [problem, configuration] : *choices) {
    if (!configuration.getAsString()) {
      return fail(path, ": the choice for '", problem.str(), "' must be a string");
    }
    tuning.choices[problem.str()] = configuration.getAsString()->str();
  }
  return tuning;
}

Expected<Profile> loadProfile(llvm::StringRef path) {
  Expected<json::Object> file = loadObject(path);
  if (!file) return file.takeError();
  const json::Array* dispatches = file->getArray("dispatches");
  if (!dispatches) return fail(path, ": it has no 'dispatches'; run bench with --profile --json");
  Profile profile;
  if (const auto device = file->getString("device")) profile.device = device->str();
  std::vector<double>& times = profile.microseconds;
  for (const json::Value& dispatch : *dispatches) {
    const json::Object* fields = dispatch.getAsObject();
    if (!fields || !fields->getNumber("time_us")) {
      return fail(path, ": dispatch ", times.size(), " has no 'time_us'");
    }
    times.push_back(*fields->getNumber("time_us"));
  }
  return profile;
}

}  // namespace vkc
