#include "workers/runtime/worker.h"

#include <unistd.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <optional>
#include <thread>

#include "base/host_limits.h"
#include "base/status.h"
#include "base/version.h"
#include "onset/v1/workers_service.grpc.pb.h"
#include "proto/wire/remote_results.h"
#include "workers/numerics/execution/parallel.h"
#include "workers/runtime/lease.h"

namespace onset {
namespace {

using Stream = grpc::ClientReaderWriter<v1::Report, v1::Instruction>;

// One connection. The caller's thread computes, while one receives instructions and another sends
// heartbeats.
class WorkerConnection {
 public:
  WorkerConnection(Stream& stream, const Endpoint& endpoint, double heartbeat_seconds)
      : stream_(stream),
        connection_(
            [endpoint](const absl::Status& loss, int loss_count) -> absl::StatusOr<Endpoint> {
              if (loss_count > 0) return loss;
              return endpoint;
            }),
        receiver_([this] { ReceiveInstructions(); }),
        heartbeat_sender_([this, heartbeat_seconds] { SendHeartbeats(heartbeat_seconds); }) {}

  // Returns true if the worker was dismissed.
  bool RunLeases() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return is_closed_ || next_; });
      if (is_closed_) return is_dismissed_;
      lease_ = std::exchange(next_, nullptr);
      lock.unlock();
      lease_->Run();
      lock.lock();
      lease_.reset();
    }
  }

  bool SendReport(const v1::Report& report) {
    const std::lock_guard lock(send_mutex_);
    return stream_.Write(report);
  }

 private:
  void ReceiveInstructions() {
    for (v1::Instruction instruction; stream_.Read(&instruction);) {
      const std::lock_guard lock(mutex_);
      is_dismissed_ = instruction.dismiss();
      if (is_dismissed_) break;
      if (instruction.has_cores()) SetCores(instruction.cores());
      if (instruction.has_assignment()) {
        next_ =
            std::make_unique<Lease>(std::move(*instruction.mutable_assignment()), results_, inputs_,
                                    [this](const auto& report) { return SendReport(report); });
        changed_.notify_one();
      }
      for (Lease* lease : {lease_.get(), next_.get()}) {
        if (lease != nullptr && lease->id() == instruction.revoke()) lease->Revoke();
      }
    }
    const std::lock_guard lock(mutex_);
    if (lease_) lease_->Revoke();
    is_closed_ = true;
    changed_.notify_one();
    closed_.notify_one();
  }

  void SendHeartbeats(double seconds) {
    std::unique_lock lock(mutex_);
    while (!closed_.wait_for(lock, std::chrono::duration<double>(seconds),
                             [&] { return is_closed_; })) {
      const v1::Report report = lease_ ? lease_->MakeHeartbeat() : v1::Report();
      lock.unlock();
      SendReport(report);
      lock.lock();
    }
  }

  Stream& stream_;
  std::mutex send_mutex_;
  Connection connection_;
  RemoteResults results_{connection_};
  Inputs inputs_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable closed_;
  std::unique_ptr<Lease> lease_;
  std::unique_ptr<Lease> next_;
  bool is_closed_ = false;
  bool is_dismissed_ = false;
  std::jthread receiver_;
  std::jthread heartbeat_sender_;
};

// On SIGTERM or SIGINT, reports the shutdown on the current connection, if any, and exits.
class ShutdownSignalHandler {
 public:
  ShutdownSignalHandler() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGTERM);
    sigaddset(&signals_, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    std::thread([this] { WaitForSignal(); }).detach();
  }

  void set_connection(WorkerConnection* worker_connection) {
    const std::lock_guard lock(mutex_);
    connection_ = worker_connection;
  }

 private:
  void WaitForSignal() {
    int signal = 0;
    sigwait(&signals_, &signal);
    // In case the coordinator has stopped reading.
    alarm(5);
    const std::lock_guard lock(mutex_);
    v1::Report shutdown_report;
    shutdown_report.set_is_stopping(true);
    if (connection_ != nullptr) connection_->SendReport(shutdown_report);
    _exit(0);
  }

  sigset_t signals_ = {};
  std::mutex mutex_;
  WorkerConnection* connection_ = nullptr;
};

v1::Report MakeRegistration(const WorkerOptions& options) {
  std::array<char, 256> host = {};
  gethostname(host.data(), host.size() - 1);
  v1::Report report;
  v1::Registration& registration = *report.mutable_registration();
  registration.set_numerics_version(kNumericsVersion);
  registration.set_host(host.data());
  registration.set_pid(getpid());
  registration.set_memory(options.memory_bytes > 0 ? options.memory_bytes : GetMemoryLimit());
  registration.set_allocation(options.allocation);
  return report;
}

}  // namespace

absl::Status RunWorker(const WorkerLocator& locate, const WorkerOptions& options) {
  static ShutdownSignalHandler signal_handler;
  using Clock = std::chrono::system_clock;
  const auto compute_deadline = [&] {
    if (options.give_up_seconds <= 0) return Clock::time_point::max();
    return Clock::now() + std::chrono::duration_cast<Clock::duration>(
                              std::chrono::duration<double>(options.give_up_seconds));
  };
  Clock::time_point deadline = compute_deadline();
  Connection connection([&](const absl::Status& loss, int loss_count) -> absl::StatusOr<Endpoint> {
    absl::StatusOr<Endpoint> endpoint = locate(loss, loss_count, deadline);
    if (Clock::now() >= deadline) {
      return MakeError(absl::StatusCode::kUnavailable, "no coordinator for {} s (--give-up): {}",
                       options.give_up_seconds,
                       std::string((endpoint.ok() ? loss : endpoint.status()).message()));
    }
    if (endpoint.ok() && options.give_up_seconds > 0) endpoint->connect_deadline = deadline;
    return endpoint;
  });
  return connection.CallWithRetry([&](const auto& channel, grpc::ClientContext& context) {
    v1::Workers::Stub stub(channel);
    const std::unique_ptr<Stream> stream = stub.Work(&context);
    bool is_dismissed = false;
    if (v1::Instruction reply; stream->Write(MakeRegistration(options)) && stream->Read(&reply)) {
      connection.ResetFailureCount();
      SetCores(1);
      WorkerConnection worker_connection(*stream, connection.endpoint(), reply.heartbeat());
      signal_handler.set_connection(&worker_connection);
      is_dismissed = worker_connection.RunLeases();
      signal_handler.set_connection(nullptr);
      deadline = compute_deadline();
    }
    stream->WritesDone();
    absl::Status status = ConvertFromGrpc(stream->Finish());
    if (is_dismissed) return absl::OkStatus();
    const bool is_rejected = absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status) ||
                             absl::IsFailedPrecondition(status);
    return is_rejected ? status : absl::UnavailableError(status.message());
  });
}

}  // namespace onset
