// The only process that opens a store: it serves the API and schedules tasks.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/options.h"

namespace onset {

class Coordinator {
 public:
  // AlreadyExistsError if another process owns the store.
  static absl::StatusOr<std::unique_ptr<Coordinator>> Start(const CoordinatorOptions& options);
  // Stops immediately. Unfinished work resumes when the store is next opened.
  ~Coordinator();

  // The private loopback address, and the address of the option `listen` with its bound port.
  const std::string& local_address() const;
  const std::string& public_address() const;
  // The URL for the option `http`; empty if there is no public HTTP listener.
  const std::string& public_url() const;

 private:
  struct State;
  explicit Coordinator(std::unique_ptr<State> state);
  absl::Status ListenForGrpc();
  absl::Status ListenForHttp();

  const std::unique_ptr<State> state_;
};

}  // namespace onset
