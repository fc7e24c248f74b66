// Boost.Beast is slow to compile, so it stays in this file.
#include "server/http/listener.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>
#include <chrono>
#include <csignal>
#include <list>
#include <thread>
#include <tuple>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "server/log.h"

namespace onset::http {
namespace {

namespace asio = boost::asio;
namespace wire = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr size_t kMaxConnections = 256;
constexpr size_t kMaxHeaderBytes = 16 << 10;
constexpr size_t kBlockBytes = 64 << 10;
// For a handshake, or a whole header and the idle time before it; and for one block of a body.
constexpr auto kHeaderTimeout = 10s;
constexpr auto kBlockTimeout = 60s;
constexpr auto kNoDeadline = Clock::time_point::max();

// One connection. Its socket stays open until its thread has ended, so any thread may disconnect
// it.
struct Peer {
  explicit Peer(tcp::socket accepted) : socket(std::move(accepted)) {}

  void Disconnect() {
    is_dropped = true;
    shutdown(socket.native_handle(), SHUT_RDWR);
  }

  bool IsDisconnected() {
    pollfd state = {socket.native_handle(), POLLRDHUP};
    return is_dropped || poll(&state, 1, 0) > 0;
  }

  // Runs a blocking operation, which the listener's thread interrupts after `timeout`.
  template <typename Operation>
  error_code RunWithTimeout(Clock::duration timeout, Operation operation) {
    deadline = Clock::now() + timeout;
    error_code error;
    operation(error);
    deadline = kNoDeadline;
    return error;
  }

  // Closing a socket with bytes unread resets it, and the client may then lose the response.
  void DrainSocket() {
    shutdown(socket.native_handle(), SHUT_WR);
    std::string ignored(kBlockBytes, '\0');
    std::ignore = RunWithTimeout(2s, [&](error_code& error) {
      while (!error && !is_dropped) socket.read_some(asio::buffer(ignored), error);
    });
  }

  tcp::socket socket;
  std::atomic<Clock::time_point> deadline = Clock::now() + kHeaderTimeout;
  std::atomic<bool> is_dropped = false;
  std::atomic<bool> has_ended = false;
  std::jthread thread;
};

absl::Status ConvertError(const error_code& error) {
  return error ? MakeInvalidArgumentError("the HTTP exchange failed: {}", error.message())
               : absl::OkStatus();
}

// One request and its response.
template <typename Stream>
class Exchange {
 public:
  Exchange(Peer& peer, Stream& stream, boost::beast::flat_buffer& buffer)
      : peer_(peer), stream_(stream), buffer_(buffer) {
    parser_.header_limit(kMaxHeaderBytes);
    parser_.body_limit(std::numeric_limits<uint64_t>::max());
  }

  // Returns whether the connection can carry another.
  bool Run(const Listener::Handler& handler) {
    const error_code error = peer_.RunWithTimeout(kHeaderTimeout, [&](error_code& failure) {
      wire::read_header(stream_, buffer_, parser_, failure);
    });
    if (error == wire::error::header_limit) {
      SendResponse({431, kJsonType,
                    FormatErrorJson(MakeInvalidArgumentError(
                        "a header exceeds the limit of {} bytes", kMaxHeaderBytes))})
          .IgnoreError();
    } else if (error && parser_.got_some()) {
      SendResponse(MakeErrorResponse(ConvertError(error))).IgnoreError();
    }
    if (error) return false;
    const Request request = MakeRequest(parser_.get());
    return SendResponse(handler(request)).ok() && keep_alive_;
  }

 private:
  Request MakeRequest(const wire::request<wire::buffer_body>& header) {
    is_head_request_ = header.method() == wire::verb::head;
    awaits_continue_ = boost::beast::iequals(header[wire::field::expect], "100-continue");
    Request request = {.method = is_head_request_ ? "GET" : std::string(header.method_string()),
                       .target = std::string(header.target()),
                       .authorization = std::string(header[wire::field::authorization]),
                       .idempotency_key = std::string(header["Idempotency-Key"]),
                       .read = [this] { return ReadBlock(); },
                       .is_cancelled = [this] { return peer_.IsDisconnected(); }};
    if (parser_.content_length()) request.length = *parser_.content_length();
    return request;
  }

