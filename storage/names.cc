#include "storage/names.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "proto/wire/content_ref.h"
#include "storage/database.h"
#include "storage/results.h"

namespace onset::storage {
namespace {

constexpr absl::StatusCode kNotFound = absl::StatusCode::kNotFound;

absl::Status MakeMissingStepError(Database& db, int64_t study, const std::string& problem) {
  return MakeError(
      kNotFound, "{}; the steps of study {} are {}", problem, study,
      absl::StrJoin(db.QueryColumn<std::string>(
                        "SELECT name FROM jobs WHERE study = ? AND +parent IS NULL", study),
                    ", "));
}

std::optional<int64_t> FindNewestStudy(Database& db, const std::string& owner,
                                       const std::string& name) {
  return db.QueryValue("SELECT id FROM studies WHERE owner = ? AND name = ? ORDER BY id DESC",
                       owner, name);
}

absl::StatusOr<int64_t> FindOtherUsersStudy(Database& db, const std::string& name,
                                            const NameScope& scope) {
  std::vector<std::string> candidates;
  int64_t id = 0;
  for (Rows rows = db.Query(
           "SELECT owner, max(id) FROM studies WHERE name = ? GROUP BY +owner LIMIT 10", name);
       rows.FetchRow();) {
    id = rows.GetInteger(1);
    candidates.push_back(fmt::format("{}/{} (id {})", rows.GetText(0), name, id));
  }
  if (candidates.empty()) return MakeError(kNotFound, "there is no study '{}'", name);
  if (candidates.size() == 1 && scope.includes_sole_owner) return id;
  return MakeError(scope.includes_sole_owner ? kNotFound : absl::StatusCode::kPermissionDenied,
                   "{} has no study '{}'; name another user's with its owner or id: {}", scope.user,
                   name, absl::StrJoin(candidates, ", "));
}

}  // namespace

absl::StatusOr<int64_t> FindStudy(Database& db, const std::string& ref, const NameScope& scope) {
  std::optional<int64_t> found;
  if (int64_t id = 0; absl::SimpleAtoi(ref, &id)) {
    found = db.QueryValue("SELECT id FROM studies WHERE id = ?", id);
  } else if (const size_t slash = ref.find('/'); slash != std::string::npos) {
    found = FindNewestStudy(db, ref.substr(0, slash), ref.substr(slash + 1));
  } else {
    found = FindNewestStudy(db, scope.user, ref);
    if (!found) return FindOtherUsersStudy(db, ref, scope);
  }
  if (!found) return MakeError(kNotFound, "there is no study '{}'", ref);
  return *found;
}

absl::StatusOr<int64_t> FindStep(Database& db, const std::string& ref, const NameScope& scope) {
  const size_t slash = ref.rfind('/');
  ONSET_ASSIGN_OR_RETURN(const int64_t study, FindStudy(db, ref.substr(0, slash), scope));
  const std::string step = ref.substr(slash + 1);
  const auto job = db.QueryValue("SELECT id FROM jobs WHERE study = ? AND name = ?", study, step);
  if (!job) return MakeMissingStepError(db, study, fmt::format("there is no step '{}'", step));
  return *job;
}

absl::StatusOr<int64_t> FindResult(Database& db, const std::string& ref, const NameScope& scope) {
  if (const std::optional<std::string> key = ParseContentRef(ref)) {
    if (const std::optional<int64_t> result = FindResultByKey(db, *key)) return *result;
    return MakeError(kNotFound, "this store has no result with the content {}", ref);
  }
  int64_t id = 0;
  if (ref.find('/') != std::string::npos) {
    ONSET_ASSIGN_OR_RETURN(id, FindStep(db, ref, scope));
  } else if (const absl::StatusOr<int64_t> study = FindStudy(db, ref, scope); study.ok()) {
    // A study of one step, such as `onset import` makes, stands for that step.
    const std::vector<int64_t> jobs =
        db.QueryColumn("SELECT id FROM jobs WHERE study = ? AND +parent IS NULL", *study);
    if (jobs.size() != 1) {
      return MakeMissingStepError(db, *study,
                                  fmt::format("'{0}' is a study, so write {0}/STEP", ref));
    }
    id = jobs[0];
  } else if (!absl::SimpleAtoi(ref, &id)) {
    if (db.QueryValue("SELECT 1 FROM studies WHERE name = ?", ref)) return study.status();
    return MakeError(kNotFound, "there is no result '{}'", ref);
  } else if (db.QueryValue("SELECT 1 FROM results WHERE id = ? AND state = 'whole'", id)) {
    return id;
  }
  Rows job = db.Query("SELECT state, result FROM jobs WHERE id = ?", id);
  if (!job.FetchRow()) return MakeError(kNotFound, "there is no result '{}'", ref);
  if (job.GetInteger(1) != 0) return job.GetInteger(1);
  return MakeError(kNotFound, "'{}' has no result: its state is {}", ref, job.GetText(0));
}

}  // namespace onset::storage
