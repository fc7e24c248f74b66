#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace onset {

struct SlurmOptions {
  // 0 disables Slurm.
  int max_allocations = 0;
  // Workers, and cores, in each allocation.
  int worker_count = 1;
  // Further options for sbatch.
  std::vector<std::string> arguments;
  // An allocation is released when all its workers have been idle for this long.
  double idle_seconds = 60;
  double poll_seconds = 5;
  // A running allocation is cancelled when none of its workers has been connected for this long.
  double connect_timeout_seconds = 600;
  // The coordinator's HOST:PORT for the nodes, if it differs from `listen`.
  std::string address;
  // The path of `onset` on the nodes, if it differs from this machine's.
  std::filesystem::path program;
};

struct CoordinatorOptions {
  std::filesystem::path store;
  // HOST:PORT for other users and machines. The store's owner and local workers always have a
  // private port on loopback.
  std::string listen;
  // HOST:PORT for public HTTP; by default the port after that of `listen`. There is also a private
  // HTTP port, unless this is "off".
  std::string http;
  // Use TLS on `listen` and `http` even on loopback. Any other address requires it.
  bool tls = false;
  // PEM files; by default those that `onset certificate` writes to the store's directory.
  std::filesystem::path certificate;
  std::filesystem::path private_key;
  // Supervised local workers.
  int worker_count = 0;
  // Start them only when a client waits for a study.
  bool workers_on_demand = false;
  double lease_seconds = 30;
  int max_attempts = 5;
  // Limits, in bytes. A `task_memory` of 0 is the memory that this process may use.
  int64_t task_memory = 0;
  int64_t max_upload_bytes = int64_t{256} << 30;
  double requests_per_second = 5000;
  SlurmOptions slurm;
};

}  // namespace onset
