#include "server/coordinator.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <pwd.h>
#include <sodium.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <future>
#include <vector>

#include "absl/strings/numbers.h"
#include "base/atomic_file.h"
#include "server/auth/certificate.h"
#include "server/http/site.h"
#include "server/rpc/service.h"
#include "server/slurm/allocator.h"
#include "server/supervisor.h"
#include "storage/garbage_collection.h"
#include "storage/uploads.h"

namespace onset {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

// Each worker, wait and event stream holds a thread.
constexpr int kMaxCalls = 4096;

std::string GetOwnerName() {
  const passwd* entry = getpwuid(getuid());
  return entry != nullptr ? entry->pw_name : "owner";
}

std::shared_ptr<grpc::ServerCredentials> MakeCredentials(const TlsIdentity& identity) {
  if (identity.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back({identity.private_key, identity.certificate});
  return grpc::SslServerCredentials(tls);
}

// Port 0 (any free port) is unchanged.
std::string IncrementPort(const std::string& address) {
  const size_t colon = address.rfind(':');
  int port = 0;
  if (!absl::SimpleAtoi(address.substr(colon + 1), &port) || port == 0) return address;
  return fmt::format("{}:{}", address.substr(0, colon), port + 1);
}

}  // namespace

struct Coordinator::State {
  // Frees removed results and expired uploads, on a separate thread.
  void CollectGarbageIfNeeded() {
    if (collection.valid() &&
        collection.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      return;
    }
    const auto is_needed = store->Read([](storage::Database& db) {
      return absl::StatusOr<bool>(storage::HasRemovedResults(db) || storage::HasExpiredUploads(db));
    });
    if (!is_needed.value_or(false)) return;
    collection = std::async(std::launch::async, [this] {
      ONSET_RETURN_IF_ERROR(store->Write([](storage::Database& db) {
        storage::ReleaseExpiredUploads(db);
        return absl::OkStatus();
      }));
      return storage::CollectGarbage(*store,
                                     [this] { return Clock::now() > collection_deadline.load(); });
    });
  }

