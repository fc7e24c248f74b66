// Waits for a study and reports its results.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "client/cli/commands/commands.h"
#include "onset/v1/records.pb.h"

namespace onset {

class Client;

// Shows progress until the study `ref` finishes. With `cancel_on_interrupt`, SIGINT cancels it.
absl::StatusOr<v1::StudyStatus> AwaitStudy(Client& client, const std::string& ref,
                                           bool cancel_on_interrupt);

// Prints the results of the finished steps, writes a report to `output_directory` unless that is
// empty, and returns CheckStudyDone(study).
absl::Status ReportStudy(Client& client, const v1::StudyStatus& study, bool json,
                         const std::filesystem::path& output_directory);

// Returns an error if `study` failed or was cancelled.
absl::Status CheckStudyDone(const v1::StudyStatus& study);

}  // namespace onset
