#include "server/request_worker/channel.h"

#include <google/protobuf/util/delimited_message_util.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

namespace onset {
namespace {

constexpr int kBufferBytes = 128 << 10;

absl::Status MakeClosedError() { return absl::AbortedError("the request worker's socket closed"); }

}  // namespace

bool MessageChannel::Socket::WaitForEvent(short event) const {
  constexpr int kPollMilliseconds = 50;
  for (pollfd state = {descriptor_, event}; !is_cancelled_();) {
    if (poll(&state, 1, kPollMilliseconds) > 0) return true;
  }
  return false;
}

int MessageChannel::Socket::Read(void* buffer, int size) {
  while (WaitForEvent(POLLIN)) {
    const ssize_t count = recv(descriptor_, buffer, size, MSG_DONTWAIT);
    if (count >= 0 || errno != EAGAIN) return static_cast<int>(count);
  }
  return -1;
}

bool MessageChannel::Socket::Write(const void* buffer, int size) {
  for (ssize_t sent_count = 0; sent_count < size;) {
    if (!WaitForEvent(POLLOUT)) return false;
    const ssize_t count = send(descriptor_, static_cast<const char*>(buffer) + sent_count,
                               size - sent_count, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) return false;
    if (count > 0) sent_count += count;
  }
  return true;
}

MessageChannel::MessageChannel(int descriptor, std::function<bool()> is_cancelled)
    : socket_(descriptor, std::move(is_cancelled)),
      input_(&socket_, kBufferBytes),
      output_(&socket_, kBufferBytes) {}

absl::Status MessageChannel::Send(const google::protobuf::MessageLite& message) {
  const bool is_sent =
      google::protobuf::util::SerializeDelimitedToZeroCopyStream(message, &output_) &&
      output_.Flush();
  return is_sent ? absl::OkStatus() : MakeClosedError();
}

absl::Status MessageChannel::Receive(google::protobuf::MessageLite& message) {
  message.Clear();
  return google::protobuf::util::ParseDelimitedFromZeroCopyStream(&message, &input_, nullptr)
             ? absl::OkStatus()
             : MakeClosedError();
}

v1::WorkStatus EncodeStatus(const absl::Status& status) {
  v1::WorkStatus encoded;
  encoded.set_code(static_cast<int>(status.code()));
  encoded.set_message(std::string(status.message()));
  return encoded;
}

absl::Status DecodeStatus(const v1::WorkStatus& status) {
  return {static_cast<absl::StatusCode>(status.code()), status.message()};
}

}  // namespace onset
