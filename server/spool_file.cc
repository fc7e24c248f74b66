#include "server/spool_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "base/status.h"

namespace onset {

SpoolFile::~SpoolFile() {
  if (is_written()) close(descriptor_);
}

absl::Status SpoolFile::Write(const std::filesystem::path& directory,
                              const google::protobuf::MessageLite& message) {
  std::string path = directory / "spool-XXXXXX";
  descriptor_ = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor_ >= 0 && unlink(path.c_str()) == 0 &&
      message.SerializeToFileDescriptor(descriptor_)) {
    return absl::OkStatus();
  }
  const char* cause = std::strerror(errno);
  return MakeError(absl::StatusCode::kResourceExhausted,
                   "the store's disk is full or failing: cannot spool a request of {} bytes ({})",
                   message.ByteSizeLong(), cause);
}

absl::Status SpoolFile::Read(google::protobuf::MessageLite& message) const {
  if (lseek(descriptor_, 0, SEEK_SET) == 0 && message.ParseFromFileDescriptor(descriptor_)) {
    return absl::OkStatus();
  }
  return MakeError(absl::StatusCode::kInternal, "cannot read a spooled request: {}",
                   std::strerror(errno));
}

}  // namespace onset
