#include <google/protobuf/reflection.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "proto/wire/conventions.h"
#include "proto/wire/study_text.h"

namespace onset {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

std::string FormatField(const Message& message, const FieldDescriptor& field);

std::string FormatKey(const std::string& name) {
  const bool is_bare = !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-';
  });
  return is_bare ? name : QuoteToml(name);
}

std::string FormatEntryName(const Message& entry) {
  return FormatKey(entry.GetReflection()->GetString(entry, entry.GetDescriptor()->field(0)));
}

// The fields that are set, without the one that a named list shows as the key.
std::vector<const FieldDescriptor*> ListSetFields(const Message& message, bool is_named) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  if (is_named) std::erase(fields, message.GetDescriptor()->field(0));
  return fields;
}

std::string FormatAssignments(const Message& message,
                              const std::vector<const FieldDescriptor*>& fields,
                              const char* separator) {
  std::vector<std::string> parts;
  parts.reserve(fields.size());
  for (const FieldDescriptor* field : fields) {
    parts.push_back(std::string(field->name()) + " = " + FormatField(message, *field));
  }
  return absl::StrJoin(parts, separator);
}

std::string FormatMessage(const Message& message, bool is_named) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  const std::vector<const FieldDescriptor*> fields = ListSetFields(message, is_named);
  // A name and one value.
  if (is_named && type.field_count() == 2 &&
      (type.options().map_entry() || IsShorthand(*type.field(1)))) {
    return FormatField(message, *type.field(1));
  }
  if (fields.size() == 1 && IsShorthand(*fields[0]) && fields[0]->message_type() == nullptr &&
      fields[0]->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
    return FormatField(message, *fields[0]);
  }
  return "{ " + FormatAssignments(message, fields, ", ") + " }";
}

// Element `index` of a repeated field, or the value of any other.
std::string FormatValue(const Message& message, const FieldDescriptor& field, int index) {
  using R = Reflection;
  const auto get = [&](auto single, auto repeated) -> decltype(auto) {
    return field.is_repeated() ? (message.GetReflection()->*repeated)(message, &field, index)
                               : (message.GetReflection()->*single)(message, &field);
  };
  const auto to_text = [](auto value) { return fmt::format("{}", value); };
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return to_text(get(&R::GetInt32, &R::GetRepeatedInt32));
    case FieldDescriptor::CPPTYPE_INT64:
      return to_text(get(&R::GetInt64, &R::GetRepeatedInt64));
    case FieldDescriptor::CPPTYPE_UINT32:
      return to_text(get(&R::GetUInt32, &R::GetRepeatedUInt32));
    case FieldDescriptor::CPPTYPE_UINT64:
      return to_text(get(&R::GetUInt64, &R::GetRepeatedUInt64));
    case FieldDescriptor::CPPTYPE_FLOAT:
      return to_text(get(&R::GetFloat, &R::GetRepeatedFloat));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return to_text(get(&R::GetDouble, &R::GetRepeatedDouble));
    case FieldDescriptor::CPPTYPE_BOOL:
      return to_text(get(&R::GetBool, &R::GetRepeatedBool));
    case FieldDescriptor::CPPTYPE_STRING:
      return QuoteToml(get(&R::GetString, &R::GetRepeatedString));
    case FieldDescriptor::CPPTYPE_ENUM:
      return QuoteToml(absl::AsciiStrToLower(get(&R::GetEnum, &R::GetRepeatedEnum)->name()));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      break;
  }
  if (!field.is_repeated()) {
    return FormatMessage(message.GetReflection()->GetMessage(message, &field), /*is_named=*/false);
  }
  const Message& entry = message.GetReflection()->GetRepeatedMessage(message, &field, index);
  return IsNamedList(field)
             ? FormatEntryName(entry) + " = " + FormatMessage(entry, /*is_named=*/true)
             : FormatMessage(entry, /*is_named=*/false);
}

std::string FormatField(const Message& message, const FieldDescriptor& field) {
  if (!field.is_repeated()) return FormatValue(message, field, 0);
  std::vector<std::string> items(message.GetReflection()->FieldSize(message, &field));
  for (int i = 0; i < std::ssize(items); ++i) items[i] = FormatValue(message, field, i);
  const std::string joined = absl::StrJoin(items, ", ");
  return IsNamedList(field) ? "{ " + joined + " }" : "[" + joined + "]";
}

}  // namespace

std::string QuoteToml(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted +=
        absl::ascii_iscntrl(c) ? fmt::format("\\u{:04x}", static_cast<int>(c)) : std::string(1, c);
  }
  return quoted + '"';
}

std::string WriteStudyText(const Message& study) {
  std::vector<const FieldDescriptor*> settings;
  std::string steps;
  for (const FieldDescriptor* field : ListSetFields(study, /*is_named=*/false)) {
    if (!IsNamedList(*field)) {
      settings.push_back(field);
      continue;
    }
    for (const Message& step : study.GetReflection()->GetRepeatedFieldRef<Message>(study, field)) {
      steps += fmt::format("\n[{}.{}]\n{}\n", field->name(), FormatEntryName(step),
                           FormatAssignments(step, ListSetFields(step, /*is_named=*/true), "\n"));
    }
  }
  return FormatAssignments(study, settings, "\n") + "\n" + steps;
}

}  // namespace onset
