// The coordinator's gRPC services, one in each source file.
#pragma once

#include <grpcpp/impl/codegen/service_type.h>
#include <grpcpp/server_context.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "proto/wire/connection.h"
#include "server/coordinator_context.h"

namespace onset {

std::unique_ptr<grpc::Service> MakeAdminService(CoordinatorContext& coordinator);
std::unique_ptr<grpc::Service> MakeResultsService(CoordinatorContext& coordinator);
std::unique_ptr<grpc::Service> MakeStudiesService(CoordinatorContext& coordinator);
std::unique_ptr<grpc::Service> MakeSubmissionsService(CoordinatorContext& coordinator);
std::unique_ptr<grpc::Service> MakeWorkersService(CoordinatorContext& coordinator);

inline absl::StatusOr<v1::Token> AuthorizeCall(CoordinatorContext& coordinator,
                                               const grpc::ServerContext& context,
                                               Permission permission) {
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end())
    return coordinator.auth.AuthorizeCaller("", permission);
  return coordinator.auth.AuthorizeCaller({header->second.data(), header->second.size()},
                                          permission);
}

// Calls `handle` with the caller's token, if it has `permission`.
template <typename Handler>
grpc::Status ServeCall(CoordinatorContext& coordinator, const grpc::ServerContext* context,
                       Permission permission, Handler handle) {
  const absl::StatusOr<v1::Token> caller = AuthorizeCall(coordinator, *context, permission);
  if (!caller.ok()) return ConvertToGrpc(caller.status());
  try {
    return ConvertToGrpc(handle(*caller));
  } catch (const std::exception& error) {
    return {grpc::StatusCode::INTERNAL, error.what()};
  }
}

// As Serve, for a handler that returns the response.
template <typename Response, typename Handler>
grpc::Status ServeUnaryCall(CoordinatorContext& coordinator, const grpc::ServerContext* context,
                            Permission permission, Response* response, Handler handle) {
  return ServeCall(coordinator, context, permission, [&](const v1::Token& caller) {
    ONSET_ASSIGN_OR_RETURN(*response, absl::StatusOr<Response>(handle(caller)));
    return absl::OkStatus();
  });
}

// `request` describes the method and its arguments.
inline storage::RequestIdentity IdentifyRequest(const grpc::ServerContext& context,
                                                const v1::Token& caller, std::string request) {
  storage::RequestIdentity identity = {.user = caller.user(), .request = std::move(request)};
  const auto header = context.client_metadata().find(kIdempotencyHeader);
  if (header != context.client_metadata().end()) {
    identity.idempotency_key.assign(header->second.data(), header->second.size());
  }
  return identity;
}

// The function returns true once the caller has disconnected or the coordinator is stopping.
inline std::function<bool()> MakeCancellationCheck(const CoordinatorContext& coordinator,
                                                   const grpc::ServerContext& context) {
  return [&coordinator, &context] { return coordinator.is_closing || context.IsCancelled(); };
}

inline absl::Status MakeDisconnectedError() {
  return absl::CancelledError("the caller disconnected");
}
inline absl::Status MakeShutdownError() {
  return absl::UnavailableError("the coordinator is stopping");
}

}  // namespace onset
