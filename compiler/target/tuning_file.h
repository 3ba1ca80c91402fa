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
std::string writeTuning(const Timings& timings, llvm::StringRef device, const Tuning& earlier);

/// The same table as a tuning file's "microseconds", for estimated costs.
std::string writeEstimates(const Timings& costs);

/// An error names the file, and the key that is wrong.
Expected<Tuning> loadTuning(llvm::StringRef path);

struct Profile {
  std::string device;
  /// Of each dispatch.
  std::vector<double> microseconds;
};

/// From the output of `bench --profile --json`.
Expected<Profile> loadProfile(llvm::StringRef path);

}  // namespace vkc
