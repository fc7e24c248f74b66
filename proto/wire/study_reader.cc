#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/spelling.h"
#include "base/status.h"
#include "proto/wire/conventions.h"
#include "proto/wire/study_text.h"

namespace onset {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// Keys and choices match in any letter case, with '-' or '_'.
std::string NormalizeKey(std::string_view word) {
  std::string normalized = absl::StrReplaceAll(std::string(word), {{"-", "_"}});
  absl::AsciiStrToLower(&normalized);
  absl::StripAsciiWhitespace(&normalized);
  return normalized;
}

struct Entry {
  const toml::key* key;
  const toml::node* value;
};

// toml++ sorts a table by key. Keys that overrides added come last.
std::vector<Entry> ListInSourceOrder(const toml::table& table) {
  std::vector<Entry> entries;
  for (const auto& [key, value] : table) entries.push_back({&key, &value});
  std::ranges::sort(entries, {}, [](const Entry& entry) {
    const toml::source_region& region = entry.key->source();
    return std::tuple(!region.path, region.begin.line, region.begin.column, entry.key->str());
  });
  return entries;
}

// "[1,5, 2,5]" is four numbers to TOML, but two to someone who writes decimal commas.
bool HasDecimalCommas(const toml::array& list) {
  bool has_tight_comma = false;
  bool has_spaced_comma = false;
  for (size_t i = 1; i < list.size(); ++i) {
    if (!list[i - 1].is_integer() || !list[i].is_integer()) return false;
    const toml::source_position end = list[i - 1].source().end;
    const toml::source_position begin = list[i].source().begin;
    if (begin.line != end.line) continue;
    (begin.column == end.column + 1 ? has_tight_comma : has_spaced_comma) = true;
  }
  return has_tight_comma && has_spaced_comma;
}

bool CanAssign(const toml::node& value, const FieldDescriptor& field) {
  if (const toml::array* list = value.as_array()) {
    return field.is_repeated() && (list->empty() || CanAssign(list->front(), field));
  }
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return true;
    case FieldDescriptor::CPPTYPE_STRING:
      return value.is_string() || value.is_number();
    case FieldDescriptor::CPPTYPE_ENUM:
      return value.is_string();
    case FieldDescriptor::CPPTYPE_BOOL:
      return value.is_boolean();
    default:
      return value.is_number();
  }
}

template <typename T>
using Setter = void (Reflection::*)(Message*, const FieldDescriptor*, T) const;

template <typename T>
absl::Status SetField(Message& message, const FieldDescriptor& field, Setter<T> set, Setter<T> add,
                      T value) {
  (message.GetReflection()->*(field.is_repeated() ? add : set))(&message, &field, std::move(value));
  return absl::OkStatus();
}

class Reader {
 public:
  explicit Reader(const std::string& file) { keys_.file = file; }

  KeyLines keys() && { return std::move(keys_); }

  absl::Status ReadMessage(const toml::node& value, Message& message, const std::string& path) {
    const google::protobuf::Descriptor& type = *message.GetDescriptor();
    if (!value.is_table()) {
      for (int i = 0; i < type.field_count(); ++i) {
        const FieldDescriptor& field = *type.field(i);
        if (IsShorthand(field) && CanAssign(value, field))
          return ReadField(value, field, message, path);
      }
      return MakeKeyError(
          path, fmt::format("is {}; expected a table with the keys {}", FormatValue(value),
                            absl::StrJoin(ListKeys(type, path), ", ")));
    }
    std::set<const FieldDescriptor*> seen;
    for (const auto& [key, item] : ListInSourceOrder(*value.as_table())) {
      const std::string name = NormalizeKey(key->str());
      const std::string key_path = RecordKey(path, name, *key, *item);
      const FieldDescriptor* field = type.FindFieldByName(name);
      if (field == nullptr) {
        return MakeKeyError(
            key_path, fmt::format("unknown key '{}'; the nearest valid key is '{}'", key->str(),
                                  FindNearestWord(name, ListKeys(type, path))));
      }
      if (!seen.insert(field).second) return MakeKeyError(key_path, "the key is given twice");
      if (const auto* choice = field->real_containing_oneof();
          choice != nullptr && message.GetReflection()->HasOneof(message, choice)) {
        return MakeKeyError(
            key_path,
            fmt::format("it cannot be combined with '{}'",
                        message.GetReflection()->GetOneofFieldDescriptor(message, choice)->name()));
      }
      ONSET_RETURN_IF_ERROR(ReadField(*item, *field, message, key_path));
    }
    return absl::OkStatus();
  }

