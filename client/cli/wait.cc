#include "client/cli/wait.h"

#include <chrono>
#include <csignal>

#include "absl/strings/str_join.h"
#include "client/cli/client.h"
#include "client/cli/print.h"
#include "client/cli/progress_bars.h"
#include "onset/v1/studies_service.grpc.pb.h"
#include "proto/wire/json.h"
#include "proto/wire/study_text.h"
#include "server/figures/figures.h"
#include "storage/states.h"

namespace onset {
namespace {

volatile std::sig_atomic_t is_interrupted = 0;

// The second Ctrl-C ends the process at once.
void InstallInterruptHandler() {
  struct sigaction action = {};
  action.sa_handler = [](int) { is_interrupted = 1; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
}

void ExplainDelay(Client& client, ProgressBars& bars) {
  const auto server = client.connection().CallUnary(&v1::Studies::Stub::GetServer, v1::Nothing());
  if (server.ok() && server->draining()) bars.PrintMessage("Waiting: the server is draining.");
  if (server.ok() && server->workers() == 0)
    bars.PrintMessage("Waiting: the server has no workers yet.");
}

}  // namespace

absl::StatusOr<v1::StudyStatus> AwaitStudy(Client& client, const std::string& ref,
                                           bool cancel_on_interrupt) {
  if (cancel_on_interrupt) InstallInterruptHandler();
  ProgressBars bars;
  v1::WaitRequest request;
  request.set_ref(ref);
  request.set_timeout(0.2);
  for (int poll_count = 1;; ++poll_count) {
    ONSET_ASSIGN_OR_RETURN(
        v1::StudyStatus study,
        is_interrupted
            ? client.connection().CallUnary(&v1::Studies::Stub::CancelStudy, MakeRef(request.ref()))
            : client.connection().CallUnary(&v1::Studies::Stub::WaitStudy, request));
    client.EnableReconnect();
    request.set_ref(std::to_string(study.id()));
    bars.ShowProgress(study);
    if (study.finished() != 0) return study;
    if (poll_count == 15 && storage::kStateNames.Parse(study.state()) == storage::State::kQueued)
      ExplainDelay(client, bars);
  }
}

absl::Status ReportStudy(Client& client, const v1::StudyStatus& study, bool json,
                         const std::filesystem::path& output_directory) {
  std::vector<ReportStep> steps;
  std::vector<std::string> entries;
  const auto is_reported = [](const v1::JobStatus& job) {
    return job.result() != 0 && job.parent() == 0 && job.kind() != "system";
  };
  for (const v1::JobStatus& job : study.jobs()) {
    if (json || !is_reported(job) || job.kind() != "bifurcations") continue;
    ONSET_ASSIGN_OR_RETURN(const v1::Result result, client.results().GetResult(job.result()));
    PrintAnswers(result);
  }
  for (const v1::JobStatus& job : study.jobs()) {
    if (!is_reported(job)) continue;
    ONSET_ASSIGN_OR_RETURN(v1::Result result, client.results().GetResult(job.result()));
    if (json) {
      entries.push_back(QuoteToml(job.name()) + ":" + FormatJson(ExtractFindings(result)));
    } else {
      PrintLine(fmt::format("{}/{} ({} {}): {}", study.name(), job.name(), result.type(),
                            result.id(), result.summary()));
      PrintFindings(result);
    }
    if (!output_directory.empty()) steps.push_back({job.name(), std::move(result)});
  }
  if (json) {
    PrintLine(fmt::format(R"({{"study":{},"results":{{{}}}}})", FormatJson(study),
                          absl::StrJoin(entries, ",")));
  }
  if (!steps.empty()) {
    ONSET_RETURN_IF_ERROR(WriteReport(client.results(), study.name(), steps, output_directory));
    PrintToStderr("Report: " + (output_directory / "report.html").string());
  }
  return CheckStudyDone(study);
}

absl::Status CheckStudyDone(const v1::StudyStatus& study) {
  const auto state = storage::kStateNames.Parse(study.state());
  if (state == storage::State::kDone) return absl::OkStatus();
  if (state == storage::State::kCancelled) {
    return MakeFailedPreconditionError("study {0} was cancelled; `onset retry {0}` resumes it",
                                       study.id());
  }
  return MakeFailedPreconditionError("study {} failed: {}", study.id(), study.error());
}

}  // namespace onset
