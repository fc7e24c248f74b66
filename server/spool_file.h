// Holds a message on disk while its request is queued, so that the queue uses no memory.
#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "google/protobuf/message_lite.h"

namespace onset {

// The file is unlinked, so its space is freed when this object or the process ends.
class SpoolFile {
 public:
  SpoolFile() = default;
  SpoolFile(const SpoolFile&) = delete;
  SpoolFile& operator=(const SpoolFile&) = delete;
  ~SpoolFile();

  // Call it at most once.
  absl::Status Write(const std::filesystem::path& directory,
                     const google::protobuf::MessageLite& message);
  absl::Status Read(google::protobuf::MessageLite& message) const;
  bool is_written() const { return descriptor_ >= 0; }

 private:
  int descriptor_ = -1;
};

}  // namespace onset
