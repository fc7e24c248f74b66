#include "server/slurm/allocator.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/digest.h"
#include "base/enum_names.h"
#include "base/status.h"
#include "base/subprocess.h"
#include "server/coordinator_context.h"
#include "server/log.h"
#include "storage/accounts.h"

namespace onset {
namespace {

// The user of the allocations' tokens.
constexpr const char* kUser = "slurm allocation";

constexpr const char* kUnconnectedWarning =
    "a Slurm allocation is released without a connected worker; check that the nodes can run "
    "--slurm-program and reach --slurm-address";

std::string QuoteForShell(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'";
}

// The script reaches sbatch on its standard input, and `export` and `printf` are built into the
// shell, so the token is never on a command line.
std::string MakeBatchScript(const SlurmOptions& options, const std::string& address,
                            const std::string& certificate, const std::string& token) {
  const std::string program =
      options.program.empty() ? std::filesystem::read_symlink("/proc/self/exe") : options.program;
  return fmt::format(R"sh(#!/bin/sh
unset ONSET_STORE
export ONSET_TOKEN={0} ONSET_SERVER={1}
ONSET_CERTIFICATE=$(mktemp)
export ONSET_CERTIFICATE
trap 'rm -f "$ONSET_CERTIFICATE"' EXIT
trap exit TERM
printf %s {2} >"$ONSET_CERTIFICATE"
megabytes=${{SLURM_MEM_PER_CPU:-$((${{SLURM_MEM_PER_NODE:-0}} / {3}))}}
for _ in $(seq {3}); do
  {4} worker --memory "${{megabytes}}MiB" --give-up {5} &
done
wait
)sh",
                     QuoteForShell(token), QuoteForShell(address), QuoteForShell(certificate),
                     options.worker_count, QuoteForShell(program),
                     std::ceil(options.connect_timeout_seconds));
}

// The clusters that sbatch submits to, as its options or else its environment name them.
std::string FindClusters(const std::vector<std::string>& arguments) {
  std::string clusters;
  for (const char* name : {"SLURM_CLUSTERS", "SBATCH_CLUSTERS"}) {
    if (const char* value = std::getenv(name)) clusters = value;
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    for (const std::string option : {"-M", "--cluster", "--clusters"}) {
      const std::string prefix = option == "-M" ? option : option + "=";
      if (arguments[i] == option && i + 1 < arguments.size()) {
        clusters = arguments[i + 1];
      } else if (arguments[i].starts_with(prefix)) {
        clusters = arguments[i].substr(prefix.size());
      }
    }
  }
  return clusters;
}

// Runs squeue or scancel without the user's defaults for them, which would filter out jobs.
absl::StatusOr<std::string> RunWithoutDefaults(const std::vector<std::string>& command,
                                               const std::string& clusters) {
  std::vector<std::string> words = {"env"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with("SQUEUE_") || variable.starts_with("SCANCEL_")) {
      words.insert(words.end(), {"-u", std::string(variable.substr(0, variable.find('=')))});
    }
  }
  words.push_back(command[0]);
  if (!clusters.empty()) words.push_back("--clusters=" + clusters);
  words.insert(words.end(), command.begin() + 1, command.end());
  absl::StatusOr<std::string> output = RunSubprocess(words, "");
  if (!output.ok()) return AddErrorContext(command[0], output.status());
  return output;
}

}  // namespace

SlurmAllocator::SlurmAllocator(CoordinatorContext& coordinator, std::string address,
                               std::string certificate)
    : coordinator_(coordinator),
      options_(coordinator.options.slurm),
      address_(std::move(address)),
      certificate_(std::move(certificate)),
      clusters_(FindClusters(options_.arguments)),
      job_name_("onset-" + Digest()
                               .Add(canonical(coordinator.directory.path).string())
                               .Add(address_)
                               .Finish()
                               .substr(0, 8)),
      thread_([this](const std::stop_token& stop) { RunPollLoop(stop); }) {}

void SlurmAllocator::RunPollLoop(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any pause;
  const std::chrono::duration<double> period(options_.poll_seconds);
  while (!pause.wait_for(lock, stop, period, [&] { return stop.stop_requested(); })) {
    if (!may_have_allocations_ && coordinator_.scheduler.GetLoad().startable_tasks == 0) continue;
    if (const absl::Status status = AdjustAllocations(); !status.ok()) {
      LogWarning("Slurm", {{"error", std::string(status.message())}});
      IncreaseBackoff();
    }
  }
}

void SlurmAllocator::IncreaseBackoff() {
  constexpr int kMaxDoublings = 6;
  backoff_until_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                      std::chrono::duration<double>(options_.poll_seconds) *
                                      (1 << std::min(++failure_count_, kMaxDoublings)));
}

