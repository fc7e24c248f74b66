// The commands that run on server hosts: serve, worker, certificate and restore.
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/atomic_file.h"
#include "base/host_limits.h"
#include "client/cli/client.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print.h"
#include "proto/wire/study_text.h"
#include "server/auth/certificate.h"
#include "server/log.h"
#include "server/supervisor.h"
#include "storage/maintenance.h"
#include "workers/runtime/worker.h"

namespace onset {
namespace {

absl::StatusOr<storage::StoreDirectory> GetStoreDirectory(const CommonArguments& common) {
  if (!common.target.store.empty()) return storage::StoreDirectory{common.target.store};
  return MakeInvalidArgumentError(
      "this command works on a store, not on the server {}; give --store DIR",
      common.target.server);
}

// Retries while a short-lived command holds the store lock.
absl::StatusOr<std::unique_ptr<Coordinator>> StartCoordinatorWithRetry(
    const CoordinatorOptions& options) {
  for (int attempt = 1;; SleepWithBackoff(attempt++)) {
    auto coordinator = Coordinator::Start(options);
    if (!absl::IsAlreadyExists(coordinator.status()) || attempt > 8) return coordinator;
  }
}

// A worker never opens the store; it waits for a coordinator that does.
absl::StatusOr<Endpoint> AwaitCoordinator(const storage::StoreDirectory& directory,
                                          std::chrono::system_clock::time_point deadline) {
  for (int attempt = 1; std::chrono::system_clock::now() < deadline; SleepWithBackoff(attempt++)) {
    if (const auto address = ReadTextFile(directory.address()); address.ok()) {
      ONSET_ASSIGN_OR_RETURN(std::string token, ReadTextFile(directory.worker_token()));
      return Endpoint{*address, std::move(token)};
    }
    if (attempt == 8) PrintToStderr("Waiting for a coordinator on " + directory.path.string());
  }
  return MakeError(absl::StatusCode::kUnavailable, "no process serves {}", directory.path.string());
}

}  // namespace

absl::Status RunServeCommand(const CommonArguments& common, CoordinatorOptions options) {
  ONSET_ASSIGN_OR_RETURN(const storage::StoreDirectory directory, GetStoreDirectory(common));
  options.store = directory.path;
  options.certificate = common.target.certificate;
  if (options.worker_count < 0) options.worker_count = GetCoreLimit();
  StartLog();
  ONSET_ASSIGN_OR_RETURN(const std::unique_ptr<Coordinator> coordinator,
                         StartCoordinatorWithRetry(options));
  AwaitStopSignal([&] {
    const std::string& address = coordinator->public_address();
    const std::string& url = coordinator->public_url();
    const std::string token = directory.token();
    PrintLine(common.json
                  ? fmt::format(R"({{"address":{},"http":{},"token_file":{}}})", QuoteToml(address),
                                QuoteToml(url), QuoteToml(token))
                  : fmt::format("Listening on {} with {} workers. The admin token is in {}{}",
                                address, options.worker_count, token,
                                url.empty() ? "" : "\nThe dashboard is at " + url));
  });
  LogInfo("stopping");
  return absl::OkStatus();
}

absl::Status RunWorkerCommand(const CommonArguments& common, const WorkerArguments& arguments) {
  if (arguments.supervisor_pid != 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != arguments.supervisor_pid) return absl::OkStatus();
  }
  const auto resolve = [&](const absl::Status& last_error, int failure_count,
                           std::chrono::system_clock::time_point deadline) {
    if (failure_count == 8)
      PrintToStderr("Still connecting to the coordinator: " + std::string(last_error.message()));
    SleepWithBackoff(failure_count);
    return common.target.server.empty() ? AwaitCoordinator({common.target.store}, deadline)
                                        : GetServerEndpoint(common.target);
  };
  const char* allocation = std::getenv("SLURM_JOB_ID");
  return RunWorker(resolve, {arguments.memory, allocation == nullptr ? "" : allocation,
                             arguments.connect_timeout});
}

absl::Status RunCertificateCommand(const CommonArguments& common,
                                   const std::vector<std::string>& hosts, bool replace) {
  ONSET_ASSIGN_OR_RETURN(const storage::StoreDirectory directory, GetStoreDirectory(common));
  ONSET_RETURN_IF_ERROR(MakeCertificate(directory, hosts, replace));
  const std::string path = directory.certificate();
  PrintLine(common.json ? fmt::format(R"({{"certificate":{}}})", QuoteToml(path)) : path);
  PrintToStderr(
      "Give this file to users, for `onset login --server HOST:PORT --certificate FILE`.");
  return absl::OkStatus();
}

absl::Status RunRestoreCommand(const CommonArguments& common, const AdminArguments& arguments) {
  ONSET_ASSIGN_OR_RETURN(const storage::StoreDirectory directory, GetStoreDirectory(common));
  ONSET_ASSIGN_OR_RETURN(const storage::IntegrityReport integrity,
                         storage::RestoreBackup(arguments.file, directory, arguments.keep_tokens));
  if (!arguments.keep_tokens) {
    PrintToStderr(
        "The backup's tokens are revoked in this store; `onset token create` makes new ones.");
  }
  if (integrity.faults.empty()) return absl::OkStatus();
  for (const std::string& fault : integrity.faults) PrintToStderr(fault);
  return MakeError(
      absl::StatusCode::kDataLoss,
      "the store is restored, but {} of its results are damaged; import their files or run "
      "their studies again",
      integrity.corrupt_results.size());
}

}  // namespace onset
