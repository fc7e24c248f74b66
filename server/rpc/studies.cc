#include <algorithm>
#include <chrono>
#include <cmath>

#include "onset/v1/studies_service.grpc.pb.h"
#include "server/release.h"
#include "server/rpc/service.h"
#include "storage/catalog.h"
#include "storage/quota.h"
#include "storage/removal.h"

namespace onset {
namespace {

using Clock = std::chrono::steady_clock;
using storage::Database;

class StudiesService : public v1::Studies::Service {
 public:
  explicit StudiesService(CoordinatorContext& coordinator) : coordinator_(coordinator) {}

  grpc::Status GetStudy(grpc::ServerContext* context, const v1::Ref* request,
                        v1::StudyStatus* response) override {
    return ServeCall(coordinator_, context, Permission::kRead, [&](const v1::Token& caller) {
      ONSET_ASSIGN_OR_RETURN(const int64_t id, FindStudy(request->ref(), caller));
      ONSET_ASSIGN_OR_RETURN(*response, coordinator_.LoadStudy(id));
      return absl::OkStatus();
    });
  }

  grpc::Status WaitStudy(grpc::ServerContext* context, const v1::WaitRequest* request,
                         v1::StudyStatus* response) override {
    return ServeCall(coordinator_, context, Permission::kRead, [&](const v1::Token& caller) {
      ONSET_ASSIGN_OR_RETURN(const int64_t id, FindStudy(request->ref(), caller));
      const double seconds = request->timeout() > 0 ? std::min(request->timeout(), 300.0) : 30;
      const auto deadline = Clock::now() + std::chrono::microseconds(std::lround(seconds * 1e6));
      for (int64_t last_cursor = 0; !HasEnded(id) && Clock::now() < deadline;) {
        coordinator_.on_wait();
        ONSET_ASSIGN_OR_RETURN(last_cursor, AwaitEvent(*context, last_cursor, deadline));
      }
      ONSET_ASSIGN_OR_RETURN(*response, coordinator_.LoadStudy(id));
      return absl::OkStatus();
    });
  }

  grpc::Status WatchEvents(grpc::ServerContext* context, const v1::WatchRequest* request,
                           grpc::ServerWriter<v1::Event>* writer) override {
    return ServeCall(coordinator_, context, Permission::kRead, [&](const v1::Token& caller) {
      return StreamEvents(*context, caller, *request, *writer);
    });
  }

  grpc::Status CancelStudy(grpc::ServerContext* context, const v1::Ref* request,
                           v1::StudyStatus* response) override {
    return UpdateStudyState(context, "cancel", request->ref(), response,
                            [](Database& db, int64_t id, storage::Transition& transition) {
                              storage::StopStudy(db, id, storage::State::kCancelled, "",
                                                 transition);
                              return absl::OkStatus();
                            });
  }

  grpc::Status RetryStudy(grpc::ServerContext* context, const v1::Ref* request,
                          v1::StudyStatus* response) override {
    return UpdateStudyState(context, "retry", request->ref(), response,
                            [](Database& db, int64_t id, storage::Transition& transition) {
                              return storage::ChangeWithinQuota(
                                  db, *storage::FindOwner(db, id),
                                  [&] { return storage::RetryStudy(db, id, transition); });
                            });
  }

  grpc::Status ListStudies(grpc::ServerContext* context, const v1::ListRequest* request,
                           v1::Page* response) override {
    return ServeUnaryCall(
        coordinator_, context, Permission::kRead, response, [&](const v1::Token& caller) {
          return coordinator_.store.Read(
              [&](Database& db) { return storage::ListStudies(db, caller.user(), *request); });
        });
  }

  grpc::Status ListJobs(grpc::ServerContext* context, const v1::ListRequest* request,
                        v1::Page* response) override {
    const auto running = [&](int64_t job) {
      return coordinator_.scheduler.SumRunningProgress(job);
    };
    return ServeUnaryCall(coordinator_, context, Permission::kRead, response,
                          [&](const v1::Token& caller) {
                            return coordinator_.store.Read([&](Database& db) {
                              return storage::ListJobs(db, caller.user(), *request, running);
                            });
                          });
  }

  grpc::Status ListWorkers(grpc::ServerContext* context, const v1::ListRequest* request,
                           v1::Page* response) override {
    return ServeCall(coordinator_, context, Permission::kRead, [&](const v1::Token&) {
      if (!(request->study() + request->name() + request->owner() + request->kind()).empty()) {
        return MakeInvalidArgumentError("workers can be filtered only by state");
      }
      for (v1::WorkerStatus& worker : coordinator_.scheduler.ListWorkers()) {
        if (request->state().empty() || request->state() == worker.state()) {
          *response->add_workers() = std::move(worker);
        }
      }
      return absl::OkStatus();
    });
  }

