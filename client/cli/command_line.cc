// Every command and option. CLI11 is slow to compile, so it stays in this file.
#include "client/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <functional>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/completion.h"
#include "client/cli/commands/init.h"
#include "client/cli/print.h"
#include "client/cli/step_flags.h"
#include "server/release.h"

namespace onset {
namespace {

int GetExitCode(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return 0;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kAlreadyExists:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kPermissionDenied:
    case absl::StatusCode::kUnauthenticated:
      return 2;
    default:
      return 1;
  }
}

CompletionNode BuildCompletionTree(const CLI::App& command) {
  CompletionNode tree = {command.get_name(), command.get_description()};
  for (const CLI::App* child : command.get_subcommands({}))
    tree.children.push_back(BuildCompletionTree(*child));
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;
    for (const std::string& name : option->get_snames()) {
      tree.children.push_back(
          {"-" + name, option->get_description(), option->get_expected_min() > 0});
    }
    for (const std::string& name : option->get_lnames()) {
      tree.children.push_back(
          {"--" + name, option->get_description(), option->get_expected_min() > 0});
    }
    // The type of an argument with choices reads "TEXT:{this,that}".
    const std::vector<std::string> parts =
        absl::StrSplit(option->get_type_name(), absl::ByAnyChar("{,}"));
    for (size_t i = 1; option->get_positional() && i + 1 < parts.size(); ++i) {
      tree.children.push_back({parts[i]});
    }
  }
  return tree;
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", kRelease);
    app_.require_subcommand(1);
    AddCommonOptions(app_);
    AddSetupCommands();
    AddSubmitCommands();
    AddControlCommands();
    AddResultCommands();
    AddServerCommands();
    AddAdminCommands();
  }

  int Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    const absl::Status status = ExecuteCommand();
    if (!status.ok()) PrintToStderr("onset: " + std::string(status.message()));
    return GetExitCode(status);
  }

 private:
  absl::Status ExecuteCommand() try {
    ONSET_ASSIGN_OR_RETURN(common_.target, ResolveTarget(common_.target));
    return action_();
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }

  void AddCommonOptions(CLI::App& command) {
    ConnectionTarget& target = common_.target;
    const char* group = "Connection";
    command.add_option("--store", target.store, "The store's directory (ONSET_STORE)")
        ->group(group);
    command.add_option("--server", target.server, "A server's HOST:PORT (ONSET_SERVER)")
        ->group(group);
    command
        .add_option("--certificate", target.certificate,
                    "The server's PEM file (ONSET_CERTIFICATE)")
        ->group(group);
    command.add_flag("--json", common_.json, "Print JSON");
  }

  CLI::App& AddCommand(CLI::App& parent, const char* name, const char* help,
                       std::function<absl::Status()> action) {
    CLI::App& command = *parent.add_subcommand(name, help)->group(group_);
    command.callback([this, action = std::move(action)] { action_ = action; });
    AddCommonOptions(command);
    return command;
  }

  // A command whose one argument is a study or a result.
  CLI::App& AddRefCommand(const char* name, const char* help, const char* argument_name,
                          absl::Status (*action)(const CommonArguments&, const std::string&)) {
    CLI::App& command =
        AddCommand(app_, name, help, [this, action] { return action(common_, ref_); });
    command.add_option(argument_name, ref_)->required();
    return command;
  }

  void AddWaitOptions(CLI::App& command) {
    command
        .add_option("--workers", study_.wait.worker_count,
                    "Worker processes (default: one per core)")
        ->check(CLI::Range(1, 4096));
    command.add_option("--out", study_.wait.output_directory,
                       "A directory for tables, figures and a report");
  }

  void AddStudyOptions(CLI::App& command) {
    command.add_option("STUDY", study_.file, "A study file")->required();
    command.add_option("--set", study_.overrides, "STEP.KEY=VALUE, or seed=2")
        ->allow_extra_args(false);
    command.add_option("--key", study_.idempotency_key, "Submit at most once under this key");
  }

  void AddStepFlags(CLI::App& command, const std::string& kind, const std::string& positional_key) {
    command.add_option("--name", step_.name, "The name to store it under");
    command.add_option("--set", step_.settings, "KEY=VALUE")->allow_extra_args(false);
    const std::string group = "Keys of [" + kind + ".NAME], as in docs/reference.md";
    for (const StepFlag& key : ListStepFlags(kind, positional_key)) {
      const auto set = [this, key](const std::vector<std::string>& values) {
        for (std::string& setting : key.make_settings(values))
          step_.settings.push_back(std::move(setting));
      };
      CLI::Option* option =
          key.is_switch ? command.add_flag_callback(key.flag, [set] { set({"true"}); })
                        : command.add_option_function<std::vector<std::string>>(key.flag, set);
      if (!key.is_switch && !key.takes_list) option->expected(1)->allow_extra_args(false);
      option->group(group);
    }
  }

  void AddSetupCommands() {
    group_ = "Getting started";
    CLI::App& init = AddCommand(app_, "init", "Write a commented study to start from",
                                [this] { return RunInitCommand(init_, common_.json); });
    init.validate_positionals()->option_defaults()->always_capture_default();
    init.add_option("KIND", init_.kind, "What you have")->check(CLI::IsMember(ListTemplateKinds()));
    init.add_option("FILE,-o,--output", init_.file, "It is never overwritten");
    CLI::App& completion =
        AddCommand(app_, "completion", "Print a shell's completion script",
                   [this] { return RunCompletionCommand(BuildCompletionTree(app_), completion_); });
    completion.add_option("SHELL", completion_.shell)
        ->required()
        ->check(CLI::IsMember(ListShells()));
    completion.add_option("--line", completion_.line)->group("");
  }

  void AddSubmitCommands() {
    group_ = "Studies";
    CLI::App& run = AddCommand(app_, "run", "Run a study and print its findings",
                               [this] { return RunStudyCommand(common_, study_); });
    AddStudyOptions(run);
    AddWaitOptions(run);
    AddStudyOptions(AddCommand(app_, "submit", "Queue a study and print its id",
                               [this] { return RunSubmitCommand(common_, study_); }));

    CLI::App& import = AddCommand(app_, "import", "Store recordings, as NAME/data",
                                  [this] { return RunImportCommand(common_, step_); });
    import.add_option("FILE", step_.positionals)->required();
    import.add_flag("--dry-run", step_.dry_run, "Only show how the files would be read");
    AddStepFlags(import, "import", "files");

    CLI::App& predict = AddCommand(app_, "predict", "Forecast at new parameters: --at A=2 B=5",
                                   [this] { return RunPredictCommand(common_, step_); });
    predict.add_option("MODEL", step_.positionals)->required()->expected(1);
    predict.add_option("-o,--output", step_.output, "A file for the forecast");
    AddStepFlags(predict, "predict", "from");
  }

  void AddControlCommands() {
    AddRefCommand("status", "Show a study's steps", "STUDY", RunStatusCommand);
    CLI::App& wait = AddCommand(app_, "wait", "Wait for a study and print its findings",
                                [this] { return RunWaitCommand(common_, ref_, study_.wait); });
    wait.add_option("STUDY", ref_)->required();
    AddWaitOptions(wait);
    CLI::App& watch =
        AddCommand(app_, "watch", "Print events as they happen, of one study or of all",
                   [this] { return RunEventsCommand(common_, ref_, true, cursor_); });
    watch.add_option("STUDY", ref_);
    watch.add_option("--cursor", cursor_, "Start after this event");
    AddCommand(app_, "logs", "Print a study's events and log so far",
               [this] { return RunEventsCommand(common_, ref_, false, 0); })
        .add_option("STUDY", ref_)
        ->required();
    AddRefCommand("cancel", "Stop a study", "STUDY", RunCancelCommand);
    AddRefCommand("retry", "Resume a failed or cancelled study", "STUDY", RunRetryCommand);
  }

  CLI::App& AddOutputCommand(const char* name, const char* help,
                             absl::Status (*action)(const CommonArguments&,
                                                    const OutputArguments&)) {
    CLI::App& command =
        AddCommand(app_, name, help, [this, action] { return action(common_, output_); });
    command.add_option("REF", output_.ref, "A result's id, or STUDY/STEP")->required();
    command.add_option("-o,--output", output_.file, "Its extension selects the format")->required();
    command.add_option("--run", output_.run, "One run, counted from 0");
    return command;
  }

  void AddResultCommands() {
    group_ = "Results";
    CLI::App& list = AddCommand(app_, "list", "List what the store holds, newest first",
                                [this] { return RunListCommand(common_, list_); });
    list.add_option("WHAT", list_.collection)
        ->required()
        ->check(CLI::IsMember({"studies", "jobs", "results", "datasets", "features", "models",
                               "bifurcations", "workers"}));
    list.add_option("--study", list_.study, "Only those of this study");
    list.add_option("--name", list_.name, "Only studies or steps of this name");
    list.add_option("--owner", list_.owner, "Only this user's");
    list.add_option("--state,--status", list_.state, "Only those in this state");
    list.add_option("--kind", list_.kind, "Only jobs, results or points of this kind");
    list.add_option("--limit", list_.limit, "Rows on a page")->capture_default_str();
    list.add_option("--page", list_.page, "The page token from the previous page");

    AddRefCommand("show", "Show a result and where it came from", "REF", RunShowCommand);
    AddRefCommand("delete", "Delete a result, or a study and its results", "REF", RunDeleteCommand);
    CLI::App& file = AddOutputCommand("export", "Write a result to a file", RunExportCommand);
    file.add_option("--table", output_.table, "Another of the result's tables");
    file.add_option("--array", output_.array, "Another of the result's arrays");
    CLI::App& plot = AddOutputCommand("plot", "Draw a result", RunPlotCommand);
    plot.add_option("--figure", output_.figure, "One of those that `onset show` lists");
    plot.add_option("--frame", output_.frame, "Counted from 0, or from the end if negative");
    plot.add_option("--channel", output_.channel, "Counted from 0");
  }

  void AddSlurmOptions(CLI::App& group) {
    SlurmOptions& slurm = serve_.slurm;
    group.add_option("--slurm", slurm.max_allocations, "Maximum number of worker allocations");
    group.add_option("--slurm-workers", slurm.worker_count, "Workers per allocation")
        ->check(CLI::PositiveNumber);
    group.add_option("--sbatch", slurm.arguments, "An option for sbatch: --sbatch=--time=4:00:00")
        ->allow_extra_args(false);
    group.add_option("--slurm-idle", slurm.idle_seconds,
                     "Seconds before an idle allocation is released");
    group.add_option("--slurm-poll", slurm.poll_seconds, "Seconds between polls of Slurm's queue")
        ->check(CLI::Range(0.1, 3600.0));
    group
        .add_option("--slurm-give-up", slurm.connect_timeout_seconds,
                    "Seconds before an allocation without a connected worker is cancelled")
        ->check(CLI::Range(1.0, 1e6));
    group.add_option("--slurm-address", slurm.address, "HOST:PORT as the nodes reach this server");
    group.add_option("--slurm-program", slurm.program, "Where the nodes find onset");
  }

  void AddServerCommands() {
    group_ = "Server";
    const CLI::AsSizeValue size(/*kb_is_1000=*/true);
    CLI::App& serve = AddCommand(app_, "serve", "Run the coordinator and its local workers",
                                 [this] { return RunServeCommand(common_, serve_); });
    serve.option_defaults()->always_capture_default();
    serve.add_option("--listen", serve_.listen, "HOST:PORT; any but loopback needs a certificate");
    serve.add_option("--http", serve_.http,
                     "The dashboard's HOST:PORT (default: the next port), or off");
    serve.add_option("--workers", serve_.worker_count, "Local workers; -1 for one per core")
        ->check(CLI::Range(-1, 4096));
    serve.add_flag("--tls", serve_.tls, "Use TLS on loopback too");
    serve.add_option("--private-key", serve_.private_key, "The key of --certificate");
    serve.add_option("--lease", serve_.lease_seconds, "Lease timeout, in seconds")
        ->check(CLI::Range(0.1, 86400.0));
    serve.add_option("--attempts", serve_.max_attempts, "Worker losses before a task fails")
        ->check(CLI::PositiveNumber);
    serve.add_option("--task-memory", serve_.task_memory, "A task's limit; 0 for this server's")
        ->transform(size);
    serve.add_option("--largest-upload", serve_.max_upload_bytes)->transform(size);
    serve.add_option("--rate", serve_.requests_per_second, "Requests a second, for each token")
        ->check(CLI::PositiveNumber);

    AddSlurmOptions(*serve.add_option_group("Slurm"));

    CLI::App& worker = AddCommand(app_, "worker", "Run one more worker",
                                  [this] { return RunWorkerCommand(common_, worker_); });
    worker.add_option("--memory", worker_.memory, "Take only tasks that fit in this")
        ->transform(size);
    worker
        .add_option("--give-up", worker_.connect_timeout,
                    "Exit after this many seconds without a server")
        ->check(CLI::Range(0.0, 1e9));
    worker.add_option("--supervisor", worker_.supervisor_pid)->group("");

    CLI::App& certificate =
        AddCommand(app_, "certificate", "Make the server's TLS certificate",
                   [this] { return RunCertificateCommand(common_, hosts_, replace_); });
    certificate.add_option("HOST", hosts_, "Each name or address that users connect to")
        ->required();
    certificate.add_flag("--replace", replace_, "Replace an existing certificate");
  }

  void AddAdminCommands() {
    AddCommand(app_, "login",
               "Save a server and a token (asked for, or ONSET_TOKEN) as the default",
               [this] { return RunLoginCommand(common_); })
        .add_option("ADDRESS", common_.target.server);
    AddCommand(app_, "logout", "Delete the saved login", [] {
      DeleteLogin();
      return absl::OkStatus();
    });
    CLI::App& token =
        *app_.add_subcommand("token", "Create, list and revoke tokens")->group(group_);
    token.require_subcommand(1);
    CLI::App& create = AddCommand(token, "create", "Print a new token",
                                  [this] { return RunCreateTokenCommand(common_, admin_); });
    create.add_option("USER", admin_.user)->required();
    create.add_option("--role", admin_.role, "viewer, member, admin or worker")
        ->capture_default_str();
    AddCommand(token, "list", "List the tokens", [this] { return RunListTokensCommand(common_); });
    AddCommand(token, "revoke", "Revoke a token",
               [this] { return RunRevokeTokenCommand(common_, admin_); })
        .add_option("ID", admin_.id)
        ->required();

    CLI::App& limits = AddCommand(app_, "limits", "Show or set users' limits",
                                  [this] { return RunLimitsCommand(common_, admin_); });
    CLI::Option* user = limits.add_option("USER", admin_.user);
    limits.add_option("--cores", admin_.cores, "Tasks at once; 0 for any")->needs(user);
    limits.add_option("--storage", admin_.storage, "Such as 50GB; 0 for any")
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
        ->needs(user);
    CLI::App& drain = AddCommand(app_, "drain", "Let running tasks finish, and start no more",
                                 [this] { return RunDrainCommand(common_, admin_); });
    drain.add_option("WORKER", admin_.id, "Only this worker, which then exits");
    drain.add_flag("--resume", admin_.resume, "Start tasks again");
    AddCommand(app_, "backup", "Copy the store to a file while it is in use",
               [this] { return RunBackupCommand(common_, admin_); })
        .add_option("FILE", admin_.file)
        ->required();
    CLI::App& restore = AddCommand(app_, "restore", "Make a new store from a backup",
                                   [this] { return RunRestoreCommand(common_, admin_); });
    restore.add_option("FILE", admin_.file)->required();
    restore.add_flag("--keep-tokens", admin_.keep_tokens,
                     "Keep the backup's tokens valid, even any that were revoked after it");
    AddCommand(app_, "check", "Check the store's integrity",
               [this] { return RunCheckCommand(common_); });
  }

  CLI::App app_{"Onset finds where a pattern-forming system changes behaviour.", "onset"};
  std::string group_;
  std::function<absl::Status()> action_;

  CommonArguments common_;
  std::string ref_;
  int64_t cursor_ = 0;
  InitArguments init_;
  CompletionArguments completion_;
  StudyArguments study_;
  StepArguments step_;
  ListArguments list_;
  OutputArguments output_;
  CoordinatorOptions serve_ = {.listen = "127.0.0.1:7461", .worker_count = -1};
  WorkerArguments worker_;
  std::vector<std::string> hosts_;
  bool replace_ = false;
  AdminArguments admin_;
};

}  // namespace

int RunCommandLine(int argc, char** argv) { return CommandLine().Run(argc, argv); }

}  // namespace onset
