// The file that `vkc tune` writes and `vkc compile --tuning` reads.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/support/error.h"
#include "compiler/target/target.h"

namespace vkc {

/// For each problem, the microseconds of each configuration that was timed.
using Timings = std::map<std::string, std::map<std::string, double>>;

/// The fastest configuration of each problem and the times behind it, with the choices of
/// `earlier` for any other problem.
std::string writeTuning(const Timings& timings, const Tuning& earlier);

/// An error names the file, and the key that is wrong.
Expected<Tuning> loadTuning(llvm::StringRef path);

/// The microseconds of each dispatch, from the output of `bench --profile --json`.
Expected<std::vector<double>> loadProfile(llvm::StringRef path);

}  // namespace vkc
