// Study files: TOML to messages and back, by reflection. common.proto states the conventions.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

namespace onset {

inline constexpr size_t kMaxStudyBytes = 16 << 20;

// The line number of each key in a study file.
struct KeyLines {
  // Puts "FILE:LINE: " before a message that starts with "KIND.STEP: " or "KIND.STEP: KEY: ".
  absl::Status AddLocation(const absl::Status& status) const;

  std::string file;
  // By dotted path. A key that an override set has no line.
  std::map<std::string, int> lines;
};

// Fills `study` from `text`, after applying overrides of the form "STEP.KEY=VALUE" or "KEY=VALUE".
absl::StatusOr<KeyLines> ReadStudyText(std::string_view text, const std::string& file,
                                       std::span<const std::string> overrides,
                                       google::protobuf::Message& study);

// Text that ReadStudyText turns back into `study`.
std::string WriteStudyText(const google::protobuf::Message& study);

// `text` as a TOML string.
std::string QuoteToml(std::string_view text);

}  // namespace onset
