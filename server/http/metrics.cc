#include "server/http/metrics.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>

#include "server/coordinator_context.h"
#include "server/release.h"

namespace onset::http {
namespace {

class Exposition {
 public:
  // A name that ends in _total is a counter's.
  void AddMetricHeader(const std::string& name, const char* help) {
    name_ = "onset_" + name;
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help,
                         name.ends_with("_total") ? "counter" : "gauge");
  }
  void AddSample(const char* label, const std::string& label_value, double value) {
    text_ += fmt::format("{}{{{}=\"{}\"}} {}\n", name_, label, label_value, value);
  }
  void AddMetric(const std::string& name, const char* help, double value) {
    AddMetricHeader(name, help);
    text_ += fmt::format("{} {}\n", name_, value);
  }
  const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

double ConvertToSeconds(const timeval& time) { return time.tv_sec + time.tv_usec / 1e6; }

}  // namespace

std::string FormatMetrics(CoordinatorContext& coordinator) {
  Exposition out;
  out.AddMetricHeader("build_info", "Always 1.");
  out.AddSample("version", kRelease, 1);

  const std::vector<v1::WorkerStatus> workers = coordinator.scheduler.ListWorkers();
  out.AddMetricHeader("workers", "Workers that are connected.");
  for (const char* state : kWorkerStateNames.names) {
    out.AddSample("state", state, std::ranges::count(workers, state, &v1::WorkerStatus::state));
  }

  const Scheduler::Load load = coordinator.scheduler.GetLoad();
  out.AddMetric("tasks_queued", "Tasks in the queue.", load.queued_tasks);
  out.AddMetric("tasks_startable", "Queued tasks that only lack a worker.", load.startable_tasks);
  out.AddMetric("tasks_running", "Tasks that workers hold.", load.running_tasks);
  out.AddMetric("tasks_finished_total", "Tasks that have ended.", load.finished_tasks);
  out.AddMetric("leases_lost_total", "Tasks taken back from lost workers.", load.lost_leases);
  out.AddMetric("draining", "1 while no task may start.", load.is_draining ? 1 : 0);
  out.AddMetric("store_bytes", "The store's size, without its write-ahead log.",
                file_size(coordinator.directory.database()));
  out.AddMetric("store_free_bytes", "Free space on the store's disk.", coordinator.GetFreeBytes());

  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  out.AddMetric("coordinator_cpu_seconds_total", "The coordinator's processor time.",
                ConvertToSeconds(usage.ru_utime) + ConvertToSeconds(usage.ru_stime));
  out.AddMetric("coordinator_peak_memory_bytes", "The coordinator's largest resident size.",
                usage.ru_maxrss * 1024.0);
  return out.text();
}

}  // namespace onset::http
