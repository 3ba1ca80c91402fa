#include "runtime-lite/tools/benchmark.h"

#include <algorithm>
#include <cinttypes>

#include "runtime-lite/src/model.h"
#include "runtime-lite/tools/format.h"

namespace vkc::lite {
namespace {

/// Long enough for a GPU to leave its idle clock.
constexpr double kWarmUpMs = 100;
constexpr double kMeasureMs = 1000;
constexpr uint32_t kFewestRuns = 3;
constexpr uint32_t kMostProfiledRuns = 50;

vkc_status timeRuns(Session& session, uint32_t runs, Benchmark& result) {
  const double start = nowMs();
  VKC_TRY(session.run());
  result.firstRunMs = nowMs() - start;
  while (nowMs() - start < kWarmUpMs) VKC_TRY(session.run());

  std::vector<double> samples;
  const double end = nowMs() + kMeasureMs;
  while (runs > 0 ? samples.size() < runs : samples.size() < kFewestRuns || nowMs() < end) {
    const double before = nowMs();
    VKC_TRY(session.run());
    samples.push_back(nowMs() - before);
  }
  result.runs = samples.size();
  result.minMs = quantile(samples, 0);
  result.medianMs = quantile(samples, 0.5);
  result.p90Ms = quantile(samples, 0.9);
  return VKC_OK;
}

/// Billions a second.
double rate(uint64_t amount, const DispatchProfile& dispatch) {
  return dispatch.microseconds > 0 ? static_cast<double>(amount) / dispatch.microseconds / 1000 : 0;
}

Json jsonOf(const DispatchProfile& dispatch) {
  Json::Members statistics;
  for (const auto& [name, value] : dispatch.statistics) {
    statistics.emplace_back(name, Json::number(value));
  }
  return Json::object({
      {"pipeline", Json::string(dispatch.pipeline)},
      {"operators", Json::strings(dispatch.operators)},
      {"time_us", Json::number(dispatch.microseconds)},
      {"gflop_per_s", Json::number(rate(dispatch.flops, dispatch))},
      {"gb_per_s", Json::number(rate(dispatch.bytes, dispatch))},
      {"workgroups", Json::number(static_cast<double>(dispatch.workgroups))},
      {"workgroup_size", Json::number(dispatch.workgroupSize)},
      {"statistics", Json::object(statistics)},
  });
}

/// Chrome's trace event format.
std::string traceOf(const std::vector<DispatchProfile>& dispatches) {
  std::vector<Json> events;
  double start = 0;
  for (const DispatchProfile& dispatch : dispatches) {
    events.push_back(Json::object({
        {"name", Json::string(dispatch.pipeline)},
        {"ph", Json::string("X")},
        {"pid", Json::number(1)},
        {"tid", Json::number(1)},
        {"ts", Json::number(start)},
        {"dur", Json::number(dispatch.microseconds)},
        {"args", jsonOf(dispatch)},
    }));
    start += dispatch.microseconds;
  }
  return Json::object({{"traceEvents", Json::array(events)}}).text() + "\n";
}

std::string tableOf(const std::vector<DispatchProfile>& dispatches) {
  std::string text = "\n   #   time us   GFLOP/s     GB/s   groups x size  pipeline: operators\n";
  std::vector<std::string> statistics;
  double total = 0;
  for (size_t i = 0; i < dispatches.size(); ++i) {
    const DispatchProfile& dispatch = dispatches[i];
    text += format("%4zu %9.1f %9.1f %8.1f %8" PRIu64 " x %-4u  %s: %s\n", i, dispatch.microseconds,
                   rate(dispatch.flops, dispatch), rate(dispatch.bytes, dispatch),
                   dispatch.workgroups, dispatch.workgroupSize, dispatch.pipeline.c_str(),
                   join(dispatch.operators, " ").c_str());
    total += dispatch.microseconds;

    std::vector<std::string> figures;
    for (const auto& [name, value] : dispatch.statistics) {
      figures.push_back(format("%s %.9g", name.c_str(), value));
    }
    if (!figures.empty())
      statistics.push_back(format("%4zu  %s\n", i, join(figures, ", ").c_str()));
  }
  text += format("     %9.1f in all, with a barrier after every dispatch\n", total);
  return statistics.empty() ? text : text + "\n   #  pipeline statistics\n" + join(statistics, "");
}

}  // namespace

vkc_status runBenchmark(const BenchmarkOptions& options, Benchmark& result) {
  SessionOptions sessionOptions = options.session;
  sessionOptions.statistics = options.profile;
  Session session;
  VKC_TRY(session.open(sessionOptions, /*inventInputs=*/true));

  const auto& method = *static_cast<Method*>(session.method());
  Model& model = method.model();
  result = {vkc_context_device_name(&model.context()), vkc_model_program_name(&model),
            vkc_method_name(&method), session.contextMs(), session.loadMs()};
  result.gpuMemoryBytes = model.storage().allocatedBytes();
  for (const auto& each : model.methods()) result.gpuMemoryBytes += each->allocatedBytes();

  const vkc_status status = timeRuns(session, options.runs, result);
  if (status == VKC_ERROR_INVALID_ARGUMENT &&
      options.session.inputs.size() < vkc_method_input_count(&method)) {
    return fail(status, "%s; inputs that -i does not give are made up, at their largest shape",
                lastError());
  }
  VKC_TRY(status);
  if (!options.profile && options.trace.empty()) return VKC_OK;

  std::vector<DispatchProfile> dispatches;
  VKC_TRY(profileMethod(session.method(), std::min(result.runs, kMostProfiledRuns), dispatches));
  if (!options.trace.empty()) {
    const std::string trace = traceOf(dispatches);
    if (replaceFile(options.trace.c_str(), trace.data(), trace.size()) != VKC_OK) {
      return fail(VKC_ERROR_IO, "%s: %s", options.trace.c_str(), lastError());
    }
  }
  if (options.profile) result.dispatches = std::move(dispatches);
  return VKC_OK;
}

std::string Benchmark::toText() const {
  const std::string summary = format(
      "device      %s\n"
      "program     %s, method %s\n"
      "load        %.1f ms, after %.1f ms to open the device\n"
      "GPU memory  %.1f MiB\n"
      "first run   %.3f ms\n"
      "median      %.3f ms over %u runs (least %.3f, 90th percentile %.3f)\n",
      device.c_str(), program.c_str(), method.c_str(), loadMs, contextMs,
      static_cast<double>(gpuMemoryBytes) / (1 << 20), firstRunMs, medianMs, runs, minMs, p90Ms);
  return dispatches ? summary + tableOf(*dispatches) : summary;
}

std::string Benchmark::toJson() const {
  Json::Members members = {
      {"device", Json::string(device)},
      {"program", Json::string(program)},
      {"method", Json::string(method)},
      {"device_ms", Json::number(contextMs)},
      {"load_ms", Json::number(loadMs)},
      {"first_run_ms", Json::number(firstRunMs)},
      {"median_ms", Json::number(medianMs)},
      {"min_ms", Json::number(minMs)},
      {"p90_ms", Json::number(p90Ms)},
      {"runs", Json::number(runs)},
      {"gpu_memory_bytes", Json::number(static_cast<double>(gpuMemoryBytes))},
  };
  if (dispatches) {
    std::vector<Json> rows;
    for (const DispatchProfile& dispatch : *dispatches) rows.push_back(jsonOf(dispatch));
    members.emplace_back("dispatches", Json::array(rows));
  }
  return Json::object(members).text() + "\n";
}

}  // namespace vkc::lite
