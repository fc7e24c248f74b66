#include "server/supervisor.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <thread>
#include <vector>

#include "server/log.h"

namespace onset {
namespace {

namespace asio = boost::asio;
using Clock = std::chrono::steady_clock;

std::vector<char*> MakePointerArray(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Returns 0 on failure. The token goes in the environment, which other users cannot read.
pid_t SpawnWorker(const std::string& program, const Supervisor::Options& options) {
  std::vector<std::string> arguments = {program,         "worker",       "--server",
                                        options.address, "--supervisor", std::to_string(getpid())};
  std::vector<std::string> environment = {"ONSET_TOKEN=" + options.token};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("ONSET_")) environment.emplace_back(*entry);
  }
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  // A group of its own, so that Ctrl-C reaches the coordinator alone.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, program.c_str(), &files, &attributes, MakePointerArray(arguments).data(),
                  MakePointerArray(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) LogWarning("cannot start a worker", {{"error", std::strerror(error)}});
  return error == 0 ? pid : 0;
}

}  // namespace

class Supervisor::Loop {
 public:
  explicit Loop(Options options) : options_(std::move(options)) {
    AwaitTick();
    AwaitChild();
    thread_ = std::thread([this] { io_.run(); });
  }

  ~Loop() {
    asio::post(io_, [this] {
      for (const Slot& slot : slots_) {
        if (slot.pid != 0) kill(slot.pid, SIGKILL);
      }
      for (const Slot& slot : slots_) {
        if (slot.pid != 0) waitpid(slot.pid, nullptr, 0);
      }
      io_.stop();
    });
    thread_.join();
  }

  void StartWorkers() {
    std::call_once(started_, [this] {
      asio::post(io_, [this] {
        slots_.resize(options_.worker_count);
        SpawnMissingWorkers();
      });
    });
  }

 private:
  struct Slot {
    pid_t pid = 0;
    // A worker that dies at once is not started again at once.
    Clock::time_point not_before;
  };

  void AwaitTick() {
    timer_.expires_after(std::chrono::duration_cast<Clock::duration>(
        std::chrono::duration<double>(options_.tick_seconds)));
    timer_.async_wait([this](const boost::system::error_code&) {
      options_.tick();
      SpawnMissingWorkers();
      AwaitTick();
    });
  }

  void AwaitChild() {
    children_.async_wait([this](const boost::system::error_code&, int) {
      ReapWorkers();
      SpawnMissingWorkers();
      AwaitChild();
    });
  }

  void ReapWorkers() {
    for (Slot& slot : slots_) {
      int status = 0;
      if (slot.pid == 0 || waitpid(slot.pid, &status, WNOHANG) != slot.pid) continue;
      LogWarning(
          "a local worker ended",
          {{"pid", std::to_string(std::exchange(slot.pid, 0))},
           {"cause", WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                         : "exit status " + std::to_string(WEXITSTATUS(status))}});
    }
  }

  void SpawnMissingWorkers() {
    for (Slot& slot : slots_) {
      if (slot.pid != 0 || Clock::now() < slot.not_before) continue;
      slot = {SpawnWorker(program_, options_), Clock::now() + std::chrono::milliseconds(500)};
    }
  }

  const Options options_;
  const std::string program_ = std::filesystem::read_symlink("/proc/self/exe");
  asio::io_context io_;
  asio::steady_timer timer_{io_};
  asio::signal_set children_{io_, SIGCHLD};
  std::vector<Slot> slots_;
  std::once_flag started_;
  std::thread thread_;
};

Supervisor::Supervisor(Options options) : loop_(std::make_unique<Loop>(std::move(options))) {}

Supervisor::~Supervisor() = default;

void Supervisor::StartWorkers() { loop_->StartWorkers(); }

void AwaitStopSignal(const std::function<void()>& ready) {
  asio::io_context io;
  asio::signal_set signals(io, SIGINT, SIGTERM);
  signals.async_wait([](const boost::system::error_code&, int) {});
  ready();
  io.run();
}

}  // namespace onset
