// Times a bundle from host input to host output, and reports it as text, JSON or a trace.
#pragma once

#include "runtime-lite/tools/profile.h"
#include "runtime-lite/tools/session.h"

namespace vkc::lite {

/// The order of a profile's rows: that of the run, or the slowest first.
enum class ProfileOrder { Run, Time };

struct BenchmarkOptions {
  SessionOptions session;
  /// 0 for as many as fit in a second.
  uint32_t runs = 0;
  bool profile = false;
  /// Where to write a trace that Perfetto opens; empty for nowhere.
  std::string trace;
  ProfileOrder order = ProfileOrder::Run;
};

struct ProfileRow {
  /// The dispatch's place in the run, as `vkc inspect` numbers it.
  size_t index = 0;
  /// Of all the dispatches' time, from 0 to 1.
  double share = 0;
  DispatchProfile dispatch;
};

struct Benchmark {
  std::string device;
  std::string program;
  std::string method;
  double contextMs = 0;
  double loadMs = 0;
  double firstRunMs = 0;
  double medianMs = 0;
  double minMs = 0;
  double p90Ms = 0;
  uint32_t runs = 0;
  uint64_t gpuMemoryBytes = 0;
  /// Present if a profile was asked for.
  std::optional<std::vector<ProfileRow>> profile;

  std::string toText() const;
  std::string toJson() const;
};

Status runBenchmark(const BenchmarkOptions& options, Benchmark& result);

}  // namespace vkc::lite
