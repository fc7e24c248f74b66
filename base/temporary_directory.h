#pragma once

#include <array>
#include <csignal>
#include <filesystem>
#include <thread>

namespace onset {

// Removes a directory in its destructor, or on an earlier SIGINT, SIGTERM or SIGHUP, which then
// terminates the process. At most one may exist at a time.
class TemporaryDirectory {
 public:
  // The caller creates the directory afterwards.
  explicit TemporaryDirectory(std::filesystem::path path);
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};

  void RemoveOnRequest() const;

  const std::filesystem::path path_;
  std::array<struct sigaction, kSignals.size()> previous_actions_ = {};
  std::thread remover_;
};

}  // namespace onset