 private:
  static std::vector<std::string> ListKeys(const google::protobuf::Descriptor& type,
                                           const std::string& path) {
    std::vector<std::string> keys;
    keys.reserve(type.field_count());
    for (int i = 0; i < type.field_count(); ++i) keys.emplace_back(type.field(i)->name());
    if (!path.empty()) std::erase(keys, "name");
    return keys;
  }

  static std::string FormatValue(const toml::node& value) {
    if (value.is_string()) return QuoteToml(**value.as_string());
    if (value.is_boolean()) return **value.as_boolean() ? "true" : "false";
    if (value.is_integer()) return std::to_string(**value.as_integer());
    if (value.is_floating_point()) return fmt::format("{}", **value.as_floating_point());
    if (value.is_array()) return "a list";
    return value.is_table() ? "a table" : "a date";
  }

  std::string RecordKey(const std::string& path, std::string_view name, const toml::key& key,
                        const toml::node& value) {
    std::string key_path = path.empty() ? std::string(name) : fmt::format("{}.{}", path, name);
    if (key.source().path && (value.is_table() || value.source().path)) {
      keys_.lines[key_path] = static_cast<int>(key.source().begin.line);
    }
    return key_path;
  }

  absl::Status MakeKeyError(const std::string& path, const std::string& problem) const {
    const auto line = keys_.lines.find(path);
    if (line == keys_.lines.end()) return MakeInvalidArgumentError("{}: {}", path, problem);
    return MakeInvalidArgumentError("{}:{}: {}: {}", keys_.file, line->second, path, problem);
  }

  absl::Status ReadField(const toml::node& value, const FieldDescriptor& field, Message& message,
                         const std::string& path) {
    if (IsNamedList(field) && value.is_table()) {
      for (const auto& [key, item] : ListInSourceOrder(*value.as_table())) {
        Message& entry = *message.GetReflection()->AddMessage(&message, &field);
        const google::protobuf::Descriptor& type = *entry.GetDescriptor();
        const std::string key_path = RecordKey(path, key->str(), *key, *item);
        if (path.find('.') == std::string::npos && !item->is_table()) {
          return MakeKeyError(key_path, fmt::format("a step needs a name, as in [{}.NAME]", path));
        }
        ONSET_RETURN_IF_ERROR(field.is_map() ? ReadField(*item, *type.field(1), entry, key_path)
                                             : ReadMessage(*item, entry, key_path));
        entry.GetReflection()->SetString(&entry, type.field(0), std::string(key->str()));
      }
      return absl::OkStatus();
    }
    const toml::array* list = value.as_array();
    if (list == nullptr || !field.is_repeated()) return ReadValue(value, field, message, path);
    if (HasDecimalCommas(*list)) {
      return MakeKeyError(
          path,
          "some commas here may be decimal commas. Write decimals with a point (1.5), "
          "and a space after every comma between numbers");
    }
    for (const toml::node& item : *list)
      ONSET_RETURN_IF_ERROR(ReadValue(item, field, message, path));
    return absl::OkStatus();
  }

