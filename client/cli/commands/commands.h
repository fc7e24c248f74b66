// The commands of `onset`, and their parsed arguments.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/connection_target.h"
#include "server/options.h"

namespace onset {

struct CommonArguments {
  ConnectionTarget target;
  bool json = false;
};

struct WaitArguments {
  // -1 means one per core.
  int worker_count = -1;
  // Receives the report; empty for no report.
  std::filesystem::path output_directory;
};

struct StudyArguments {
  std::filesystem::path file;
  // "STEP.KEY=VALUE".
  std::vector<std::string> overrides;
  std::string idempotency_key;
  WaitArguments wait;
};

// For `import` and `predict`, which submit a one-step study.
struct StepArguments {
  std::string name;
  // The files to import, or the model to predict from.
  std::vector<std::string> positionals;
  // "KEY=VALUE".
  std::vector<std::string> settings;
  bool dry_run = false;
  std::filesystem::path output;
};

absl::Status RunStudyCommand(const CommonArguments& common, const StudyArguments& arguments);
absl::Status RunSubmitCommand(const CommonArguments& common, const StudyArguments& arguments);
absl::Status RunImportCommand(const CommonArguments& common, const StepArguments& arguments);
absl::Status RunPredictCommand(const CommonArguments& common, const StepArguments& arguments);

absl::Status RunStatusCommand(const CommonArguments& common, const std::string& study);
absl::Status RunWaitCommand(const CommonArguments& common, const std::string& study,
                            const WaitArguments& arguments);
absl::Status RunEventsCommand(const CommonArguments& common, const std::string& study, bool follow,
                              int64_t cursor);
absl::Status RunCancelCommand(const CommonArguments& common, const std::string& study);
absl::Status RunRetryCommand(const CommonArguments& common, const std::string& study);

struct ListArguments {
  std::string collection;
  std::string study;
  std::string name;
  std::string owner;
  std::string state;
  std::string kind;
  int limit = 50;
  std::string page;
};

// For `export` and `plot`.
struct OutputArguments {
  std::string ref;
  std::filesystem::path file;
  std::string table;
  std::string array;
  std::string figure;
  std::optional<int64_t> run;
  std::optional<int64_t> channel;
  int64_t frame = -1;
};

absl::Status RunListCommand(const CommonArguments& common, const ListArguments& arguments);
absl::Status RunShowCommand(const CommonArguments& common, const std::string& ref);
absl::Status RunDeleteCommand(const CommonArguments& common, const std::string& ref);
absl::Status RunExportCommand(const CommonArguments& common, const OutputArguments& arguments);
absl::Status RunPlotCommand(const CommonArguments& common, const OutputArguments& arguments);

struct WorkerArguments {
  int64_t memory = 0;
  // Seconds without a coordinator after which the worker exits; 0 for no timeout.
  double connect_timeout = 0;
  // The parent process, whose exit kills the worker; 0 for none.
  int supervisor_pid = 0;
};

absl::Status RunServeCommand(const CommonArguments& common, CoordinatorOptions options);
absl::Status RunWorkerCommand(const CommonArguments& common, const WorkerArguments& arguments);
absl::Status RunCertificateCommand(const CommonArguments& common,
                                   const std::vector<std::string>& hosts, bool replace);

struct AdminArguments {
  std::string user;
  std::string role = "member";
  int64_t id = 0;
  std::optional<int> cores;
  std::optional<int64_t> storage;
  bool resume = false;
  bool keep_tokens = false;
  std::filesystem::path file;
};

absl::Status RunLoginCommand(const CommonArguments& common);
absl::Status RunCreateTokenCommand(const CommonArguments& common, const AdminArguments& arguments);
absl::Status RunListTokensCommand(const CommonArguments& common);
absl::Status RunRevokeTokenCommand(const CommonArguments& common, const AdminArguments& arguments);
absl::Status RunLimitsCommand(const CommonArguments& common, const AdminArguments& arguments);
absl::Status RunDrainCommand(const CommonArguments& common, const AdminArguments& arguments);
absl::Status RunBackupCommand(const CommonArguments& common, const AdminArguments& arguments);
absl::Status RunRestoreCommand(const CommonArguments& common, const AdminArguments& arguments);
absl::Status RunCheckCommand(const CommonArguments& common);

}  // namespace onset
