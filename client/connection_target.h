// Resolves the store or server that a command connects to.
#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace onset {

struct Endpoint;

// Exactly one of `store` and `server` is set, once resolved.
struct ConnectionTarget {
  std::filesystem::path store;
  std::string server;
  // The PEM file that verifies the server's certificate.
  std::filesystem::path certificate;
};

// In order of precedence: `target`, ONSET_STORE or ONSET_SERVER, the saved login, the default
// store.
absl::StatusOr<ConnectionTarget> ResolveTarget(ConnectionTarget target);

// The token is ONSET_TOKEN, or else the saved one if the login is for `target.server`.
absl::StatusOr<Endpoint> GetServerEndpoint(const ConnectionTarget& target);

absl::Status SaveLogin(const Endpoint& endpoint);
void DeleteLogin();

}  // namespace onset
