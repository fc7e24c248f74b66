#include "proto/wire/json.h"

#include <google/protobuf/util/json_util.h>

#include <memory>
#include <stdexcept>

#include "base/status.h"

namespace onset {

std::string FormatJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
#if GOOGLE_PROTOBUF_VERSION >= 5026000
  options.always_print_fields_with_no_presence = true;
#else
  options.always_print_primitive_fields = true;
#endif
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!status.ok()) throw std::runtime_error(status.ToString());
  return json;
}

absl::Status MergeJson(const std::string& json, google::protobuf::Message& message) {
  // The library's message quotes the value at fault, however long.
  constexpr size_t kMaxCauseBytes = 300;
  const std::unique_ptr<google::protobuf::Message> parsed(message.New());
  const auto status = google::protobuf::util::JsonStringToMessage(json, parsed.get());
  if (!status.ok()) {
    return MakeInvalidArgumentError("this is not a {}: {}",
                                    std::string(message.GetDescriptor()->name()),
                                    std::string(status.message()).substr(0, kMaxCauseBytes));
  }
  message.MergeFrom(*parsed);
  return absl::OkStatus();
}

}  // namespace onset
