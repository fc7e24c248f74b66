// The commands that monitor and control a study: status, wait, watch, logs, cancel and retry.
#include "client/cli/client.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print.h"
#include "client/cli/wait.h"
#include "onset/v1/studies_service.grpc.pb.h"
#include "proto/wire/tables.h"

namespace onset {
namespace {

using Stub = v1::Studies::Stub;

void PrintStudy(const v1::StudyStatus& study) {
  PrintLine(fmt::format("Study {} ({}) of {}, submitted {}: {}{}", study.id(), study.name(),
                        study.owner(), FormatTime(study.created()), study.state(),
                        study.error().empty() ? "" : ": " + study.error()));
  v1::Table table = MakeTable({"step", "kind", "state", "progress", "result", "summary"});
  for (const v1::JobStatus& job : study.jobs()) {
    AddRow(table, job.name(), job.kind(), job.reused() ? job.state() + " (reused)" : job.state(),
           fmt::format("{:.0f}%", 100 * job.progress()),
           job.result() == 0 ? "" : std::to_string(job.result()), job.summary() + job.error());
  }
  PrintTable(table, "  ");
}

template <typename Method>
absl::Status CallAndPrintStudy(const CommonArguments& common, Method method,
                               const std::string& ref) {
  Client client(common.target);
  ONSET_ASSIGN_OR_RETURN(const v1::StudyStatus study,
                         client.connection().CallUnary(method, MakeRef(ref)));
  common.json ? PrintJson(study) : PrintStudy(study);
  return absl::OkStatus();
}

}  // namespace

absl::Status RunStatusCommand(const CommonArguments& common, const std::string& study) {
  return CallAndPrintStudy(common, &Stub::GetStudy, study);
}

absl::Status RunCancelCommand(const CommonArguments& common, const std::string& study) {
  return CallAndPrintStudy(common, &Stub::CancelStudy, study);
}

absl::Status RunRetryCommand(const CommonArguments& common, const std::string& study) {
  return CallAndPrintStudy(common, &Stub::RetryStudy, study);
}

absl::Status RunWaitCommand(const CommonArguments& common, const std::string& study,
                            const WaitArguments& arguments) {
  Client client(common.target, arguments.worker_count);
  ONSET_ASSIGN_OR_RETURN(const v1::StudyStatus final_status,
                         AwaitStudy(client, study, /*cancel_on_interrupt=*/false));
  return ReportStudy(client, final_status, common.json, arguments.output_directory);
}

absl::Status RunEventsCommand(const CommonArguments& common, const std::string& study, bool follow,
                              int64_t cursor) {
  Client client(common.target);
  v1::WatchRequest request;
  request.set_ref(study);
  request.set_cursor(cursor);
  request.set_follow(follow);
  ONSET_RETURN_IF_ERROR(
      client.connection().ReadStream(&Stub::WatchEvents, request, [&](const v1::Event& event) {
        client.EnableReconnect();
        client.connection().ResetFailureCount();
        request.set_cursor(event.cursor());
        if (!study.empty()) request.set_ref(std::to_string(event.study()));
        if (common.json) {
          PrintJson(event);
        } else {
          PrintLine(fmt::format("{}  {}{}{}  {}{}{}", FormatTime(event.time()), event.study(),
                                event.step().empty() ? "" : "/", event.step(), event.kind(),
                                event.text().empty() ? "" : ": ", event.text()));
        }
        return absl::OkStatus();
      }));
  if (!follow) return absl::OkStatus();
  ONSET_ASSIGN_OR_RETURN(const v1::StudyStatus final_status,
                         client.connection().CallUnary(&Stub::GetStudy, MakeRef(request.ref())));
  return CheckStudyDone(final_status);
}

}  // namespace onset
