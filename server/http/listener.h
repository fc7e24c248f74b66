// HTTP/1.1 on one port. Each connection has a thread, so a handler may block.
//
// Every wait for a client has a deadline. At the connection limit, the connection with the earliest
// deadline is evicted, so slow clients cannot block others.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/auth/certificate.h"
#include "server/http/message.h"

namespace onset::http {

class Listener {
 public:
  // Called on many threads at once.
  using Handler = std::function<Response(const Request&)>;

  // `address` is HOST:PORT, where port 0 is any free one.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(const std::string& address,
                                                        const TlsIdentity& tls, Handler handler);
  // Closes all connections, and waits for the handlers.
  virtual ~Listener() = default;

  // "https://HOST:PORT".
  virtual const std::string& url() const = 0;
};

}  // namespace onset::http
