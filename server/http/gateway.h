// The public gRPC services as JSON, by reflection. The services themselves check the token.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/http/message.h"

namespace grpc {
class Channel;
}

namespace onset {
struct CoordinatorContext;
namespace v1 {
class Token;
}
}  // namespace onset

namespace onset::http {

// The request message is the query's parameters and the body. A stream, in either direction, has a
// message a line. `request` must outlive the response. `caller` is for the
// limits on long bodies and large results.
absl::StatusOr<Response> CallMethod(CoordinatorContext& coordinator, const v1::Token& caller,
                                    const std::shared_ptr<grpc::Channel>& channel,
                                    const std::string& name, const Request& request);

}  // namespace onset::http
