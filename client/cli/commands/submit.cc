// The commands that submit a study: run, submit, import and predict.
#include "absl/strings/str_join.h"
#include "base/atomic_file.h"
#include "base/file_history.h"
#include "client/cli/client.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print.h"
#include "client/cli/upload.h"
#include "client/cli/wait.h"
#include "client/export/export.h"
#include "client/export/input_guard.h"
#include "client/import/import.h"
#include "client/import/sources.h"
#include "onset/v1/submissions_service.grpc.pb.h"
#include "proto/wire/content_ref.h"
#include "proto/wire/import_spec.h"
#include "proto/wire/study_text.h"

namespace onset {
namespace {

namespace fs = std::filesystem;

struct StudyFile {
  v1::Study study;
  KeyLines keys;
  // Paths in the study are relative to this.
  fs::path directory;
};

// The stem of `file`, with a prefix if the server would parse it as an id.
std::string MakeStudyName(const fs::path& file) {
  const std::string stem = file.stem();
  return stem.find_first_not_of("0123456789+- ") == std::string::npos ? "study-" + stem : stem;
}

absl::StatusOr<StudyFile> ReadStudyFile(const StudyArguments& arguments) {
  const fs::path& path = arguments.file;
  if (fs::is_directory(path) || (fs::is_regular_file(path) && file_size(path) > kMaxStudyBytes)) {
    return MakeInvalidArgumentError(
        "{} is {}; expected a study file of at most {} bytes", path.string(),
        fs::is_directory(path) ? "a directory" : "too large", kMaxStudyBytes);
  }
  ONSET_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  RecordInputFiles({&path, 1});
  StudyFile file = {.directory = path.parent_path()};
  ONSET_ASSIGN_OR_RETURN(file.keys, ReadStudyText(text, path, arguments.overrides, file.study));
  if (file.study.name().empty()) file.study.set_name(MakeStudyName(path));
  return file;
}

absl::StatusOr<StudyFile> MakeOneStepStudy(const std::string& name, const std::string& kind,
                                           const std::string& step, const std::string& first_key,
                                           const StepArguments& arguments) {
  std::vector<std::string> overrides;
  overrides.reserve(arguments.settings.size());
  for (const std::string& setting : arguments.settings) {
    overrides.push_back(fmt::format("{}.{}", step, setting));
  }
  const std::string text =
      fmt::format("name = {}\n[{}.{}]\n{}\n",
                  QuoteToml(arguments.name.empty() ? name : arguments.name), kind, step, first_key);
  StudyFile file;
  ONSET_RETURN_IF_ERROR(ReadStudyText(text, "", overrides, file.study).status());
  return file;
}

// Sets `upload` to the id of the step's data. An exported study has both `files` and `upload`: the
// files are read if they are there, and must then hold the data that `upload` names.
absl::Status UploadImport(Client& client, v1::ImportSpec& import, const fs::path& base,
                          const std::string& submission_key) {
  const std::string expected_ref = import.upload();
  if (!expected_ref.empty() && import.files().empty()) return absl::OkStatus();
  std::optional<std::string> expected_key = ParseContentRef(expected_ref);
  if (!expected_ref.empty()) {
    const absl::StatusOr<v1::Result> expected = client.results().FindResult(expected_ref);
    if (!absl::IsNotFound(expected.status())) ONSET_RETURN_IF_ERROR(expected.status());
    // An id says nothing of the content, but equal files and options do.
    if (expected.ok() && MatchesUpload(import, *expected) &&
        !files::FindSources(import, base).ok()) {
      return absl::OkStatus();
    }
    if (expected.ok()) expected_key = expected->provenance().key();
  }
  import.clear_upload();
  ONSET_ASSIGN_OR_RETURN(const v1::Result stored,
                         UploadFiles(client.connection(), import, base, submission_key));
  if (!expected_ref.empty() && expected_key != stored.provenance().key()) {
    return MakeInvalidArgumentError(
        "upload: \"{}\" is not the data that `files` gives; remove `upload` to use the files, or "
        "`files` to use the stored data",
        expected_ref);
  }
  import.set_upload(std::to_string(stored.id()));
  return absl::OkStatus();
}

absl::StatusOr<v1::StudyStatus> SubmitStudyFile(Client& client, StudyFile file,
                                                const std::string& key = "") {
  v1::SubmitRequest request;
  // With a key, a call that is repeated after a lost connection submits nothing twice.
  request.set_idempotency_key(key.empty() ? MakeIdempotencyKey() : key);
  for (v1::ImportSpec& import : *file.study.mutable_import()) {
    const absl::Status status =
        UploadImport(client, import, file.directory, request.idempotency_key());
    if (status.ok()) continue;
    // A submission without a study is rejected, which releases the uploads so far.
    if (!absl::IsUnavailable(status)) {
      client.connection().CallUnary(&v1::Submissions::Stub::Submit, request).IgnoreError();
    }
    return file.keys.AddLocation(AddErrorContext("import." + import.name(), status));
  }
  *request.mutable_study() = std::move(file.study);
  auto status = client.connection().CallUnary(&v1::Submissions::Stub::Submit, request);
  if (!status.ok()) return file.keys.AddLocation(status.status());
  return status;
}

absl::StatusOr<v1::StudyStatus> SubmitAndAwaitStudy(Client& client, StudyFile file,
                                                    const std::string& key = "") {
  ONSET_ASSIGN_OR_RETURN(const v1::StudyStatus study,
                         SubmitStudyFile(client, std::move(file), key));
  return AwaitStudy(client, std::to_string(study.id()), /*cancel_on_interrupt=*/true);
}

}  // namespace

absl::Status RunStudyCommand(const CommonArguments& common, const StudyArguments& arguments) {
  ONSET_ASSIGN_OR_RETURN(StudyFile file, ReadStudyFile(arguments));
  Client client(common.target, arguments.wait.worker_count, /*is_eager=*/true);
  ONSET_ASSIGN_OR_RETURN(const v1::StudyStatus study,
                         SubmitAndAwaitStudy(client, std::move(file), arguments.idempotency_key));
  return ReportStudy(client, study, common.json, arguments.wait.output_directory);
}

absl::Status RunSubmitCommand(const CommonArguments& common, const StudyArguments& arguments) {
  ONSET_ASSIGN_OR_RETURN(StudyFile file, ReadStudyFile(arguments));
  Client client(common.target);
  ONSET_ASSIGN_OR_RETURN(const v1::StudyStatus study,
                         SubmitStudyFile(client, std::move(file), arguments.idempotency_key));
  common.json ? PrintJson(study) : PrintLine(std::to_string(study.id()));
  if (client.is_coordinator() && study.finished() == 0) {
    PrintToStderr(fmt::format("No server is running: `onset wait {}` or `onset serve` will run it.",
                              study.id()));
  }
  return absl::OkStatus();
}

absl::Status RunImportCommand(const CommonArguments& common, const StepArguments& arguments) {
  const std::string files =
      absl::StrJoin(arguments.positionals, ",\n",
                    [](std::string* out, const std::string& path) { *out += QuoteToml(path); });
  ONSET_ASSIGN_OR_RETURN(StudyFile file,
                         MakeOneStepStudy(MakeStudyName(arguments.positionals.front()), "import",
                                          "data", "files = [" + files + "]", arguments));
  if (arguments.dry_run) {
    ONSET_ASSIGN_OR_RETURN(const v1::Result result, DescribeImport(file.study.import(0), ""));
    if (common.json) {
      PrintJson(result);
    } else {
      PrintLine(result.type() + ": " + result.summary());
      PrintFindings(result);
    }
    return absl::OkStatus();
  }
  Client client(common.target);
  ONSET_ASSIGN_OR_RETURN(const v1::StudyStatus study, SubmitStudyFile(client, std::move(file)));
  return ReportStudy(client, study, common.json, "");
}

absl::Status RunPredictCommand(const CommonArguments& common, const StepArguments& arguments) {
  ONSET_ASSIGN_OR_RETURN(
      StudyFile file,
      MakeOneStepStudy("predict", "predict", "forecast",
                       "from = " + QuoteToml(arguments.positionals.front()), arguments));
  Client client(common.target, /*worker_count=*/1, /*is_eager=*/true);
  ONSET_ASSIGN_OR_RETURN(const v1::StudyStatus study, SubmitAndAwaitStudy(client, std::move(file)));
  ONSET_RETURN_IF_ERROR(ReportStudy(client, study, common.json, ""));
  if (arguments.output.empty()) return absl::OkStatus();
  ONSET_ASSIGN_OR_RETURN(const v1::Result result,
                         client.results().GetResult(study.jobs(0).result()));
  ONSET_RETURN_IF_ERROR(CheckOutputIsNotInput(client.results(), result, arguments.output));
  return ExportToFile(client.results(), result, arguments.output, {});
}

}  // namespace onset
