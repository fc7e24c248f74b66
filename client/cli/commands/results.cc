// The commands on one result: show, delete, export and plot.
#include "absl/strings/str_join.h"
#include "base/atomic_file.h"
#include "client/cli/client.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print.h"
#include "client/export/export.h"
#include "client/export/input_guard.h"
#include "onset/v1/results_service.grpc.pb.h"
#include "onset/v1/submissions_service.grpc.pb.h"
#include "server/figures/figures.h"
#include "workers/results/tables.h"

namespace onset {
namespace {

absl::StatusOr<v1::StudyText> FetchStudyText(Client& client, const v1::Result& result) {
  return client.connection().CallUnary(&v1::Submissions::Stub::Reproduce,
                                       MakeRef(std::to_string(result.id())));
}

void PrintList(const char* label, const std::vector<std::string>& items) {
  if (!items.empty()) PrintLine(fmt::format("{}: {}", label, absl::StrJoin(items, ", ")));
}

void PrintProvenance(Client& client, const v1::Result& result) {
  const v1::Provenance& provenance = result.provenance();
  PrintLine(fmt::format("Made {} for {} by {} {}", FormatTime(provenance.created()),
                        provenance.owner(), provenance.kind(), provenance.step()));
  std::vector<std::string> inputs;
  for (const auto& input : provenance.inputs()) {
    inputs.push_back(fmt::format("{} (result {})", input.first, input.second));
  }
  std::ranges::sort(inputs);
  PrintList("Inputs", inputs);
  if (provenance.numerics_version() != 0) {
    PrintLine(fmt::format("Numerics version: {}", provenance.numerics_version()));
  }
  if (const auto study = FetchStudyText(client, result); study.ok()) {
    PrintLine("\nThe study that reproduces it:\n\n" + study->toml());
  }
}

std::string DescribeDeletion(const v1::Deletion& deleted) {
  std::string text = "Deleted ";
  if (deleted.studies() > 0) text += "the study and ";
  if (deleted.steps() > 0) text += fmt::format("{} step(s) and ", deleted.steps());
  text += fmt::format("{} result(s), {}", deleted.results(), FormatBytes(deleted.bytes()));
  if (deleted.kept_results() > 0) {
    text += fmt::format("; kept {} result(s) that something else uses", deleted.kept_results());
  }
  return text;
}

}  // namespace

absl::Status RunShowCommand(const CommonArguments& common, const std::string& ref) {
  std::optional<Client> client(std::in_place, common.target);
  const absl::StatusOr<v1::Result> result = client->results().FindResult(ref);
  if (absl::IsNotFound(result.status())) {
    client.reset();
    return RunStatusCommand(common, ref).ok() ? absl::OkStatus() : result.status();
  }
  ONSET_RETURN_IF_ERROR(result.status());
  if (common.json) {
    PrintJson(*result);
    return absl::OkStatus();
  }
  PrintAnswers(*result);
  PrintLine(fmt::format("{} {}: {}", result->type(), result->id(), result->summary()));
  PrintFindings(*result);
  std::vector<std::string> tables;
  for (const v1::Table& table : ListTables(*result)) tables.push_back(table.name());
  PrintList("Tables", tables);
  PrintList("Figures", ListFigures(*result));
  PrintProvenance(*client, *result);
  return absl::OkStatus();
}

absl::Status RunDeleteCommand(const CommonArguments& common, const std::string& ref) {
  Client client(common.target);
  ONSET_ASSIGN_OR_RETURN(const v1::Deletion deleted,
                         client.connection().CallUnary(&v1::Results::Stub::Delete, MakeRef(ref)));
  common.json ? PrintJson(deleted) : PrintLine(DescribeDeletion(deleted));
  if (!deleted.reclaim_error().empty()) {
    PrintToStderr("The space is not returned yet, and will be later: " + deleted.reclaim_error());
  }
  return absl::OkStatus();
}

absl::Status RunExportCommand(const CommonArguments& common, const OutputArguments& arguments) {
  Client client(common.target);
  ONSET_ASSIGN_OR_RETURN(const v1::Result result, client.results().FindResult(arguments.ref));
  ONSET_RETURN_IF_ERROR(CheckOutputIsNotInput(client.results(), result, arguments.file));
  if (arguments.file.extension() == ".toml") {
    ONSET_ASSIGN_OR_RETURN(const v1::StudyText study, FetchStudyText(client, result));
    return ReplaceFile(arguments.file, study.toml());
  }
  return ExportToFile(client.results(), result, arguments.file,
                      {arguments.table, arguments.array, arguments.run});
}

absl::Status RunPlotCommand(const CommonArguments& common, const OutputArguments& arguments) {
  Client client(common.target);
  ONSET_ASSIGN_OR_RETURN(const v1::Result result, client.results().FindResult(arguments.ref));
  ONSET_RETURN_IF_ERROR(CheckOutputIsNotInput(client.results(), result, arguments.file));
  return PlotToFile(client.results(), result, arguments.file,
                    {.figure = arguments.figure,
                     .run = arguments.run.value_or(0),
                     .frame = arguments.frame,
                     .channel = arguments.channel});
}

}  // namespace onset
