#include "server/request_worker/launch.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "server/request_worker/channel.h"
#include "server/request_worker/entry.h"
#include "storage/arrays.h"
#include "storage/compact_result.h"

namespace onset {
namespace {

absl::Status MakeStartError(int error) {
  return MakeError(absl::StatusCode::kResourceExhausted, "cannot start a request worker: {}",
                   std::strerror(error));
}

// The worker leads a process group, which its own children, such as gnuplot, join.
absl::StatusOr<pid_t> SpawnRequestWorker(int socket) {
  std::array<std::string, 3> words = {program_invocation_name, kRequestWorkerCommand,
                                      std::to_string(getpid())};
  const std::array<char*, 4> arguments = {words[0].data(), words[1].data(), words[2].data()};
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, socket, kRequestWorkerDescriptor);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, kRequestWorkerDescriptor + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  // This path is the running program even after an upgrade has replaced its file.
  const int error =
      posix_spawn(&pid, "/proc/self/exe", &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return MakeStartError(error);
  return pid;
}

// Returns the leader's wait status.
int KillProcessGroup(pid_t leader) {
  kill(-leader, SIGKILL);
  int wait_status = 0;
  TEMP_FAILURE_RETRY(waitpid(leader, &wait_status, 0));
  // As a container's first process, the coordinator inherits the leader's children.
  while (waitpid(-leader, nullptr, 0) > 0) {
  }
  return wait_status;
}

class CallServer {
 public:
  CallServer(MessageChannel& channel, const WorkContext& context,
             const std::function<absl::Status(std::string_view)>& emit)
      : channel_(channel), context_(context), emit_(emit) {}

  // Answers calls until the worker sends `finished`, which it stores in `outcome`.
  absl::Status ServeCalls(absl::Status& outcome) {
    for (v1::WorkerCall call; !call.has_finished();) {
      ONSET_RETURN_IF_ERROR(channel_.Receive(call));
      if (call.has_result_ref()) ONSET_RETURN_IF_ERROR(SendResult(call.result_ref()));
      if (call.has_array_query()) ONSET_RETURN_IF_ERROR(SendChunks(call.array_query()));
      if (call.has_output()) ONSET_RETURN_IF_ERROR(emit_(call.output()));
      if (call.has_finished()) outcome = DecodeStatus(call.finished());
    }
    return absl::OkStatus();
  }

 private:
  absl::Status SendResult(const std::string& ref) {
    constexpr int64_t kPartBytes = 1 << 20;
    const absl::StatusOr<int64_t> id =
        context_.store.Read([&](storage::Database& db) { return context_.resolve_ref(db, ref); });
    absl::Status status = id.status();
    v1::WorkerCallReply reply;
    for (int64_t offset = 0; status.ok(); offset += kPartBytes) {
      status = context_.store.Read([&](storage::Database& db) {
        ONSET_ASSIGN_OR_RETURN(*reply.mutable_result_body(),
                               storage::LoadResultBody(db, *id, offset, kPartBytes));
        return absl::OkStatus();
      });
      if (status.ok()) ONSET_RETURN_IF_ERROR(channel_.Send(reply));
      if (std::ssize(reply.result_body()) < kPartBytes) break;
    }
    *reply.mutable_status() = EncodeStatus(status);
    return channel_.Send(reply);
  }

  absl::Status SendChunks(const v1::ArrayQuery& query) {
    v1::WorkerCallReply reply;
    absl::Status transfer;
    const absl::Status status =
        storage::ReadChunks(context_.store, query, [&](v1::ChunkBatch& batch) {
          reply.mutable_batch()->Swap(&batch);
          absl::Status outcome;
          transfer = channel_.Send(reply);
          if (transfer.ok()) transfer = ServeCalls(outcome);
          return transfer.ok() ? outcome : transfer;
        });
    ONSET_RETURN_IF_ERROR(transfer);
    *reply.mutable_status() = EncodeStatus(status);
    return channel_.Send(reply);
  }

  MessageChannel& channel_;
  const WorkContext& context_;
  const std::function<absl::Status(std::string_view)>& emit_;
};

}  // namespace

absl::Status StreamFromRequestWorker(v1::WorkRequest request, const WorkContext& context,
                                     const std::function<absl::Status(std::string_view)>& emit) {
  std::array<int, 2> sockets = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    return MakeStartError(errno);
  }
  const absl::Cleanup close_socket = [&] { close(sockets[0]); };
  const absl::StatusOr<pid_t> pid = SpawnRequestWorker(sockets[1]);
  close(sockets[1]);
  ONSET_RETURN_IF_ERROR(pid.status());
  int wait_status = 0;
  absl::Cleanup kill_worker = [&] { wait_status = KillProcessGroup(*pid); };

  MessageChannel channel(sockets[0], context.is_cancelled);
  absl::Status outcome;
  absl::Status transfer = channel.Send(std::exchange(request, {}));
  if (transfer.ok()) transfer = CallServer(channel, context, emit).ServeCalls(outcome);
  std::move(kill_worker).Invoke();
  if (transfer.ok()) return outcome;
  if (context.is_cancelled()) return absl::CancelledError("the request was cancelled");
  if (!absl::IsAborted(transfer)) return transfer;
  return MakeError(
      absl::StatusCode::kInternal, "request worker {} ended without an answer: {}", *pid,
      WIFSIGNALED(wait_status) ? strsignal(WTERMSIG(wait_status))
                               : fmt::format("exit status {}", WEXITSTATUS(wait_status)));
}

absl::StatusOr<std::string> RunOnRequestWorker(v1::WorkRequest request,
                                               const WorkContext& context) {
  std::string output;
  ONSET_RETURN_IF_ERROR(
      StreamFromRequestWorker(std::move(request), context, [&](std::string_view bytes) {
        output += bytes;
        return absl::OkStatus();
      }));
  return output;
}

}  // namespace onset
