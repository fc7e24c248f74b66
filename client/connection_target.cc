#include "client/connection_target.h"

#include <cstdlib>

#include "base/status.h"
#include "proto/wire/connection.h"

namespace onset {
namespace {

namespace fs = std::filesystem;

std::string GetEnv(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

fs::path GetXdgDirectory(const char* variable, const char* fallback) {
  const fs::path directory = GetEnv(variable);
  return (directory.is_absolute() ? directory : fs::path(GetEnv("HOME")) / fallback) / "onset";
}

fs::path GetLoginPath(const char* name) {
  return GetXdgDirectory("XDG_CONFIG_HOME", ".config") / name;
}

std::string ReadLoginFile(const char* name) {
  return storage::ReadTextFile(GetLoginPath(name)).value_or("");
}

}  // namespace

absl::StatusOr<ConnectionTarget> ResolveTarget(ConnectionTarget target) {
  if (target.store.empty() && target.server.empty()) {
    target.store = GetEnv("ONSET_STORE");
    target.server = GetEnv("ONSET_SERVER");
  }
  if (!target.store.empty() && !target.server.empty()) {
    return MakeInvalidArgumentError(
        "both a store ({}) and a server ({}) are named; choose with --store or --server",
        target.store.string(), target.server);
  }
  if (target.store.empty() && target.server.empty()) target.server = ReadLoginFile("server");
  if (target.store.empty() && target.server.empty()) {
    target.store = GetXdgDirectory("XDG_DATA_HOME", ".local/share");
  }
  if (target.certificate.empty()) target.certificate = GetEnv("ONSET_CERTIFICATE");
  return target;
}

absl::StatusOr<Endpoint> GetServerEndpoint(const ConnectionTarget& target) {
  Endpoint endpoint = {target.server};
  if (target.server == ReadLoginFile("server"))
    endpoint = {target.server, ReadLoginFile("token"), ReadLoginFile("server.pem")};
  if (const std::string token = GetEnv("ONSET_TOKEN"); !token.empty()) endpoint.token = token;
  if (!target.certificate.empty()) {
    ONSET_ASSIGN_OR_RETURN(endpoint.certificate, storage::ReadTextFile(target.certificate));
  }
  return endpoint;
}

absl::Status SaveLogin(const Endpoint& endpoint) {
  DeleteLogin();
  fs::create_directories(GetLoginPath(""));
  ONSET_RETURN_IF_ERROR(storage::WritePrivateFile(GetLoginPath("token"), endpoint.token));
  ONSET_RETURN_IF_ERROR(
      storage::WritePrivateFile(GetLoginPath("server.pem"), endpoint.certificate));
  return storage::WritePrivateFile(GetLoginPath("server"), endpoint.address);
}

void DeleteLogin() {
  for (const char* name : {"server", "token", "server.pem"}) fs::remove(GetLoginPath(name));
}

}  // namespace onset
