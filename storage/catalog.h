// Loading and listing studies, jobs, events and results.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/records.pb.h"
#include "storage/store.h"

namespace onset::storage {

// Returns the sum of the progress of the running tasks of `job`.
using RunningProgress = std::function<double(int64_t job)>;

absl::StatusOr<v1::StudyStatus> LoadStudy(Database& db, int64_t id, const RunningProgress& running);
// Also true if study `id` does not exist.
bool HasStudyEnded(Database& db, int64_t id);

// At most 1000 events after `cursor`, of `study`, or of all studies if `study` is 0.
std::vector<v1::Event> LoadEvents(Database& db, int64_t study, int64_t cursor);

// A study name in `request` is resolved for `user`.
absl::StatusOr<v1::Page> ListStudies(Database& db, const std::string& user,
                                     const v1::ListRequest& request);
absl::StatusOr<v1::Page> ListJobs(Database& db, const std::string& user,
                                  const v1::ListRequest& request, const RunningProgress& running);
absl::StatusOr<v1::Page> ListResults(Database& db, const std::string& user,
                                     const v1::ListRequest& request);
absl::StatusOr<v1::Page> ListPoints(Database& db, const std::string& user,
                                    const v1::ListRequest& request);

}  // namespace onset::storage
