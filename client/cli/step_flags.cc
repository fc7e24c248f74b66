#include "client/cli/step_flags.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "proto/wire/conventions.h"
#include "proto/wire/study_text.h"
#include "workers/jobs/registry.h"

namespace onset {
namespace {

using google::protobuf::FieldDescriptor;

// "A=1", "A=1,B=2" and "A=1,2,3" all set keys of a named list.
std::vector<std::string> MakeNamedSettings(const std::string& key,
                                           const std::vector<std::string>& parts) {
  std::vector<std::pair<std::string, std::vector<std::string>>> entries;
  for (const std::string& part : parts) {
    const size_t equals = part.find('=');
    if (equals != std::string::npos || entries.empty())
      entries.push_back({part.substr(0, equals), {}});
    entries.back().second.push_back(part.substr(equals + 1));
  }
  std::vector<std::string> settings;
  for (const auto& [name, values] : entries) {
    const std::string joined = absl::StrJoin(values, ", ");
    settings.push_back(
        absl::StrCat(key, ".", name, "=", values.size() > 1 ? "[" + joined + "]" : joined));
  }
  return settings;
}

std::vector<std::string> MakeSettings(const FieldDescriptor& field,
                                      std::vector<std::string> values) {
  const std::string key = absl::StrCat(field.name());
  if (field.is_repeated()) {
    values = absl::StrSplit(absl::StrReplaceAll(absl::StrJoin(values, ","), {{"[", ""}, {"]", ""}}),
                            ',', absl::SkipWhitespace());
  }
  if (IsNamedList(field)) return MakeNamedSettings(key, values);
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    for (std::string& value : values) value = QuoteToml(value);
  }
  const std::string joined = absl::StrJoin(values, ", ");
  return {key + "=" + (field.is_repeated() ? "[" + joined + "]" : joined)};
}

}  // namespace

std::vector<StepFlag> ListStepFlags(const std::string& kind, const std::string& positional_key) {
  std::vector<StepFlag> flags;
  if (FindJobKind(kind) == nullptr) return flags;
  const google::protobuf::Descriptor& spec = *FindJobKind(kind)->prototype().GetDescriptor();
  for (int i = 1; i < spec.field_count(); ++i) {
    const FieldDescriptor& field = *spec.field(i);
    if (IsInput(field) || field.name() == positional_key) continue;
    flags.push_back({"--" + absl::StrReplaceAll(field.name(), {{"_", "-"}}),
                     field.cpp_type() == FieldDescriptor::CPPTYPE_BOOL, field.is_repeated(),
                     [&field](const auto& values) { return MakeSettings(field, values); }});
  }
  return flags;
}

}  // namespace onset
