#include "storage/removal.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "storage/catalog.h"
#include "storage/database.h"
#include "storage/names.h"

namespace onset::storage {
namespace {

using OwnerCheck = std::function<absl::Status(const std::string&)>;

// Describes a result or an unfinished study that has `result` as an input.
std::optional<std::string> FindDependant(Database& db, int64_t result) {
  return db.QueryValue<std::string>(R"sql(
      SELECT 'result ' || id || ' (' || origin || ') was made from it'
      FROM result_inputs JOIN results ON id = result WHERE input = ?1
      UNION ALL
      SELECT 'study ' || study || ' is using it' FROM job_inputs i JOIN jobs j ON j.id = job
      WHERE i.result = ?1 AND j.finished IS NULL)sql",
                                    result);
}

// A user with a step or an upload that names the result; `user` alone, unless that is empty.
std::optional<std::string> FindHolder(Database& db, int64_t result, const std::string& user = "") {
  return db.QueryValue<std::string>(R"sql(
      SELECT owner FROM jobs CROSS JOIN studies s ON s.id = study
      WHERE result = ?1 AND ?2 IN ('', +owner)
      UNION ALL
      SELECT owner FROM uploads WHERE result = ?1 AND ?2 IN ('', +owner))sql",
                                    result, user);
}

void AddCharge(Database& db, int64_t result, int sign) {
  db.Execute(R"sql(UPDATE users SET used_bytes = used_bytes + ? * r.bytes FROM results r
                   WHERE r.id = ? AND name = r.owner)sql",
             sign, result);
}

absl::StatusOr<RemovalCounts> RemoveStudy(Database& db, int64_t study) {
  if (!HasStudyEnded(db, study))
    return MakeFailedPreconditionError("study {} is unfinished; cancel it first", study);
  // The open results are those of the jobs that never finished.
  std::vector<int64_t> results = db.QueryColumn(R"sql(
      SELECT DISTINCT r.id FROM jobs j JOIN results r ON r.id = coalesce(j.result, j.id)
      WHERE study = ? AND +r.state = iif(j.result IS NULL, 'open', 'whole') ORDER BY r.id DESC)sql",
                                                study);
  db.Execute("DELETE FROM studies WHERE id = ?", study);
  RemovalCounts removed = {.studies = 1};
  // A result's id is above those of its inputs, but below those of its children: hence the passes.
  while (std::erase_if(results, [&](int64_t id) { return RemoveIfUnused(db, id, removed); }) > 0) {
  }
  removed.kept_results = std::ssize(results);
  return removed;
}

// Takes `result` from these jobs of `user`. An error leaves the rollback to the store.
absl::StatusOr<RemovalCounts> RemoveSteps(Database& db, int64_t result, const std::string& user,
                                          const std::vector<int64_t>& jobs) {
  const auto make_error = [&](const std::string& reason) {
    return MakeFailedPreconditionError("result {} was not deleted: {}", result, reason);
  };
  for (const int64_t job : jobs) {
    const int64_t study = *db.QueryValue("SELECT study FROM jobs WHERE id = ?", job);
    if (!HasStudyEnded(db, study)) return make_error(fmt::format("study {} is using it", study));
    db.Execute("UPDATE jobs SET state = 'deleted', result = NULL WHERE id = ?", job);
  }
  if (!jobs.empty() && *FindOwner(db, result) == user && !FindHolder(db, result, user)) {
    if (const auto step = db.QueryValue<std::string>(R"sql(
            SELECT 'study ' || study || ' of ' || owner || ' has it as a step'
            FROM jobs JOIN studies s ON s.id = study WHERE result = ?)sql",
                                                     result)) {
      return make_error(*step + "; deleting your whole study leaves the result to that user");
    }
  }
  if (!FindHolder(db, result)) {
    if (const auto dependant = FindDependant(db, result)) return make_error(*dependant);
  }
  RemovalCounts removed = {.steps = std::ssize(jobs)};
  if (!RemoveIfUnused(db, result, removed)) removed.kept_results = 1;
  return removed;
}

// With `includes_reruns`, the same step of its owner's earlier studies of the same name goes too,
// if it has the same result: they are one name.
absl::StatusOr<RemovalCounts> RemoveStep(Database& db, int64_t job, bool includes_reruns,
                                         const OwnerCheck& check_owner) {
  const int64_t study = *db.QueryValue("SELECT study FROM jobs WHERE id = ?", job);
  ONSET_ASSIGN_OR_RETURN(const std::string owner, FindOwner(db, study));
  ONSET_RETURN_IF_ERROR(check_owner(owner));
  const int64_t result = *db.QueryValue("SELECT result FROM jobs WHERE id = ?", job);
  if (!includes_reruns) return RemoveSteps(db, result, owner, {job});
  return RemoveSteps(db, result, owner,
                     db.QueryColumn(R"sql(
      SELECT j.id FROM jobs j CROSS JOIN studies s ON s.id = j.study
      WHERE j.result = ?1 AND j.name = (SELECT name FROM jobs WHERE id = ?2)
        AND (s.owner, s.name) = (SELECT owner, name FROM studies WHERE id = ?3))sql",
                                    result, job, study));
}

