#include "runtime-lite/tools/check.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <functional>
#include <set>

#include "runtime-lite/tools/benchmark.h"
#include "runtime-lite/tools/device_report.h"
#include "runtime-lite/tools/files.h"
#include "runtime-lite/tools/format.h"
#include "schema/bundle_generated.h"

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#endif

namespace vkc::lite {
namespace {

/// Runs that differ from each other show a race.
constexpr uint32_t kSelfTestRuns = 3;

#ifdef _WIN32

Status isolate(const std::function<Status()>& work) { return work(); }

#else

Status systemFailure(const char* action) {
  return {VKC_ERROR_IO, format("cannot %s a process: %s", action, std::strerror(errno))};
}

/// Does `work` in a child process, so that a crash or a hang of the driver is only a failure.
Status isolate(const std::function<Status()>& work) {
  constexpr unsigned kMostSeconds = 120;
  int ends[2];
  std::fflush(stdout);
  if (pipe(ends) != 0) return systemFailure("start");
  const pid_t child = fork();
  if (child == 0) {
    alarm(kMostSeconds);
    const Status status = work();
    std::fflush(stdout);
    const bool told = write(ends[1], status.message().data(), status.message().size()) >= 0;
    _exit(status && told ? 0 : 1);
  }
  close(ends[1]);
  std::string message;
  char part[256];
  for (ssize_t size = 0; (size = read(ends[0], part, sizeof part)) > 0;) message.append(part, size);
  close(ends[0]);

  int end = 0;
  if (child < 0 || waitpid(child, &end, 0) < 0) return systemFailure("run");
  if (end == 0) return VKC_OK;
  if (WIFSIGNALED(end)) {
    message = WTERMSIG(end) == SIGALRM ? format("no answer in %u seconds", kMostSeconds)
                                       : format("crashed: %s", strsignal(WTERMSIG(end)));
  }
  return {VKC_ERROR_DRIVER, message.empty() ? "the driver ended the process" : message};
}

#endif

const vkb::Bundle& metadataOf(const runtime::Bundle& bundle) {
  return *vkb::GetBundle(vkc_bundle_metadata(bundle.get(), nullptr));
}

/// An app would go on to the next program when one fails. Here the warning of that is the failure.
Status runKnownAnswers(const runtime::Bundle& bundle, const std::string& device) {
  std::string warning;
  vkc_context_options contextOptions = vkc_context_options_default();
  contextOptions.device = device.c_str();
  contextOptions.log_user_data = &warning;
  contextOptions.log = [](void* data, vkc_log_level level, const char* message) {
    std::string& first = *static_cast<std::string*>(data);
    const bool givesUp = level == VKC_LOG_WARNING && std::strstr(message, "; trying the next");
    if (givesUp && first.empty()) first = message;
  };
  runtime::Context context;
  VKC_OR_RETURN(context.create(&contextOptions));
  vkc_model_options options = vkc_model_options_default();
  options.self_test_runs = kSelfTestRuns;
  runtime::Model model;
  const Status status = model.load(context, bundle, &options);
  return warning.empty() ? status : Status(VKC_ERROR_SELF_TEST, warning);
}

Status printTime(const std::string& name, const std::string& path, const std::string& device) {
  Benchmark result;
  VKC_OR_RETURN(runBenchmark({{path, device}}, result));
  std::printf("%-22s %.3f ms with %s, loaded in %.0f ms\n", name.c_str(), result.medianMs,
              result.program.c_str(), result.loadMs);
  return VKC_OK;
}

/// Of the first program that `failure` names, or if it names none, of all.
std::string kernelsOf(const vkb::Bundle& bundle, const std::string& failure) {
  std::set<std::string> names;
  for (const vkb::Program* program : *bundle.programs()) {
    const bool isNamed = failure.find("'" + program->name()->str() + "'") != std::string::npos;
    if (isNamed) names.clear();
    for (const vkb::Pipeline* each : *program->pipelines()) names.insert(each->name()->str());
    if (isNamed) break;
  }
  return join({names.begin(), names.end()}, "; ");
}

Status checkBundle(const std::string& name, const std::string& path, const std::string& device) {
  runtime::Bundle bundle;
  VKC_OR_RETURN(bundle.openFile(path));
  VKC_OR_RETURN(bundle.checkWeights());
  const bool hasAnswers = flatbuffers::VectorLength(metadataOf(bundle).known_answers()) > 0;
  Status status = isolate(
      [&] { return hasAnswers ? runKnownAnswers(bundle, device) : printTime(name, path, device); });
  if (status) return status;
  return {status.code(),
          status.message() + "\n  kernels: " + kernelsOf(metadataOf(bundle), status.message())};
}

}  // namespace

Status checkDevice(const std::string& directory, const std::string& device) {
  std::vector<std::string> names;
  VKC_OR_RETURN(listFiles(directory, ".vkb", names));
  if (names.empty()) {
    return invalid(directory + ": there is no bundle here; `vkc device-tests` writes them");
  }
  VKC_OR_RETURN(isolate([&]() -> Status {
    DeviceReport report;
    VKC_OR_RETURN(reportDevice(device, report));
    std::printf("%-22s %s\n%s\n", "vkc-run", vkc_version(), report.text.c_str());
    return VKC_OK;
  }));

  size_t failures = 0;
  for (const std::string& name : names) {
    const Status status = checkBundle(name, directory + "/" + name + ".vkb", device);
    if (status) continue;
    std::printf("FAILED %s\n  %s\n", name.c_str(), status.message().c_str());
    ++failures;
  }
  std::printf("%zu of %zu passed\n", names.size() - failures, names.size());
  std::fflush(stdout);
  return failures == 0 ? VKC_OK
                       : Status(VKC_ERROR_SELF_TEST, "please report this with the text above");
}

}  // namespace vkc::lite
