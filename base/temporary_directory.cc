#include "base/temporary_directory.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>

namespace onset {
namespace {

// A signal handler may not walk a directory, so it wakes a thread that does.
sem_t removal_requested;
std::atomic<int> caught_signal = 0;

void RequestRemoval(int signal_number) {
  caught_signal = signal_number;
  sem_post(&removal_requested);
}

}  // namespace

TemporaryDirectory::TemporaryDirectory(std::filesystem::path path) : path_(std::move(path)) {
  sem_init(&removal_requested, 0, 0);
  remover_ = std::thread([this] { RemoveOnRequest(); });
  struct sigaction action = {};
  action.sa_handler = RequestRemoval;
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &previous_actions_[i]);
    // As under nohup.
    if (previous_actions_[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &action, nullptr);
  }
}

TemporaryDirectory::~TemporaryDirectory() {
  sem_post(&removal_requested);
  remover_.join();
  for (size_t i = 0; i < kSignals.size(); ++i)
    sigaction(kSignals[i], &previous_actions_[i], nullptr);
  // It came after the thread's last check.
  if (const int signal_number = caught_signal.exchange(0)) raise(signal_number);
}

void TemporaryDirectory::RemoveOnRequest() const {
  TEMP_FAILURE_RETRY(sem_wait(&removal_requested));
  // The writer may still be adding files.
  constexpr int kMaxAttempts = 10;
  std::error_code error;
  for (int attempt = 0; attempt < kMaxAttempts && exists(path_, error); ++attempt) {
    remove_all(path_, error);
  }
  if (caught_signal == 0) return;
  std::signal(caught_signal, SIG_DFL);
  raise(caught_signal);
}

}  // namespace onset