  grpc::Status GetServer(grpc::ServerContext* context, const v1::Nothing* /*request*/,
                         v1::ServerStatus* response) override {
    return ServeCall(coordinator_, context, Permission::kRead, [&](const v1::Token& caller) {
      const Scheduler::Load load = coordinator_.scheduler.GetLoad();
      response->set_version(kRelease);
      response->set_user(caller.user());
      response->set_role(caller.role());
      response->set_workers(load.worker_count);
      response->set_queued_tasks(load.queued_tasks);
      response->set_running_tasks(load.running_tasks);
      response->set_finished_tasks(load.finished_tasks);
      response->set_lost_leases(load.lost_leases);
      response->set_draining(load.is_draining);
      response->set_store_bytes(static_cast<int64_t>(file_size(coordinator_.directory.database())));
      response->set_free_bytes(coordinator_.GetFreeBytes());
      return absl::OkStatus();
    });
  }

 private:
  absl::StatusOr<int64_t> FindStudy(const std::string& ref, const v1::Token& caller) {
    return coordinator_.store.Read([&](Database& db) {
      return storage::FindStudy(db, ref, storage::NameScope::ForReading(caller.user()));
    });
  }

  bool HasEnded(int64_t id) {
    return coordinator_.store
        .Read([&](Database& db) { return absl::StatusOr<bool>(storage::HasStudyEnded(db, id)); })
        .value_or(true);
  }

  // Returns after at most 250 ms, to detect a disconnected caller.
  absl::StatusOr<int64_t> AwaitEvent(const grpc::ServerContext& context, int64_t last_cursor,
                                     Clock::time_point deadline) {
    if (coordinator_.is_closing) return MakeShutdownError();
    if (context.IsCancelled()) return MakeDisconnectedError();
    return coordinator_.store.WaitForEvent(
        last_cursor, std::min(deadline, Clock::now() + std::chrono::milliseconds(250)));
  }

  absl::Status StreamEvents(const grpc::ServerContext& context, const v1::Token& caller,
                            const v1::WatchRequest& request,
                            grpc::ServerWriter<v1::Event>& writer) {
    int64_t study = 0;
    if (!request.ref().empty()) {
      ONSET_ASSIGN_OR_RETURN(study, FindStudy(request.ref(), caller));
    }
    for (int64_t cursor = request.cursor(), last_cursor = 0;;) {
      const bool is_last = !request.follow() || (study != 0 && HasEnded(study));
      ONSET_ASSIGN_OR_RETURN(const auto events, coordinator_.store.Read([&](Database& db) {
        return absl::StatusOr<std::vector<v1::Event>>(storage::LoadEvents(db, study, cursor));
      }));
      for (const v1::Event& event : events) {
        if (!writer.Write(event)) return MakeDisconnectedError();
        cursor = event.cursor();
      }
      if (!events.empty()) continue;
      if (is_last) return absl::OkStatus();
      coordinator_.on_wait();
      ONSET_ASSIGN_OR_RETURN(last_cursor,
                             AwaitEvent(context, last_cursor, Clock::time_point::max()));
      // A stream must not outlive its token.
      ONSET_RETURN_IF_ERROR(AuthorizeCall(coordinator_, context, Permission::kReadResult).status());
    }
  }

  template <typename Change>
  grpc::Status UpdateStudyState(grpc::ServerContext* context, const std::string& verb,
                                const std::string& ref, v1::StudyStatus* response, Change change) {
    return ServeCall(coordinator_, context, Permission::kWrite, [&](const v1::Token& caller) {
      const auto identity = IdentifyRequest(*context, caller, verb + " " + ref);
      v1::StudyStatus changed;
      ONSET_RETURN_IF_ERROR(
          coordinator_.scheduler.CommitChange([&](Database& db, storage::Transition& transition) {
            return storage::MutateOnce(db, identity, changed, [&] {
              ONSET_ASSIGN_OR_RETURN(
                  const int64_t id,
                  storage::FindStudy(db, ref, storage::NameScope::ForWriting(caller.user())));
              ONSET_RETURN_IF_ERROR(CheckOwner(caller, *storage::FindOwner(db, id)));
              changed.set_id(id);
              return change(db, id, transition);
            });
          }));
      ONSET_ASSIGN_OR_RETURN(*response, coordinator_.LoadStudy(changed.id()));
      return absl::OkStatus();
    });
  }

  CoordinatorContext& coordinator_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeStudiesService(CoordinatorContext& coordinator) {
  return std::make_unique<StudiesService>(coordinator);
}

}  // namespace onset
