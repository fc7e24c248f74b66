// `onset list`.
#include "absl/strings/str_join.h"
#include "client/cli/client.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print.h"
#include "onset/v1/results_service.grpc.pb.h"
#include "onset/v1/studies_service.grpc.pb.h"
#include "proto/wire/tables.h"

namespace onset {
namespace {

using std::to_string;

v1::Table TabulateStudies(const v1::Page& page) {
  v1::Table table = MakeTable({"id", "name", "owner", "state", "submitted", "finished"});
  for (const v1::StudyStatus& study : page.studies()) {
    AddRow(table, to_string(study.id()), study.name(), study.owner(), study.state(),
           FormatTime(study.created()), FormatTime(study.finished()));
  }
  return table;
}

v1::Table TabulateJobs(const v1::Page& page) {
  v1::Table table = MakeTable({"id", "study", "step", "kind", "state", "progress", "seconds"});
  for (const v1::JobStatus& job : page.jobs()) {
    AddRow(table, to_string(job.id()), to_string(job.study()), job.name(), job.kind(), job.state(),
           fmt::format("{:.0f}%", 100 * job.progress()),
           fmt::format("{:.1f}", job.worker_seconds()));
  }
  return table;
}

v1::Table TabulateWorkers(const v1::Page& page) {
  v1::Table table = MakeTable({"id", "host", "pid", "state", "job", "tasks", "allocation"});
  for (const v1::WorkerStatus& worker : page.workers()) {
    AddRow(table, to_string(worker.id()), worker.host(), to_string(worker.pid()), worker.state(),
           worker.job() == 0 ? "" : to_string(worker.job()), to_string(worker.tasks_done()),
           worker.allocation());
  }
  return table;
}

v1::Table TabulateResults(const v1::Page& page) {
  v1::Table table = MakeTable({"id", "from", "type", "owner", "size", "summary"});
  for (const v1::ResultEntry& result : page.results()) {
    AddRow(table, to_string(result.id()), result.origin(), result.type(), result.owner(),
           FormatBytes(result.bytes()), result.summary());
  }
  return table;
}

v1::Table TabulateBifurcations(const v1::Page& page) {
  v1::Table table =
      MakeTable({"result", "from", "kind", "at", "varied", "low", "high", "status", "in_gap"});
  for (const v1::PointEntry& entry : page.points()) {
    const v1::BifurcationPoint& point = entry.point();
    const std::string at =
        absl::StrJoin(point.parameters(), " ", [](std::string* out, const v1::Quantity& parameter) {
          *out += fmt::format("{}={:.7g}", parameter.name(), parameter.value());
        });
    AddRow(table, to_string(entry.result()), entry.origin(), point.kind(), at, point.varied(),
           point.low(), point.high(), point.status(), point.in_gap());
  }
  return table;
}

}  // namespace

absl::Status RunListCommand(const CommonArguments& common, const ListArguments& arguments) {
  v1::ListRequest request;
  request.set_study(arguments.study);
  request.set_name(arguments.name);
  request.set_owner(arguments.owner);
  request.set_state(arguments.state);
  request.set_kind(arguments.kind);
  request.set_page_size(arguments.limit);
  request.set_page_token(arguments.page);

  Client client(common.target);
  const auto list = [&](auto method, v1::Table (*tabulate)(const v1::Page&)) {
    ONSET_ASSIGN_OR_RETURN(const v1::Page page, client.connection().CallUnary(method, request));
    common.json ? PrintJson(page) : PrintTable(tabulate(page));
    if (!common.json && !page.next_page_token().empty()) {
      PrintToStderr("There are more: add --page " + page.next_page_token());
    }
    return absl::OkStatus();
  };
  const std::string& collection = arguments.collection;
  if (collection == "studies") return list(&v1::Studies::Stub::ListStudies, TabulateStudies);
  if (collection == "jobs") return list(&v1::Studies::Stub::ListJobs, TabulateJobs);
  if (collection == "workers") return list(&v1::Studies::Stub::ListWorkers, TabulateWorkers);
  if (collection == "bifurcations")
    return list(&v1::Results::Stub::ListBifurcations, TabulateBifurcations);
  if (collection != "results") {
    if (!arguments.kind.empty())
      return MakeInvalidArgumentError(
          "--kind is '{}', but {} cannot be filtered by kind; list results instead", arguments.kind,
          collection);
    request.set_kind(collection == "features" ? collection
                                              : collection.substr(0, collection.size() - 1));
  }
  return list(&v1::Results::Stub::ListResults, TabulateResults);
}

}  // namespace onset