absl::Status SlurmAllocator::AdjustAllocations() {
  ONSET_ASSIGN_OR_RETURN(const Allocations live, ListAllocations());
  ONSET_RETURN_IF_ERROR(ReconcileTokens(live));
  may_have_allocations_ = !live.empty();

  WorkerLists workers_by_allocation;
  for (const v1::WorkerStatus& worker : coordinator_.scheduler.ListWorkers()) {
    workers_by_allocation[worker.allocation()].push_back(worker);
    if (awaited_.erase(worker.allocation()) > 0) failure_count_ = 0;
  }
  if (std::erase_if(awaited_, [&](const std::string& id) { return !live.contains(id); }) > 0) {
    LogWarning(kUnconnectedWarning, {{"address", address_}});
    IncreaseBackoff();
  }

  ONSET_RETURN_IF_ERROR(CancelUnconnected(live, workers_by_allocation));

  const int64_t waiting_count = coordinator_.scheduler.GetLoad().startable_tasks;
  int64_t unserved_count = waiting_count;
  for (const auto& [id, allocation] : live) {
    const std::vector<v1::WorkerStatus>& workers = workers_by_allocation[id];
    const auto is_idle_for = [](double seconds) {
      return [seconds](const auto& worker) { return worker.idle_seconds() > seconds; };
    };
    if (workers.empty()) unserved_count -= options_.worker_count;
    // The tasks that wait do not fit an idle worker, and more of the same would not help.
    if (std::ranges::any_of(workers, is_idle_for(options_.poll_seconds))) unserved_count = 0;
    if (allocation.state == State::kPending && waiting_count == 0)
      ONSET_RETURN_IF_ERROR(CancelAllocation(id, allocation));
    if (std::ranges::all_of(workers, is_idle_for(options_.idle_seconds))) {
      for (const v1::WorkerStatus& worker : workers)
        coordinator_.scheduler.DrainWorker(worker.id()).IgnoreError();
    }
  }
  if (Clock::now() < backoff_until_) return absl::OkStatus();
  for (int64_t count = std::ssize(live); unserved_count > 0 && count < options_.max_allocations;
       ++count) {
    ONSET_RETURN_IF_ERROR(SubmitAllocation());
    unserved_count -= options_.worker_count;
  }
  return absl::OkStatus();
}

absl::StatusOr<SlurmAllocator::Allocations> SlurmAllocator::ListAllocations() const {
  // Without --all, an ordinary user does not see the jobs of a hidden partition.
  ONSET_ASSIGN_OR_RETURN(const std::string listing,
                         RunWithoutDefaults({"squeue", "--me", "--all", "--noheader",
                                             "--name=" + job_name_, "--format=%i %T %k"},
                                            clusters_));
  constexpr EnumNames<State, 3> kSqueueStates = {{"PENDING", "RUNNING", "COMPLETING"}};
  Allocations live;
  std::string cluster = clusters_;
  for (const auto line : absl::StrSplit(listing, '\n')) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    // With --clusters, each cluster's jobs follow its name.
    if (words.size() == 2 && words[0] == "CLUSTER:") cluster = words[1];
    if (int64_t token = 0; words.size() == 3 && absl::SimpleAtoi(words[2], &token)) {
      live[words[0]] = {token, kSqueueStates.Parse(words[1]).value_or(State::kOther), cluster};
    }
  }
  return live;
}

absl::Status SlurmAllocator::CancelAllocation(const std::string& id, const Allocation& allocation) {
  awaited_.erase(id);
  // With the name, a job of the same id on another cluster is left alone.
  return RunWithoutDefaults({"scancel", "--name=" + job_name_, id}, allocation.cluster).status();
}

absl::Status SlurmAllocator::ReconcileTokens(const Allocations& live) {
  std::set<int64_t> valid_tokens;
  ONSET_RETURN_IF_ERROR(coordinator_.store.Read([&](storage::Database& db) {
    for (const v1::Token& token : storage::ListTokens(db)) {
      if (token.user() == kUser && !token.revoked()) valid_tokens.insert(token.id());
    }
    return absl::OkStatus();
  }));
  std::set<int64_t> unused_tokens = valid_tokens;
  for (const auto& [id, allocation] : live) {
    unused_tokens.erase(allocation.token);
    if (valid_tokens.contains(allocation.token) || allocation.state == State::kCompleting) continue;
    LogInfo("cancelling a Slurm allocation whose token is revoked", {{"allocation", id}});
    ONSET_RETURN_IF_ERROR(CancelAllocation(id, allocation));
  }
  for (const int64_t token : unused_tokens)
    ONSET_RETURN_IF_ERROR(coordinator_.RevokeToken(token).status());
  return absl::OkStatus();
}

absl::Status SlurmAllocator::CancelUnconnected(const Allocations& live,
                                               const WorkerLists& workers) {
  std::erase_if(unconnected_since_, [&](const auto& entry) {
    return !live.contains(entry.first) || live.at(entry.first).state != State::kRunning ||
           workers.contains(entry.first);
  });
  for (const auto& [id, allocation] : live) {
    if (allocation.state != State::kRunning || workers.contains(id)) continue;
    const Clock::time_point since = unconnected_since_.try_emplace(id, Clock::now()).first->second;
    if (Clock::now() - since < std::chrono::duration<double>(options_.connect_timeout_seconds))
      continue;
    LogWarning(kUnconnectedWarning, {{"allocation", id}, {"address", address_}});
    ONSET_RETURN_IF_ERROR(CancelAllocation(id, allocation));
    IncreaseBackoff();
  }
  return absl::OkStatus();
}

absl::Status SlurmAllocator::SubmitAllocation() {
  may_have_allocations_ = true;
  ONSET_ASSIGN_OR_RETURN(const v1::Token token,
                         coordinator_.auth.CreateToken(kUser, storage::Role::kWorker));
  std::vector<std::string> command = {"sbatch", "--output=/dev/null", "--chdir=/"};
  command.insert(command.end(), options_.arguments.begin(), options_.arguments.end());
  command.insert(command.end(), {"--parsable", "--ntasks=1", "--job-name=" + job_name_,
                                 fmt::format("--cpus-per-task={}", options_.worker_count),
                                 fmt::format("--comment={}", token.id())});
  ONSET_ASSIGN_OR_RETURN(
      const std::string output,
      RunSubprocess(command, MakeBatchScript(options_, address_, certificate_, token.secret())));
  // "ID" or "ID;CLUSTER".
  const std::string id = output.substr(0, output.find_first_of(";\n"));
  awaited_.insert(id);
  LogInfo("Slurm allocation submitted", {{"allocation", id}});
  return absl::OkStatus();
}

}  // namespace onset
