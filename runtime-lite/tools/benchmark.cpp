#include "runtime-lite/tools/benchmark.h"

#include <algorithm>
#include <cinttypes>
#include <cmath>

#include "runtime-lite/tools/files.h"
#include "runtime-lite/tools/format.h"

namespace vkc::lite {
namespace {

/// Long enough for a GPU to leave its idle clock.
constexpr double kWarmUpMs = 100;
constexpr double kMeasureMs = 1000;
constexpr uint32_t kFewestRuns = 3;
constexpr uint32_t kMostProfiledRuns = 50;

Status timeRuns(Session& session, uint32_t runs, Benchmark& result) {
  const double start = nowMs();
  VKC_OR_RETURN(session.run());
  result.firstRunMs = nowMs() - start;
  while (nowMs() - start < kWarmUpMs) VKC_OR_RETURN(session.run());

  std::vector<double> samples;
  const double end = nowMs() + kMeasureMs;
  while (runs > 0 ? samples.size() < runs : samples.size() < kFewestRuns || nowMs() < end) {
    const double before = nowMs();
    VKC_OR_RETURN(session.run());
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

std::vector<ProfileRow> rowsOf(const std::vector<DispatchProfile>& dispatches) {
  double total = 0;
  for (const DispatchProfile& dispatch : dispatches) total += dispatch.microseconds;
  std::vector<ProfileRow> rows;
  for (const DispatchProfile& dispatch : dispatches) {
    rows.push_back({rows.size(), total > 0 ? dispatch.microseconds / total : 0, dispatch});
  }
  return rows;
}

Json jsonOf(const ProfileRow& row) {
  const DispatchProfile& dispatch = row.dispatch;
  Json::Members statistics;
  for (const auto& [name, value] : dispatch.statistics) {
    statistics.emplace_back(name, Json::number(value));
  }
  return Json::object({
      {"index", Json::number(static_cast<double>(row.index))},
      {"pipeline", Json::string(dispatch.pipeline)},
      {"operators", Json::strings(dispatch.operators)},
      {"module", Json::string(dispatch.module)},
      {"shape", Json::string(dispatch.shape)},
      {"time_us", Json::number(dispatch.microseconds)},
      {"share", Json::number(row.share)},
      {"gflop_per_s", Json::number(rate(dispatch.flops, dispatch))},
      {"gb_per_s", Json::number(rate(dispatch.bytes, dispatch))},
      {"workgroups", Json::number(static_cast<double>(dispatch.workgroups))},
      {"workgroup_size", Json::number(dispatch.workgroupSize)},
      {"statistics", Json::object(statistics)},
  });
}

/// Chrome's trace event format.
std::string traceOf(const std::vector<ProfileRow>& rows) {
  std::vector<Json> events;
  double start = 0;
  for (const ProfileRow& row : rows) {
    const DispatchProfile& dispatch = row.dispatch;
    events.push_back(Json::object({
        {"name", Json::string(dispatch.pipeline)},
        {"ph", Json::string("X")},
        {"pid", Json::number(1)},
        {"tid", Json::number(1)},
        {"ts", Json::number(start)},
        {"dur", Json::number(dispatch.microseconds)},
        {"args", jsonOf(row)},
    }));
    start += dispatch.microseconds;
  }
  return Json::object({{"traceEvents", Json::array(events)}}).text() + "\n";
}

std::string tableOf(const std::vector<ProfileRow>& rows) {
  int moduleWidth = sizeof "module" - 1;
  int shapeWidth = sizeof "shape" - 1;
  for (const ProfileRow& row : rows) {
    moduleWidth = std::max<int>(moduleWidth, row.dispatch.module.size());
    shapeWidth = std::max<int>(shapeWidth, row.dispatch.shape.size());
  }
  std::string text = format(
      "\n   #   time us  share   GFLOP/s     GB/s   groups x size  %-*s  %-*s  pipeline: "
      "operators\n",
      moduleWidth, "module", shapeWidth, "shape");
  std::string statistics;
  double total = 0;
  for (const auto& [index, share, dispatch] : rows) {
    text += format("%4zu %9.1f %5.1f%% %9.1f %8.1f %8" PRIu64 " x %-4u  %-*s  %-*s  %s: %s\n",
                   index, dispatch.microseconds, 100 * share, rate(dispatch.flops, dispatch),
                   rate(dispatch.bytes, dispatch), dispatch.workgroups, dispatch.workgroupSize,
                   moduleWidth, dispatch.module.c_str(), shapeWidth, dispatch.shape.c_str(),
                   dispatch.pipeline.c_str(), join(dispatch.operators, " ").c_str());
    total += dispatch.microseconds;

    std::vector<std::string> figures;
    for (const auto& [name, value] : dispatch.statistics) {
      figures.push_back(format("%s %.9g", name.c_str(), value));
    }
    if (!figures.empty()) statistics += format("%4zu  %s\n", index, join(figures, ", ").c_str());
  }
  text += std::isnan(total)
              ? "     this GPU has no timestamps, so there are no times\n"
              : format("     %9.1f in all, with a barrier after every dispatch\n", total);
  return statistics.empty() ? text : text + "\n   #  pipeline statistics\n" + statistics;
}

}  // namespace

Status runBenchmark(const BenchmarkOptions& options, Benchmark& result) {
  SessionOptions sessionOptions = options.session;
  sessionOptions.statistics = options.profile;
  Session session;
  VKC_OR_RETURN(session.open(sessionOptions, /*inventInputs=*/true));

  result = {session.context().deviceName(), session.model().programName(),
            vkc_method_name(session.method()), session.contextMs(), session.loadMs()};
  result.gpuMemoryBytes = vkc_model_memory_bytes(session.model().get());

  const Status status = timeRuns(session, options.runs, result);
  if (status.code() == VKC_ERROR_INVALID_ARGUMENT &&
      options.session.inputs.size() < vkc_method_input_count(session.method())) {
    return invalid(status.message() +
                   "; inputs that -i does not give are made up, at their largest shape");
  }
  VKC_OR_RETURN(status);
  if (!options.profile && options.trace.empty()) return VKC_OK;

  std::vector<DispatchProfile> dispatches;
  VKC_OR_RETURN(
      profileMethod(session.method(), std::min(result.runs, kMostProfiledRuns), dispatches));
  std::vector<ProfileRow> rows = rowsOf(dispatches);
  if (!options.trace.empty()) VKC_OR_RETURN(writeFile(options.trace, traceOf(rows)));
  if (options.order == ProfileOrder::Time) {
    std::stable_sort(rows.begin(), rows.end(),
                     [](const ProfileRow& a, const ProfileRow& b) { return a.share > b.share; });
  }
  if (options.profile) result.profile = std::move(rows);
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
  return profile ? summary + tableOf(*profile) : summary;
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
  if (profile) {
    std::vector<Json> rows;
    for (const ProfileRow& row : *profile) rows.push_back(jsonOf(row));
    members.emplace_back("dispatches", Json::array(rows));
  }
  return Json::object(members).text() + "\n";
}

}  // namespace vkc::lite
