// The coordinator's event loop: it restarts local workers and runs periodic work.
#pragma once

#include <functional>
#include <memory>
#include <string>

namespace onset {

class Supervisor {
 public:
  struct Options {
    int worker_count = 0;
    // The workers' server address and token.
    std::string address;
    std::string token;
    // Called every `tick_seconds` on the loop's thread.
    std::function<void()> tick;
    double tick_seconds = 0.25;
  };

  explicit Supervisor(Options options);
  // Kills the workers. Their tasks remain in the store.
  ~Supervisor();

  // Idempotent and thread-safe.
  void StartWorkers();

 private:
  class Loop;
  const std::unique_ptr<Loop> loop_;
};

// Waits for SIGINT or SIGTERM. `ready` is called once the handlers are installed.
void AwaitStopSignal(const std::function<void()>& ready);

}  // namespace onset
