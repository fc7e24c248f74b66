#include "storage/catalog.h"

#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "storage/database.h"
#include "storage/names.h"
#include "storage/states.h"

namespace onset::storage {
namespace {

constexpr int kMaxPageSize = 1000;

constexpr std::string_view kSelectStudies =
    "SELECT id, name, owner, state, error, priority, seed, created, finished FROM studies";
constexpr std::string_view kSelectJobs = R"sql(
    SELECT j.id, study, j.name, kind, j.state, j.error, result, reused, worker_seconds, started,
           j.finished, parent, summary, tasks, tasks_done, done_before, done_after, wave
    FROM jobs j CROSS JOIN studies s ON s.id = study LEFT JOIN results r ON r.id = result)sql";

void ReadStudy(const Rows& row, v1::StudyStatus& study) {
  study.set_id(row.GetInteger(0));
  study.set_name(row.GetText(1));
  study.set_owner(row.GetText(2));
  study.set_state(row.GetText(3));
  study.set_error(row.GetText(4));
  study.set_priority(static_cast<int>(row.GetInteger(5)));
  study.set_seed(row.GetInteger(6));
  study.set_created(row.GetReal(7));
  study.set_finished(row.GetReal(8));
}

double ComputeProgress(const Rows& row, double running) {
  if (row.GetInteger(17) == 0) return running;
  const double stage_fraction =
      std::min(1.0, (row.GetReal(14) + running) / std::max(1.0, row.GetReal(13)));
  return row.GetReal(15) + (row.GetReal(16) - row.GetReal(15)) * stage_fraction;
}

void ReadJobStatus(Database& db, const Rows& row, const RunningProgress& running,
                   v1::JobStatus& job) {
  job.set_id(row.GetInteger(0));
  job.set_study(row.GetInteger(1));
  job.set_name(row.GetText(2));
  job.set_kind(row.GetText(3));
  job.set_state(row.GetText(4));
  job.set_error(row.GetText(5));
  job.set_result(row.GetInteger(6));
  job.set_reused(row.GetInteger(7) != 0);
  job.set_worker_seconds(row.GetReal(8));
  job.set_started(row.GetReal(9));
  job.set_finished(row.GetReal(10));
  job.set_parent(row.GetInteger(11));
  job.set_summary(row.GetText(12));
  const std::optional<State> state = kStateNames.Parse(job.state());
  job.set_progress(state == State::kDone
                       ? 1
                       : ComputeProgress(row, state == State::kRunning ? running(job.id()) : 0));
  for (const int64_t source : db.QueryColumn(
           "SELECT source FROM job_inputs WHERE job = ? AND +source IS NOT NULL", job.id())) {
    job.add_after(source);
  }
}

// How one list is read. In the conditions, ?1 is the study's id and ?2 to ?5 are the name, owner,
// state and kind; a null condition means that the filter does not apply.
struct ListQuery {
  const char* noun;
  std::string_view select;
  const char* id;
  std::array<const char*, 5> conditions;
  const char* base_condition = "1";
};

absl::StatusOr<v1::Page> ReadPage(Database& db, const std::string& user,
                                  const v1::ListRequest& request, const ListQuery& query,
                                  const std::function<void(const Rows&, v1::Page&)>& add) {
  const int size = request.page_size() == 0 ? 50 : request.page_size();
  if (size < 0 || size > kMaxPageSize) {
    return MakeInvalidArgumentError("page_size is {}; expected 1 to {}", size, kMaxPageSize);
  }
  int64_t before = std::numeric_limits<int64_t>::max();
  if (!request.page_token().empty() && !absl::SimpleAtoi(request.page_token(), &before)) {
    return MakeInvalidArgumentError("page_token is '{}'; expected a next_page_token of this server",
                                    request.page_token());
  }
  int64_t study = 0;
  if (!request.study().empty()) {
    ONSET_ASSIGN_OR_RETURN(study, FindStudy(db, request.study(), NameScope::ForReading(user)));
  }
  const std::array<std::pair<const char*, const std::string&>, 5> filters = {
      {{"study", request.study()},
       {"name", request.name()},
       {"owner", request.owner()},
       {"state", request.state()},
       {"kind", request.kind()}}};
  std::string sql =
      fmt::format("{} WHERE {} < ?6 AND {}", query.select, query.id, query.base_condition);
  for (size_t i = 0; i < filters.size(); ++i) {
    if (filters[i].second.empty()) continue;
    if (query.conditions[i] == nullptr) {
      return MakeInvalidArgumentError("{} cannot be filtered by {}", query.noun, filters[i].first);
    }
    sql += fmt::format(" AND {}", query.conditions[i]);
  }
  sql += fmt::format(" ORDER BY {} DESC", query.id);

  v1::Page page;
  Rows rows = db.Query(sql, study, request.name(), request.owner(), request.state(), request.kind(),
                       before);
  for (int count = 0; rows.FetchRow(); ++count) {
    if (count == size) {
      page.set_next_page_token(std::to_string(before));
      break;
    }
    before = rows.GetInteger(0);
    add(rows, page);
  }
  return page;
}

}  // namespace