// Removes the user's upload of the result and their one name for it.
absl::StatusOr<RemovalCounts> RemoveResult(Database& db, int64_t result, std::string user,
                                           const OwnerCheck& check_owner) {
  if (!FindHolder(db, result, user)) {
    ONSET_ASSIGN_OR_RETURN(user, FindOwner(db, result));
    ONSET_RETURN_IF_ERROR(check_owner(user));
  }
  const std::vector<std::string> names = db.QueryColumn<std::string>(R"sql(
      SELECT DISTINCT s.name || '/' || j.name FROM jobs j CROSS JOIN studies s ON s.id = study
      WHERE result = ? AND owner = ? LIMIT 10)sql",
                                                                     result, user);
  const bool was_uploaded =
      db.Execute("DELETE FROM uploads WHERE result = ? AND owner = ?", result, user) > 0;
  if (names.size() > 1) {
    if (was_uploaded) return RemoveSteps(db, result, user, {});
    return MakeFailedPreconditionError(
        "result {} was not deleted: it is {}; delete it under each name", result,
        absl::StrJoin(names, " and "));
  }
  return RemoveSteps(db, result, user,
                     db.QueryColumn(R"sql(
      SELECT j.id FROM jobs j CROSS JOIN studies s ON s.id = study
      WHERE result = ? AND owner = ?)sql",
                                    result, user));
}

}  // namespace

absl::StatusOr<std::string> FindOwner(Database& db, int64_t id) {
  const std::optional<std::string> owner = db.QueryValue<std::string>(
      "SELECT owner FROM studies WHERE id = ?1 UNION ALL SELECT owner FROM results WHERE id = ?1",
      id);
  if (!owner) return MakeError(absl::StatusCode::kNotFound, "there is no study or result {}", id);
  return *owner;
}

absl::StatusOr<RemovalCounts> RemoveRef(Database& db, const std::string& ref,
                                        const std::string& user, const OwnerCheck& check_owner) {
  const NameScope scope = NameScope::ForWriting(user);
  // "A/B" is always STUDY/STEP here, so that a misspelt step cannot reach the study B of user A.
  const size_t slash = ref.find('/');
  if (slash == std::string::npos) {
    if (const absl::StatusOr<int64_t> study = FindStudy(db, ref, scope); study.ok()) {
      ONSET_RETURN_IF_ERROR(check_owner(*FindOwner(db, *study)));
      return RemoveStudy(db, *study);
    }
  }
  const absl::StatusOr<int64_t> result = FindResult(db, ref, scope);
  if (slash != std::string::npos && !result.ok()) {
    if (const absl::StatusOr<int64_t> study = FindStudy(db, ref, scope); study.ok()) {
      return MakeError(absl::StatusCode::kNotFound,
                       "'{}' is taken as STUDY/STEP; delete the study of that owner by its id, {}",
                       ref, *study);
    }
  }
  ONSET_RETURN_IF_ERROR(result.status());
  int64_t id = 0;
  if (slash != std::string::npos) {
    ONSET_ASSIGN_OR_RETURN(const int64_t job, FindStep(db, ref, scope));
    return RemoveStep(db, job, !absl::SimpleAtoi(ref.substr(0, slash), &id), check_owner);
  }
  if (absl::SimpleAtoi(ref, &id) && id != *result) return RemoveStep(db, id, false, check_owner);
  return RemoveResult(db, *result, user, check_owner);
}

bool RemoveIfUnused(Database& db, int64_t result, RemovalCounts& removed) {
  if (const std::optional<std::string> holder = FindHolder(db, result)) {
    if (FindHolder(db, result, *FindOwner(db, result))) return false;
    AddCharge(db, result, -1);
    db.Execute("UPDATE results SET owner = ? WHERE id = ?", *holder, result);
    AddCharge(db, result, +1);
    return false;
  }
  if (FindDependant(db, result)) return false;
  AddCharge(db, result, -1);
  db.Execute("UPDATE results SET state = 'removed', key = NULL, body = NULL WHERE id = ?", result);
  db.Execute("DELETE FROM result_inputs WHERE result = ?", result);
  ++removed.results;
  removed.bytes += *db.QueryValue("SELECT bytes FROM results WHERE id = ?", result);
  return true;
}

void AbandonResult(Database& db, int64_t result) {
  db.Execute("UPDATE results SET state = 'removed' WHERE id = ? AND state = 'open'", result);
}

}  // namespace onset::storage
