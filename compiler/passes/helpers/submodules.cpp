#include "compiler/passes/helpers/submodules.h"

#include <map>
#include <set>

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/GlobPattern.h"

namespace vkc {
namespace {

using llvm::StringRef;

constexpr size_t kMostSuggestions = 3;

/// The path of each submodule and state, and of all that hold them.
std::set<StringRef> pathsIn(const Module& module) {
  std::set<StringRef> paths;
  const auto add = [&](StringRef path) {
    while (!path.empty() && paths.insert(path).second && path.contains('.')) {
      path = path.rsplit('.').first;
    }
  };
  for (const Origin& origin : module.origins) add(origin.modulePath);
  for (const State& state : module.states) add(state.name);
  return paths;
}

/// `path`, and what is left of it as each outer name is taken off.
std::vector<StringRef> tailsOf(StringRef path) {
  std::vector<StringRef> tails;
  for (; !path.empty(); path = path.split('.').second) tails.push_back(path);
  return tails;
}

/// A recipe or a user may have wrapped the model, so a pattern that matches no whole path is tried
/// inside one wrapper, then inside two, and so on.
std::vector<std::string> matchesOf(StringRef name, const std::set<StringRef>& paths) {
  Expected<llvm::GlobPattern> pattern = llvm::GlobPattern::create(name);
  // What is no pattern may still be a name.
  const bool isPattern = !llvm::errorToBool(pattern.takeError());
  std::map<size_t, std::vector<std::string>> byWrappers;
  for (const StringRef path : paths) {
    for (const auto& tail : llvm::enumerate(tailsOf(path))) {
      if (tail.value() == name || (isPattern && pattern->match(tail.value()))) {
        byWrappers[tail.index()].push_back(path.str());
      }
    }
  }
  return byWrappers.empty() ? std::vector<std::string>() : byWrappers.begin()->second;
}

std::string suggestionsFor(StringRef name, const std::set<StringRef>& paths) {
  if (paths.empty()) return "this model records none";
  std::vector<std::tuple<unsigned, size_t, StringRef>> ranked;
  for (const StringRef path : paths) {
    unsigned distance = UINT_MAX;
    for (const StringRef tail : tailsOf(path)) {
      distance = std::min(distance, name.edit_distance(tail));
    }
    ranked.emplace_back(distance, path.size(), path);
  }
  llvm::sort(ranked);
  std::vector<StringRef> nearest;
  for (const auto& each : ArrayRef(ranked).take_front(kMostSuggestions)) {
    nearest.push_back(std::get<StringRef>(each));
  }
  return "the nearest are " + llvm::join(nearest, ", ");
}

}  // namespace

PassOptions withSubmodulesResolved(const Module& module, PassOptions options) {
  if (options.keepFp32.empty()) return options;
  const std::set<StringRef> paths = pathsIn(module);
  for (const std::string& name : std::exchange(options.keepFp32, {})) {
    const std::vector<std::string> matches = matchesOf(name, paths);
    if (matches.empty()) {
      options.warn(concat("--keep-fp32 ", name, " matches no submodule or state; ",
                          suggestionsFor(name, paths)));
    }
    llvm::append_range(options.keepFp32, matches);
  }
  return options;
}

bool liesIn(StringRef path, ArrayRef<std::string> submodules) {
  return llvm::any_of(submodules, [&](StringRef submodule) {
    StringRef rest = path;
    return rest.consume_front(submodule) && (rest.empty() || rest.front() == '.');
  });
}

}  // namespace vkc
