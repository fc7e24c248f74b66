#include "server/http/site.h"

#include <grpcpp/server.h>
#include <grpcpp/support/channel_arguments.h>

#include "base/status.h"
#include "proto/wire/connection.h"
#include "server/coordinator_context.h"
#include "server/http/assets.h"
#include "server/http/gateway.h"
#include "server/http/metrics.h"
#include "server/http/result_files.h"

namespace onset::http {
namespace {

constexpr std::string_view kMethodPrefix = "/v1/";
constexpr std::string_view kResultFilePrefix = "/result/";

// Only the dashboard's own scripts run, and no string can become markup.
constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

absl::StatusOr<Response> ServeAsset(const std::string& path) {
  static const std::map<std::string, const char*> types = {{".html", "text/html; charset=utf-8"},
                                                           {".css", "text/css; charset=utf-8"},
                                                           {".js", "text/javascript"},
                                                           {".svg", "image/svg+xml"}};
  const std::string name = path == "/" ? "index.html" : path.substr(path.starts_with('/') ? 1 : 0);
  const auto found = Assets().find(name);
  if (found == Assets().end())
    return MakeError(absl::StatusCode::kNotFound, "there is no {}", path);
  return Response{.content_type = types.at(name.substr(name.rfind('.'))),
                  .body = std::string(found->second)};
}

absl::StatusOr<Response> RouteRequest(CoordinatorContext& coordinator,
                                      const std::shared_ptr<grpc::Channel>& channel,
                                      const Request& request) try {
  const std::string path = request.path();
  if (path.starts_with(kMethodPrefix)) {
    // The method checks the role. This check avoids reading an unauthenticated request's body.
    ONSET_ASSIGN_OR_RETURN(
        const v1::Token caller,
        coordinator.auth.AuthorizeCaller(request.authorization, Permission::kReadResult));
    return CallMethod(coordinator, caller, channel, path.substr(kMethodPrefix.size()), request);
  }
  if (request.method != "GET") return MakeWrongMethodResponse(request, "GET");
  if (path == "/healthz") return Response{.content_type = "text/plain", .body = "ok\n"};
  if (path != "/metrics" && !path.starts_with(kResultFilePrefix)) return ServeAsset(path);
  ONSET_ASSIGN_OR_RETURN(const v1::Token caller, coordinator.auth.AuthorizeCaller(
                                                     request.authorization, Permission::kRead));
  if (path != "/metrics")
    return ServeResultFile(coordinator, caller.user(), path.substr(kResultFilePrefix.size()),
                           request);
  return Response{.content_type = "text/plain; version=0.0.4", .body = FormatMetrics(coordinator)};
} catch (const std::exception& error) {
  return absl::InternalError(error.what());
}

}  // namespace

Listener::Handler MakeSiteHandler(CoordinatorContext& coordinator, grpc::Server& server) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  return [&coordinator, channel = server.InProcessChannel(arguments)](const Request& request) {
    absl::StatusOr<Response> routed = RouteRequest(coordinator, channel, request);
    Response response = routed.ok() ? *std::move(routed) : MakeErrorResponse(routed.status());
    response.headers["Content-Security-Policy"] = kContentPolicy;
    return response;
  };
}

}  // namespace onset::http