  absl::StatusOr<std::string> ReadBlock() {
    if (parser_.is_done()) return "";
    if (std::exchange(awaits_continue_, false)) {
      ONSET_RETURN_IF_ERROR(WriteBytes("HTTP/1.1 100 Continue\r\n\r\n"));
    }
    std::string block(kBlockBytes, '\0');
    wire::buffer_body::value_type& target = parser_.get().body();
    target = {block.data(), block.size()};
    const error_code error = peer_.RunWithTimeout(kBlockTimeout, [&](error_code& failure) {
      wire::read(stream_, buffer_, parser_, failure);
    });
    if (error != wire::error::need_buffer) ONSET_RETURN_IF_ERROR(ConvertError(error));
    block.resize(block.size() - target.size);
    return block;
  }

  absl::Status SendResponse(const Response& response) {
    if (!response.stream) {
      ONSET_RETURN_IF_ERROR(WriteHeader(response));
      return is_head_request_ ? absl::OkStatus() : WriteBytes(response.body);
    }
    bool started = false;
    const auto start = [&] {
      if (!std::exchange(started, true)) ONSET_RETURN_IF_ERROR(WriteHeader(response));
      return is_head_request_ ? absl::CancelledError() : absl::OkStatus();
    };
    const absl::Status status = response.stream([&](std::string_view bytes) {
      ONSET_RETURN_IF_ERROR(start());
      return WriteBytes(bytes);
    });
    if (!status.ok()) return started ? status : SendResponse(MakeErrorResponse(status));
    ONSET_RETURN_IF_ERROR(start());
    return is_chunked_ ? WriteBuffers(wire::make_chunk_last()) : absl::OkStatus();
  }

  absl::Status WriteHeader(const Response& response) {
    wire::response<wire::empty_body> header;
    header.result(response.status);
    header.set(wire::field::content_type, response.content_type);
    header.set("X-Content-Type-Options", "nosniff");
    header.set(wire::field::cache_control, "no-store");
    for (const auto& [name, value] : response.headers) header.set(name, value);
    const bool is_http11 = parser_.is_header_done() && parser_.get().version() >= 11;
    keep_alive_ = is_http11 && parser_.is_done() && parser_.keep_alive();
    is_chunked_ = is_http11 && response.stream;
    header.keep_alive(keep_alive_);
    header.chunked(is_chunked_);
    if (!response.stream) header.content_length(response.body.size());
    wire::response_serializer<wire::empty_body> serializer(header);
    return ConvertError(peer_.RunWithTimeout(kHeaderTimeout, [&](error_code& error) {
      wire::write_header(stream_, serializer, error);
    }));
  }

  absl::Status WriteBytes(std::string_view bytes) {
    for (size_t sent = 0; sent < bytes.size(); sent += kBlockBytes) {
      const asio::const_buffer block = asio::buffer(bytes.substr(sent, kBlockBytes));
      ONSET_RETURN_IF_ERROR(is_chunked_ ? WriteBuffers(wire::make_chunk(block))
                                        : WriteBuffers(block));
    }
    return absl::OkStatus();
  }

  template <typename Buffers>
  absl::Status WriteBuffers(const Buffers& buffers) {
    return ConvertError(peer_.RunWithTimeout(
        kBlockTimeout, [&](error_code& error) { asio::write(stream_, buffers, error); }));
  }

  Peer& peer_;
  Stream& stream_;
  boost::beast::flat_buffer& buffer_;
  wire::request_parser<wire::buffer_body> parser_;
  bool is_head_request_ = false;
  bool awaits_continue_ = false;
  bool keep_alive_ = false;
  bool is_chunked_ = false;
};

class BeastListener final : public Listener {
 public:
  // Throws boost::system::system_error.
  BeastListener(const std::string& host, uint16_t port, const TlsIdentity& tls, Handler handler)
      : handler_(std::move(handler)) {
    if (!tls.certificate.empty()) {
      tls_.emplace(asio::ssl::context::tls_server);
      SSL_CTX_set_min_proto_version(tls_->native_handle(), TLS1_2_VERSION);
      tls_->use_certificate_chain(asio::buffer(tls.certificate));
      tls_->use_private_key(asio::buffer(tls.private_key), asio::ssl::context::pem);
    }
    const std::string host_name = host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
    const auto found =
        tcp::resolver(io_).resolve(host_name, std::to_string(port), tcp::resolver::passive);
    // Of a name's addresses, IPv4 is the one that every machine has.
    const auto v4 = std::find_if(found.begin(), found.end(), [](const auto& entry) {
      return entry.endpoint().address().is_v4();
    });
    acceptor_ = tcp::acceptor(io_, (v4 == found.end() ? found.begin() : v4)->endpoint());
    acceptor_.non_blocking(true);
    url_ =
        fmt::format("{}://{}:{}", tls_ ? "https" : "http", host, acceptor_.local_endpoint().port());
    thread_ = std::jthread([this](const std::stop_token& stop) { RunAcceptLoop(stop); });
  }

