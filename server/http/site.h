// What the coordinator serves over HTTP: the dashboard, the API, results' files and metrics.
#pragma once

#include "server/http/listener.h"

namespace grpc {
class Server;
}

namespace onset {
struct CoordinatorContext;
}

namespace onset::http {

// `coordinator` and `server` must outlive the handler.
Listener::Handler MakeSiteHandler(CoordinatorContext& coordinator, grpc::Server& server);

}  // namespace onset::http