  std::atomic<Clock::time_point> collection_deadline = Clock::time_point::max();
  std::unique_ptr<storage::StoreLock> lock;
  std::unique_ptr<storage::Store> store;
  std::future<absl::Status> collection;
  std::unique_ptr<CoordinatorContext> context;
  std::unique_ptr<Supervisor> supervisor;
  std::vector<std::unique_ptr<grpc::Service>> services;
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<SlurmAllocator> slurm;
  TlsIdentity identity;
  std::string local_address;
  std::string public_address;
  std::unique_ptr<http::Listener> local_http;
  std::unique_ptr<http::Listener> public_http;
  std::string public_url;
};

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Start(const CoordinatorOptions& options) {
  if (sodium_init() < 0) return absl::InternalError("libsodium did not start");
  const storage::StoreDirectory directory = {options.store};
  auto state = std::make_unique<State>();
  ONSET_ASSIGN_OR_RETURN(state->lock, storage::StoreLock::Acquire(directory));
  fs::remove(directory.address());
  fs::remove(directory.url());
  // The token is written after the database's first commit, so an empty file has been truncated.
  if (fs::exists(directory.token()) && fs::exists(directory.database())) {
    ONSET_RETURN_IF_ERROR(directory.CheckHasStore());
  }
  ONSET_RETURN_IF_ERROR(directory.ResetScratch());
  ONSET_ASSIGN_OR_RETURN(state->store, storage::Store::Open(directory.database()));

  state->context = std::make_unique<CoordinatorContext>(options, *state->store);
  CoordinatorContext& context = *state->context;
  ONSET_RETURN_IF_ERROR(
      context.auth.EnsureToken(directory.token(), GetOwnerName(), storage::Role::kAdmin).status());
  ONSET_ASSIGN_OR_RETURN(
      const std::string worker_token,
      context.auth.EnsureToken(directory.worker_token(), GetOwnerName(), storage::Role::kWorker));
  ONSET_RETURN_IF_ERROR(context.scheduler.RecoverTasks());

  State& running = *state;
  // A call can come between Listen and the supervisor's start.
  std::promise<Supervisor*> supervised;
  context.on_wait = [supervisor = supervised.get_future().share()] {
    supervisor.get()->StartWorkers();
  };
  std::unique_ptr<Coordinator> coordinator(new Coordinator(std::move(state)));
  ONSET_RETURN_IF_ERROR(coordinator->ListenForGrpc());
  const auto tick = [&running] {
    running.context->scheduler.CheckDeadlines();
    running.CollectGarbageIfNeeded();
  };
  running.supervisor = std::make_unique<Supervisor>(
      Supervisor::Options{options.worker_count, running.local_address, worker_token, tick});
  supervised.set_value(running.supervisor.get());
  ONSET_RETURN_IF_ERROR(coordinator->ListenForHttp());
  if (!options.workers_on_demand) running.supervisor->StartWorkers();
  if (options.slurm.max_allocations > 0) {
    const std::string& address =
        options.slurm.address.empty() ? running.public_address : options.slurm.address;
    if (address.starts_with("0.0.0.0:") || address.starts_with("[::]:")) {
      return MakeInvalidArgumentError(
          "the nodes cannot connect to {}; give --slurm-address HOST:PORT", address);
    }
    running.slurm =
        std::make_unique<SlurmAllocator>(context, address, running.identity.certificate);
  }
  ONSET_RETURN_IF_ERROR(WritePrivateFile(directory.address(), running.local_address));
  return coordinator;
}

absl::Status Coordinator::ListenForGrpc() {
  CoordinatorContext& context = *state_->context;
  const std::string& listen = context.options.listen;
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4 << 20);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxCalls));
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 8);
  int local_port = 0;
  int public_port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &local_port);
  if (!listen.empty()) {
    if (listen.find(':') == std::string::npos)
      return MakeInvalidArgumentError("'{}' is not HOST:PORT", listen);
    ONSET_ASSIGN_OR_RETURN(state_->identity, LoadTlsIdentity(listen, context.options));
    builder.AddListeningPort(listen, MakeCredentials(state_->identity), &public_port);
  }
  for (const auto make : {MakeAdminService, MakeResultsService, MakeStudiesService,
                          MakeSubmissionsService, MakeWorkersService}) {
    builder.RegisterService(state_->services.emplace_back(make(context)).get());
  }
  state_->server = builder.BuildAndStart();
  if (!state_->server) {
    return MakeFailedPreconditionError(
        "cannot listen on {}: the port is in use, or the address or certificate is wrong",
        listen.empty() ? "loopback" : listen);
  }
  state_->local_address = fmt::format("127.0.0.1:{}", local_port);
  state_->public_address = fmt::format("{}:{}", listen.substr(0, listen.rfind(':')), public_port);
  return absl::OkStatus();
}

absl::Status Coordinator::ListenForHttp() {
  CoordinatorContext& context = *state_->context;
  if (context.options.http == "off") return absl::OkStatus();
  const http::Listener::Handler handler = http::MakeSiteHandler(context, *state_->server);
  const std::string address =
      context.options.http.empty() ? IncrementPort(context.options.listen) : context.options.http;
  if (!address.empty()) {
    ONSET_ASSIGN_OR_RETURN(const TlsIdentity tls, LoadTlsIdentity(address, context.options));
    ONSET_ASSIGN_OR_RETURN(state_->public_http, http::Listener::Open(address, tls, handler));
    state_->public_url = state_->public_http->url();
  }
  ONSET_ASSIGN_OR_RETURN(state_->local_http, http::Listener::Open("127.0.0.1:0", {}, handler));
  return WritePrivateFile(context.directory.url(), state_->local_http->url());
}

Coordinator::Coordinator(std::unique_ptr<State> state) : state_(std::move(state)) {}

Coordinator::~Coordinator() {
  std::error_code ignored;
  fs::remove(state_->context->directory.address(), ignored);
  fs::remove(state_->context->directory.url(), ignored);
  state_->collection_deadline = Clock::now() + std::chrono::seconds(2);
  state_->context->is_closing = true;
  state_->slurm.reset();
  state_->context->scheduler.Close();
  state_->public_http.reset();
  state_->local_http.reset();
  if (state_->server) state_->server->Shutdown(std::chrono::system_clock::now());
}

const std::string& Coordinator::local_address() const { return state_->local_address; }

const std::string& Coordinator::public_address() const { return state_->public_address; }

const std::string& Coordinator::public_url() const { return state_->public_url; }

}  // namespace onset