  absl::Status ReadValue(const toml::node& value, const FieldDescriptor& field, Message& message,
                         const std::string& path) {
    using R = Reflection;
    const auto expected = [&](const char* what) {
      return MakeKeyError(path, fmt::format("expected {}, but found {}", what, FormatValue(value)));
    };
    switch (field.cpp_type()) {
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return ReadMessage(value,
                           field.is_repeated()
                               ? *message.GetReflection()->AddMessage(&message, &field)
                               : *message.GetReflection()->MutableMessage(&message, &field),
                           path);
      case FieldDescriptor::CPPTYPE_STRING: {
        if (!value.is_string() && !value.is_number()) return expected("text in quotes");
        std::string text = value.is_string() ? **value.as_string() : FormatValue(value);
        absl::StripAsciiWhitespace(&text);
        return SetField<std::string>(message, field, &R::SetString, &R::AddString, std::move(text));
      }
      case FieldDescriptor::CPPTYPE_BOOL:
        if (!value.is_boolean()) return expected("true or false");
        return SetField(message, field, &R::SetBool, &R::AddBool, **value.as_boolean());
      case FieldDescriptor::CPPTYPE_ENUM:
        return ReadEnum(value, field, message, path);
      case FieldDescriptor::CPPTYPE_DOUBLE:
        if (!std::isfinite(value.value_or(std::nan("")))) return expected("a finite number");
        return SetField(message, field, &R::SetDouble, &R::AddDouble, *value.value<double>());
      case FieldDescriptor::CPPTYPE_INT32:
        return ReadInteger(value, field, message, path, &R::SetInt32, &R::AddInt32);
      case FieldDescriptor::CPPTYPE_UINT32:
        return ReadInteger(value, field, message, path, &R::SetUInt32, &R::AddUInt32);
      case FieldDescriptor::CPPTYPE_INT64:
        return ReadInteger(value, field, message, path, &R::SetInt64, &R::AddInt64);
      case FieldDescriptor::CPPTYPE_UINT64:
        return ReadInteger(value, field, message, path, &R::SetUInt64, &R::AddUInt64);
      default:
        return MakeKeyError(path, "this key cannot be set from a study file");
    }
  }

  template <typename T>
  absl::Status ReadInteger(const toml::node& value, const FieldDescriptor& field, Message& message,
                           const std::string& path, Setter<T> set, Setter<T> add) {
    const std::optional<T> number = value.is_number() ? value.value<T>() : std::nullopt;
    if (!number) {
      return MakeKeyError(
          path, fmt::format("expected a whole number{}, but found {}",
                            std::is_signed_v<T> ? "" : " of 0 or more", FormatValue(value)));
    }
    return SetField(message, field, set, add, *number);
  }

  absl::Status ReadEnum(const toml::node& value, const FieldDescriptor& field, Message& message,
                        const std::string& path) {
    std::vector<std::string> choices;
    for (int i = 0; i < field.enum_type()->value_count(); ++i) {
      const google::protobuf::EnumValueDescriptor& choice = *field.enum_type()->value(i);
      const std::string name = NormalizeKey(std::string(choice.name()));
      if (name.ends_with("unspecified")) continue;
      if (name == NormalizeKey(value.value_or(""))) {
        return SetField<int>(message, field, &Reflection::SetEnumValue, &Reflection::AddEnumValue,
                             choice.number());
      }
      choices.push_back(name);
    }
    return MakeKeyError(path, fmt::format("is {}; expected one of {}", FormatValue(value),
                                          absl::StrJoin(choices, ", ")));
  }

  KeyLines keys_;
};

// The key of `table` that `name` means: itself, or else one that differs only as Plain allows.
std::string FindKeySpelling(const toml::table& table, const std::string& name) {
  if (table.contains(name)) return name;
  for (const auto& [key, value] : table) {
    if (NormalizeKey(key.str()) == NormalizeKey(name)) return std::string(key.str());
  }
  return name;
}

