// Messages over the socket between the coordinator and a request worker.
#pragma once

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <functional>

#include "absl/status/status.h"
#include "onset/v1/request_worker.pb.h"

namespace onset {

// The request worker's end of the socket.
inline constexpr int kRequestWorkerDescriptor = 3;

// Not thread-safe. It does not own the socket.
class MessageChannel {
 public:
  // A transfer fails soon after `is_cancelled` returns true.
  MessageChannel(int descriptor, std::function<bool()> is_cancelled);

  // Both return an AbortedError if the other process has closed its end, or after cancellation.
  absl::Status Send(const google::protobuf::MessageLite& message);
  absl::Status Receive(google::protobuf::MessageLite& message);

 private:
  class Socket final : public google::protobuf::io::CopyingInputStream,
                       public google::protobuf::io::CopyingOutputStream {
   public:
    Socket(int descriptor, std::function<bool()> is_cancelled)
        : descriptor_(descriptor), is_cancelled_(std::move(is_cancelled)) {}
    int Read(void* buffer, int size) override;
    bool Write(const void* buffer, int size) override;

   private:
    // Returns false after cancellation.
    bool WaitForEvent(short event) const;

    const int descriptor_;
    const std::function<bool()> is_cancelled_;
  };

  Socket socket_;
  google::protobuf::io::CopyingInputStreamAdaptor input_;
  google::protobuf::io::CopyingOutputStreamAdaptor output_;
};

v1::WorkStatus EncodeStatus(const absl::Status& status);
absl::Status DecodeStatus(const v1::WorkStatus& status);

}  // namespace onset