  ~BeastListener() override {
    thread_.request_stop();
    shutdown(acceptor_.native_handle(), SHUT_RDWR);
  }

  const std::string& url() const override { return url_; }

 private:
  void RunAcceptLoop(const std::stop_token& stop) {
    // A child's end would interrupt the blocking calls of this thread and of those that it starts.
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &children, nullptr);
    while (!stop.stop_requested()) {
      pollfd waiting = {acceptor_.native_handle(), POLLIN};
      const bool has_connection = poll(&waiting, 1, 250) > 0;
      std::erase_if(peers_, [](const Peer& peer) { return peer.has_ended.load(); });
      for (Peer& peer : peers_) {
        if (peer.deadline.load() < Clock::now()) peer.Disconnect();
      }
      if (has_connection && !stop.stop_requested()) AcceptConnection();
    }
    for (Peer& peer : peers_) peer.Disconnect();
    peers_.clear();
  }

  void AcceptConnection() try {
    tcp::socket socket = acceptor_.accept();
    socket.set_option(tcp::no_delay(true));
    if (!EvictIfFull()) return;
    Peer& peer = peers_.emplace_back(std::move(socket));
    absl::Cleanup mark_ended = [&] { peer.has_ended = true; };
    peer.thread = std::jthread([this, &peer] { ServeConnection(peer); });
    std::move(mark_ended).Cancel();
  } catch (const std::exception&) {
    // The client has left, or descriptors or threads have run out for now.
    std::this_thread::sleep_for(10ms);
  }

  bool EvictIfFull() {
    const auto connected =
        std::ranges::count(peers_, false, [](const Peer& peer) { return peer.is_dropped.load(); });
    if (connected < kMaxConnections) return true;
    const auto get_deadline = [](const Peer& peer) {
      return peer.is_dropped ? kNoDeadline : peer.deadline.load();
    };
    Peer& slowest = *std::ranges::min_element(peers_, {}, get_deadline);
    if (get_deadline(slowest) == kNoDeadline) return false;
    slowest.Disconnect();
    return true;
  }

  void ServeConnection(Peer& peer) {
    try {
      tls_ ? ServeTlsConnection(peer) : ServeRequests(peer, peer.socket);
      peer.DrainSocket();
    } catch (const std::exception& error) {
      LogWarning("an HTTP connection failed", {{"cause", error.what()}});
    }
    peer.Disconnect();
    peer.has_ended = true;
  }

  void ServeTlsConnection(Peer& peer) {
    asio::ssl::stream<tcp::socket&> stream(peer.socket, *tls_);
    const error_code error = peer.RunWithTimeout(kHeaderTimeout, [&](error_code& failure) {
      std::ignore = stream.handshake(asio::ssl::stream_base::server, failure);
    });
    if (!error) ServeRequests(peer, stream);
  }

  template <typename Stream>
  void ServeRequests(Peer& peer, Stream& stream) {
    boost::beast::flat_buffer buffer(kBlockBytes);
    buffer.reserve(kBlockBytes);
    while (Exchange<Stream>(peer, stream, buffer).Run(handler_)) {
    }
  }

  const Handler handler_;
  asio::io_context io_;
  std::optional<asio::ssl::context> tls_;
  tcp::acceptor acceptor_{io_};
  std::string url_;
  // Only the listener's thread touches the list.
  std::list<Peer> peers_;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(const std::string& address,
                                                         const TlsIdentity& tls, Handler handler) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (colon == 0 || colon == std::string::npos ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port > UINT16_MAX) {
    return MakeInvalidArgumentError("the HTTP address '{}' is not HOST:PORT", address);
  }
  try {
    return std::make_unique<BeastListener>(address.substr(0, colon), port, tls, std::move(handler));
  } catch (const boost::system::system_error& error) {
    return MakeFailedPreconditionError(
        "cannot serve HTTP on {}: {}. --http names another address, or `off`", address,
        error.code().message());
  }
}

}  // namespace onset::http
