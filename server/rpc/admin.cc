#include <atomic>

#include "onset/v1/admin_service.grpc.pb.h"
#include "server/log.h"
#include "server/rpc/service.h"
#include "storage/accounts.h"
#include "storage/jobs.h"
#include "storage/maintenance.h"

namespace onset {
namespace {

using storage::Database;

class AdminService : public v1::Admin::Service {
 public:
  explicit AdminService(CoordinatorContext& coordinator) : coordinator_(coordinator) {}

  grpc::Status CreateToken(grpc::ServerContext* context, const v1::Token* request,
                           v1::Token* response) override {
    return ServeCall(coordinator_, context, Permission::kAdminister, [&](const v1::Token& caller) {
      const std::optional<storage::Role> role = storage::kRoleNames.Parse(request->role());
      if (!role) {
        return MakeInvalidArgumentError(
            "the role is '{}'; it must be viewer, member, admin or worker", request->role());
      }
      ONSET_ASSIGN_OR_RETURN(
          *response, coordinator_.auth.CreateToken(
                         request->user(), *role,
                         IdentifyRequest(*context, caller,
                                         fmt::format("create a {} token for {}", request->role(),
                                                     request->user()))));
      LogInfo("token created",
              {{"for", request->user()}, {"role", request->role()}, {"user", caller.user()}});
      return absl::OkStatus();
    });
  }

  grpc::Status RevokeToken(grpc::ServerContext* context, const v1::Token* request,
                           v1::Token* response) override {
    return ServeCall(coordinator_, context, Permission::kAdminister, [&](const v1::Token& caller) {
      ONSET_ASSIGN_OR_RETURN(*response, coordinator_.RevokeToken(request->id()));
      LogInfo("token revoked", {{"token", std::to_string(request->id())}, {"user", caller.user()}});
      return absl::OkStatus();
    });
  }

  grpc::Status ListAccounts(grpc::ServerContext* context, const v1::Nothing* /*request*/,
                            v1::Accounts* response) override {
    return ServeCall(coordinator_, context, Permission::kAdminister, [&](const v1::Token&) {
      return coordinator_.store.Read([&](Database& db) {
        for (const v1::Token& token : storage::ListTokens(db)) *response->add_tokens() = token;
        for (const v1::UserLimits& user : storage::ListLimits(db)) *response->add_users() = user;
        return absl::OkStatus();
      });
    });
  }

  grpc::Status SetLimits(grpc::ServerContext* context, const v1::UserLimits* request,
                         v1::UserLimits* response) override {
    return ServeCall(coordinator_, context, Permission::kAdminister, [&](const v1::Token&) {
      if (request->cores() < 0 || request->storage_bytes() < 0) {
        return MakeInvalidArgumentError(
            "cores is {} and storage_bytes is {}; a limit cannot be negative", request->cores(),
            request->storage_bytes());
      }
      ONSET_RETURN_IF_ERROR(coordinator_.store.Write([&](Database& db) {
        ONSET_RETURN_IF_ERROR(storage::SetLimits(db, *request));
        ONSET_ASSIGN_OR_RETURN(*response, storage::LoadLimits(db, request->user()));
        return absl::OkStatus();
      }));
      coordinator_.scheduler.LimitCores(request->user(), request->cores());
      return absl::OkStatus();
    });
  }

  grpc::Status Drain(grpc::ServerContext* context, const v1::DrainRequest* request,
                     v1::Nothing* /*response*/) override {
    return ServeCall(coordinator_, context, Permission::kAdminister, [&](const v1::Token& caller) {
      if (request->worker() != 0) return DismissWorker(*context, caller, request->worker());
      ONSET_RETURN_IF_ERROR(coordinator_.store.Write([&](Database& db) {
        storage::SetDraining(db, !request->resume());
        return absl::OkStatus();
      }));
      coordinator_.scheduler.SetDraining(!request->resume());
      return absl::OkStatus();
    });
  }

  grpc::Status Backup(grpc::ServerContext* context, const v1::Nothing* /*request*/,
                      grpc::ServerWriter<v1::BackupPart>* writer) override {
    return ServeCall(coordinator_, context, Permission::kAdminister, [&](const v1::Token&) {
      return storage::StreamBackup(
          coordinator_.store, coordinator_.directory.scratch() / std::to_string(++backup_count_),
          MakeCancellationCheck(coordinator_, *context), [&](std::string_view bytes) {
            v1::BackupPart part;
            part.set_data(bytes.data(), bytes.size());
            return writer->Write(part) ? absl::OkStatus() : MakeDisconnectedError();
          });
    });
  }

  grpc::Status CheckStore(grpc::ServerContext* context, const v1::Nothing* /*request*/,
                          v1::StoreCheck* response) override {
    return ServeCall(coordinator_, context, Permission::kAdminister, [&](const v1::Token&) {
      ONSET_ASSIGN_OR_RETURN(
          const storage::IntegrityReport found,
          storage::CheckIntegrity(coordinator_.store,
                                  MakeCancellationCheck(coordinator_, *context)));
      for (const std::string& fault : found.faults) response->add_faults(fault);
      response->set_chunks(found.chunk_count);
      return absl::OkStatus();
    });
  }

 private:
  // Workers' ids start again at a restart, so a retry must not act on the id a second time.
  absl::Status DismissWorker(const grpc::ServerContext& context, const v1::Token& caller,
                             int64_t worker) {
    const auto identity = IdentifyRequest(context, caller, fmt::format("drain worker {}", worker));
    return coordinator_.store.Write([&](Database& db) {
      v1::Nothing response;
      return storage::MutateOnce(db, identity, response,
                                 [&] { return coordinator_.scheduler.DrainWorker(worker); });
    });
  }

  CoordinatorContext& coordinator_;
  std::atomic<int> backup_count_ = 0;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAdminService(CoordinatorContext& coordinator) {
  return std::make_unique<AdminService>(coordinator);
}

}  // namespace onset