absl::Status ApplyOverride(toml::table& root, const std::string& setting) {
  const size_t equals = setting.find('=');
  if (equals == std::string::npos) {
    return MakeInvalidArgumentError("--set {}: expected STEP.KEY=VALUE or KEY=VALUE", setting);
  }
  std::vector<std::string> path = absl::StrSplit(setting.substr(0, equals), '.');
  for (std::string& part : path) absl::StripAsciiWhitespace(&part);
  toml::table* table = &root;
  if (path.size() > 1) {
    std::vector<std::string> steps;
    table = nullptr;
    for (auto&& [kind, group] : root) {
      if (!group.is_table()) continue;
      for (const auto& [step, keys] : *group.as_table()) steps.emplace_back(step.str());
      if (group.as_table()->contains(path[0])) table = group.as_table();
    }
    // KIND.STEP.KEY is taken too.
    if (path.size() > 2 && root[FindKeySpelling(root, path[0])][path[1]].is_table()) table = &root;
    if (table == nullptr) {
      return MakeInvalidArgumentError("--set {}: the study has no step '{}'; the nearest is '{}'",
                                      setting, path[0], FindNearestWord(path[0], steps));
    }
  }
  const size_t steps_end = table == &root ? 2 : 1;
  const auto key_at = [&](size_t i) {
    return i > steps_end ? path[i] : FindKeySpelling(*table, path[i]);
  };
  for (size_t i = 0; i + 1 < path.size(); ++i) {
    const std::string key = key_at(i);
    if (!(*table)[key].is_table()) table->insert_or_assign(key, toml::table());
    table = (*table)[key].as_table();
  }
  // What is not a TOML value is text, so that the shell's quotes need none inside them.
  const std::string text = setting.substr(equals + 1);
  toml::table parsed;
  try {
    parsed = toml::parse("value = " + text);
  } catch (const toml::parse_error&) {
    parsed.insert("value", text);
  }
  parsed["value"].node()->visit(
      [&](auto& value) { table->insert_or_assign(key_at(path.size() - 1), std::move(value)); });
  return absl::OkStatus();
}

absl::Status MakeSyntaxError(const toml::parse_error& error, std::string_view text,
                             const std::string& file) {
  const size_t number = error.source().begin.line;
  const std::vector<std::string> lines = absl::StrSplit(std::string(text), '\n');
  const std::string line = number >= 1 && number <= lines.size() ? lines[number - 1] : "";
  const char* hint = "";
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    hint = ". The file is UTF-16; save it as UTF-8";
  } else if (line.find_first_of("=[") == std::string::npos) {
    hint = ". A title or a remark must start with #";
  } else if (line.find("“") != std::string::npos) {
    hint = ". Use straight quotes";
  } else if (line.find_first_of(";,") != std::string::npos) {
    hint = ". Decimals take a point, and a list takes commas and brackets: [1.5, 2.5]";
  }
  return MakeInvalidArgumentError("{}:{}: {}{}", file, number, error.description(), hint);
}

}  // namespace

absl::Status KeyLines::AddLocation(const absl::Status& status) const {
  if (status.ok()) return status;
  const std::vector<std::string> parts = absl::StrSplit(status.message(), absl::MaxSplits(": ", 2));
  std::string path = parts.size() > 2 ? parts[0] + "." + parts[1] : parts[0];
  while (!path.empty() && !lines.contains(path)) {
    const size_t dot = path.rfind('.');
    path.resize(dot == std::string::npos ? 0 : dot);
  }
  if (path.empty()) return status;
  return AddErrorContext(fmt::format("{}:{}", file, lines.at(path)), status);
}

absl::StatusOr<KeyLines> ReadStudyText(std::string_view text, const std::string& file,
                                       std::span<const std::string> overrides, Message& study) {
  if (text.size() > kMaxStudyBytes) {
    return MakeInvalidArgumentError("{} has {} bytes; expected <= {}", file, text.size(),
                                    kMaxStudyBytes);
  }
  // toml++ bounds the nesting of values, but recurses without bound on the parts of a dotted key.
  constexpr int kMaxKeyParts = 256;
  for (const auto piece :
       absl::StrSplit(absl::string_view(text.data(), text.size()), absl::ByAnyChar("\n=,"))) {
    if (std::ranges::count(piece, '.') > kMaxKeyParts) {
      return MakeInvalidArgumentError("{}: a key has more than {} parts", file, kMaxKeyParts);
    }
  }
  toml::table root;
  try {
    root = toml::parse(text, std::string_view(file));
  } catch (const toml::parse_error& error) {
    return MakeSyntaxError(error, text, file);
  }
  for (const std::string& setting : overrides) ONSET_RETURN_IF_ERROR(ApplyOverride(root, setting));
  Reader reader(file);
  ONSET_RETURN_IF_ERROR(reader.ReadMessage(root, study, ""));
  return std::move(reader).keys();
}

}  // namespace onset
