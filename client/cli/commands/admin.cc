// The administration commands: login, token, limits, drain, backup and check.
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "base/atomic_file.h"
#include "client/cli/client.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print.h"
#include "onset/v1/admin_service.grpc.pb.h"
#include "onset/v1/studies_service.grpc.pb.h"
#include "proto/wire/tables.h"
#include "storage/maintenance.h"

namespace onset {
namespace {

namespace fs = std::filesystem;
using AdminStub = v1::Admin::Stub;

// A line of stdin, not echoed.
std::string PromptForToken() {
  termios original = {};
  const bool is_terminal = tcgetattr(STDIN_FILENO, &original) == 0;
  if (is_terminal) {
    termios hidden = original;
    hidden.c_lflag = (hidden.c_lflag & ~ECHO) | ECHONL;
    tcsetattr(STDIN_FILENO, TCSANOW, &hidden);
    std::cerr << "Token: ";
  }
  std::string token;
  std::getline(std::cin, token);
  if (is_terminal) tcsetattr(STDIN_FILENO, TCSANOW, &original);
  absl::StripAsciiWhitespace(&token);
  return token;
}

// Other commands create a store that is missing.
absl::Status CheckStoreExists(const ConnectionTarget& connection_target) {
  return connection_target.store.empty()
             ? absl::OkStatus()
             : storage::StoreDirectory{connection_target.store}.CheckHasStore();
}

// Only an earlier backup may be replaced. Returns whether there is one with data.
absl::StatusOr<bool> CheckBackupTarget(const fs::path& target) {
  if (!fs::is_regular_file(target) || fs::is_empty(target)) return false;
  const storage::StoreDirectory directory = {fs::canonical(target).parent_path()};
  if (fs::canonical(target) == directory.database() && fs::exists(directory.lock())) {
    return MakeInvalidArgumentError(
        "{} is the database of a store, so it was not replaced; expected a backup or a new file",
        target.string());
  }
  const absl::StatusOr<bool> has_data = storage::IsBackupNonEmpty(target);
  if (has_data.ok()) return *has_data;
  return MakeInvalidArgumentError("{}, so it was not replaced",
                                  std::string(has_data.status().message()));
}

absl::Status DownloadBackup(Client& client, const fs::path& path, bool can_restart) {
  bool has_started = false;
  return client.connection().CallWithRetry([&](const auto& channel, grpc::ClientContext& context) {
    if (has_started && !can_restart)
      return MakeFailedPreconditionError("the connection was lost during the backup");
    return WriteStream(path, [&](std::ostream& file) {
      AdminStub stub(channel);
      const auto reader = stub.Backup(&context, v1::Nothing());
      for (v1::BackupPart part; reader->Read(&part); has_started = true) file << part.data();
      return ConvertFromGrpc(reader->Finish());
    });
  });
}

// An error keeps `snapshot` from replacing `target`.
absl::Status VerifyBackup(const fs::path& snapshot, const fs::path& target, bool replaces_data) {
  ONSET_ASSIGN_OR_RETURN(const storage::IntegrityReport integrity, storage::CheckBackup(snapshot));
  if (!integrity.faults.empty()) {
    // It still holds every intact result, some of which the last good backup may lack.
    const fs::path corrupt_path = target.string() + ".damaged";
    ONSET_RETURN_IF_ERROR(CommitFile(snapshot, corrupt_path, /*should_sync=*/false));
    return MakeError(
        absl::StatusCode::kDataLoss,
        "not written, since the snapshot has {} fault(s); it is saved as {}. The first: {}",
        integrity.faults.size(), corrupt_path.string(), integrity.faults.front());
  }
  ONSET_ASSIGN_OR_RETURN(const bool has_data, storage::IsBackupNonEmpty(snapshot));
  if (has_data || !replaces_data) return absl::OkStatus();
  return MakeInvalidArgumentError(
      "not replaced, since it holds data and this store has never held any; check --store");
}

}  // namespace

absl::Status RunLoginCommand(const CommonArguments& common) {
  if (common.target.server.empty())
    return MakeInvalidArgumentError(
        "the server address is missing; expected `onset login HOST:PORT`");
  ONSET_ASSIGN_OR_RETURN(Endpoint endpoint, GetServerEndpoint(common.target));
  if (std::getenv("ONSET_TOKEN") == nullptr) endpoint.token = PromptForToken();
  Connection connection(
      [&](const absl::Status& last_error, int failure_count) -> absl::StatusOr<Endpoint> {
        if (failure_count > 0)
          return AddErrorContext("cannot reach " + endpoint.address, last_error);
        return endpoint;
      });
  ONSET_ASSIGN_OR_RETURN(const v1::ServerStatus server,
                         connection.CallUnary(&v1::Studies::Stub::GetServer, v1::Nothing()));
  ONSET_RETURN_IF_ERROR(SaveLogin(endpoint));
  common.json ? PrintJson(server)
              : PrintLine(fmt::format("Logged in to {} as {} ({})", endpoint.address, server.user(),
                                      server.role()));
  return absl::OkStatus();
}

absl::Status RunCreateTokenCommand(const CommonArguments& common, const AdminArguments& arguments) {
  v1::Token request;
  request.set_user(arguments.user);
  request.set_role(arguments.role);
  Client client(common.target);
  ONSET_ASSIGN_OR_RETURN(const v1::Token token,
                         client.connection().CallUnary(&AdminStub::CreateToken, request));
  common.json ? PrintJson(token) : PrintLine(token.secret());
  return absl::OkStatus();
}

absl::Status RunListTokensCommand(const CommonArguments& common) {
  Client client(common.target);
  ONSET_ASSIGN_OR_RETURN(v1::Accounts accounts,
                         client.connection().CallUnary(&AdminStub::ListAccounts, v1::Nothing()));
  accounts.clear_users();
  v1::Table table = MakeTable({"id", "user", "role", "created", "revoked"});
  for (const v1::Token& token : accounts.tokens()) {
    AddRow(table, token.id(), token.user(), token.role(), FormatTime(token.created()),
           token.revoked());
  }
  common.json ? PrintJson(accounts) : PrintTable(table);
  return absl::OkStatus();
}

absl::Status RunRevokeTokenCommand(const CommonArguments& common, const AdminArguments& arguments) {
  v1::Token request;
  request.set_id(arguments.id);
  Client client(common.target);
  ONSET_ASSIGN_OR_RETURN(const v1::Token token,
                         client.connection().CallUnary(&AdminStub::RevokeToken, request));
  common.json ? PrintJson(token) : PrintLine(fmt::format("Revoked a token of {}", token.user()));
  return absl::OkStatus();
}

absl::Status RunLimitsCommand(const CommonArguments& common, const AdminArguments& arguments) {
  Client client(common.target);
  ONSET_ASSIGN_OR_RETURN(v1::Accounts accounts,
                         client.connection().CallUnary(&AdminStub::ListAccounts, v1::Nothing()));
  accounts.clear_tokens();
  if (!arguments.user.empty()) {
    const auto existing =
        std::ranges::find(accounts.users(), arguments.user, &v1::UserLimits::user);
    v1::UserLimits limits = existing == accounts.users().end() ? v1::UserLimits() : *existing;
    limits.set_user(arguments.user);
    limits.set_cores(arguments.cores.value_or(limits.cores()));
    limits.set_storage_bytes(arguments.storage.value_or(limits.storage_bytes()));
    accounts.clear_users();
    ONSET_ASSIGN_OR_RETURN(*accounts.add_users(),
                           client.connection().CallUnary(&AdminStub::SetLimits, limits));
  }
  v1::Table table = MakeTable({"user", "cores", "storage", "used"});
  for (const v1::UserLimits& user : accounts.users()) {
    AddRow(table, user.user(), user.cores() == 0 ? "any" : std::to_string(user.cores()),
           user.storage_bytes() == 0 ? "any" : FormatBytes(user.storage_bytes()),
           FormatBytes(user.used_bytes()));
  }
  common.json ? PrintJson(accounts) : PrintTable(table);
  return absl::OkStatus();
}

absl::Status RunDrainCommand(const CommonArguments& common, const AdminArguments& arguments) {
  v1::DrainRequest request;
  request.set_worker(arguments.id);
  request.set_resume(arguments.resume);
  Client client(common.target);
  return client.connection().CallUnary(&AdminStub::Drain, request).status();
}

absl::Status RunBackupCommand(const CommonArguments& common, const AdminArguments& arguments) {
  const fs::path& target = arguments.file;
  ONSET_RETURN_IF_ERROR(CheckStoreExists(common.target));
  ONSET_ASSIGN_OR_RETURN(const bool replaces_data, CheckBackupTarget(target));
  Client client(common.target);
  // The copy holds everybody's results.
  umask(S_IRWXG | S_IRWXO);
  return ReplaceFile(target, [&](const fs::path& path) {
    const bool is_file = fs::is_regular_file(path);
    ONSET_RETURN_IF_ERROR(DownloadBackup(client, path, /*can_restart=*/is_file));
    return is_file ? VerifyBackup(path, target, replaces_data) : absl::OkStatus();
  });
}

absl::Status RunCheckCommand(const CommonArguments& common) {
  ONSET_RETURN_IF_ERROR(CheckStoreExists(common.target));
  Client client(common.target);
  ONSET_ASSIGN_OR_RETURN(const v1::StoreCheck check,
                         client.connection().CallUnary(&AdminStub::CheckStore, v1::Nothing()));
  if (common.json) {
    PrintJson(check);
  } else {
    for (const std::string& fault : check.faults()) PrintLine(fault);
    PrintLine(fmt::format("{} faults; {} chunks checked", check.faults_size(), check.chunks()));
  }
  return check.faults().empty() ? absl::OkStatus() : absl::DataLossError("the store is damaged");
}

}  // namespace onset