absl::StatusOr<v1::StudyStatus> LoadStudy(Database& db, int64_t id,
                                          const RunningProgress& running) {
  v1::StudyStatus study;
  Rows row = db.Query(fmt::format("{} WHERE id = ?", kSelectStudies), id);
  if (!row.FetchRow()) return MakeError(absl::StatusCode::kNotFound, "there is no study {}", id);
  ReadStudy(row, study);
  for (Rows jobs = db.Query(fmt::format("{} WHERE study = ? ORDER BY j.id", kSelectJobs), id);
       jobs.FetchRow();) {
    ReadJobStatus(db, jobs, running, *study.add_jobs());
  }
  return study;
}

bool HasStudyEnded(Database& db, int64_t id) {
  return !db.QueryValue("SELECT 1 FROM studies WHERE id = ? AND finished IS NULL", id);
}

std::vector<v1::Event> LoadEvents(Database& db, int64_t study, int64_t cursor) {
  std::vector<v1::Event> events;
  const std::string sql = fmt::format(
      "SELECT id, time, study, step, kind, text FROM events WHERE {} AND id > ?2 ORDER BY id LIMIT "
      "{}",
      study == 0 ? "1" : "study = ?1", kMaxPageSize);
  for (Rows rows = db.Query(sql, study, cursor); rows.FetchRow();) {
    v1::Event& event = events.emplace_back();
    event.set_cursor(rows.GetInteger(0));
    event.set_time(rows.GetReal(1));
    event.set_study(rows.GetInteger(2));
    event.set_step(rows.GetText(3));
    event.set_kind(rows.GetText(4));
    event.set_text(rows.GetText(5));
  }
  return events;
}

absl::StatusOr<v1::Page> ListStudies(Database& db, const std::string& user,
                                     const v1::ListRequest& request) {
  return ReadPage(
      db, user, request,
      {"studies", kSelectStudies, "id", {"id = ?1", "name = ?2", "+owner = ?3", "state = ?4"}},
      [](const Rows& row, v1::Page& page) { ReadStudy(row, *page.add_studies()); });
}

absl::StatusOr<v1::Page> ListJobs(Database& db, const std::string& user,
                                  const v1::ListRequest& request, const RunningProgress& running) {
  return ReadPage(
      db, user, request,
      {"jobs",
       kSelectJobs,
       "j.id",
       {"study = ?1", "j.name = ?2", "s.owner = ?3", "j.state = ?4", "kind = ?5"}},
      [&](const Rows& row, v1::Page& page) { ReadJobStatus(db, row, running, *page.add_jobs()); });
}

absl::StatusOr<v1::Page> ListResults(Database& db, const std::string& user,
                                     const v1::ListRequest& request) {
  const ListQuery query = {"results",
                           "SELECT id, type, origin, owner, summary, bytes, created FROM results",
                           "id",
                           {"id IN (SELECT result FROM jobs WHERE study = ?1)", nullptr,
                            "owner = ?3", nullptr, "type = ?5"},
                           "+state = 'whole'"};
  return ReadPage(db, user, request, query, [](const Rows& row, v1::Page& page) {
    v1::ResultEntry& entry = *page.add_results();
    entry.set_id(row.GetInteger(0));
    entry.set_type(row.GetText(1));
    entry.set_origin(row.GetText(2));
    entry.set_owner(row.GetText(3));
    entry.set_summary(row.GetText(4));
    entry.set_bytes(row.GetInteger(5));
    entry.set_created(row.GetReal(6));
  });
}

absl::StatusOr<v1::Page> ListPoints(Database& db, const std::string& user,
                                    const v1::ListRequest& request) {
  const ListQuery query = {
      "bifurcations",
      "SELECT p.id, result, origin, p.body FROM bifurcation_points p CROSS JOIN results r ON r.id "
      "= result",
      "p.id",
      {"p.result IN (SELECT result FROM jobs WHERE study = ?1 AND +parent IS NULL)", nullptr,
       "owner = ?3", "status = ?4", "kind = ?5"},
      "r.state = 'whole'"};
  return ReadPage(db, user, request, query, [](const Rows& row, v1::Page& page) {
    v1::PointEntry& entry = *page.add_points();
    entry.set_id(row.GetInteger(0));
    entry.set_result(row.GetInteger(1));
    entry.set_origin(row.GetText(2));
    entry.mutable_point()->ParseFromString(row.GetText(3));
  });
}

}  // namespace onset::storage
