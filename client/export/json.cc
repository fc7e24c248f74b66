#include "client/export/json.h"

#include <cmath>

#include "google/protobuf/util/json_util.h"
#include "google/protobuf/wrappers.pb.h"
#include "workers/results/tables.h"

namespace onset::files {
namespace {

std::string QuoteJson(const std::string& text) {
  google::protobuf::StringValue value;
  value.set_value(text);
  return FormatSparseJson(value).value_or("null");
}

std::string FormatJsonNumber(double value) {
  return std::isfinite(value) ? fmt::format("{}", value) : "null";
}

void WriteJsonTable(std::ostream& out, const v1::Table& table) {
  std::vector<std::string> keys;
  for (const std::string& column : table.columns()) keys.push_back(QuoteJson(column));
  out << QuoteJson(table.name()) << ":[";
  for (int i = 0; i < table.rows_size(); ++i) {
    out << (i > 0 ? ",\n{" : "\n{");
    for (int column = 0; column < std::min(table.columns_size(), table.rows(i).cells_size());
         ++column) {
      const v1::Cell& cell = table.rows(i).cells(column);
      out << (column > 0 ? "," : "") << keys[column] << ':';
      if (cell.has_text()) {
        out << QuoteJson(cell.text());
      } else {
        out << (cell.has_flag() ? FormatCell(cell)
                                : FormatJsonNumber(cell.has_number() ? cell.number() : NAN));
      }
    }
    out << '}';
  }
  out << ']';
}

absl::Status WriteJsonArray(std::ostream& out, const OutputArray& array) {
  out << QuoteJson(array.name) << ':' << std::string(array.shape.size(), '[');
  int64_t written_count = 0;
  const auto write_element = [&](const std::string& text) {
    // The lists that ended with the element before this one.
    size_t closed_count = 0;
    for (int64_t remaining = written_count;
         remaining > 0 && remaining % array.shape.rbegin()[closed_count] == 0;)
      remaining /= array.shape.rbegin()[closed_count++];
    if (written_count++ > 0)
      out << std::string(closed_count, ']') << ',' << std::string(closed_count, '[');
    out << text;
  };
  for (const std::string& text : array.strings) write_element(QuoteJson(text));
  if (array.produce) {
    ONSET_RETURN_IF_ERROR(array.produce([&](std::string_view bytes) {
      std::vector<double> values(bytes.size() / array.element.size);
      ConvertToDoubles(array.element, bytes, values);
      for (const double value : values) write_element(FormatJsonNumber(value));
      return absl::OkStatus();
    }));
  }
  out << std::string(array.shape.size(), ']');
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> FormatSparseJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!status.ok()) return absl::InternalError(status.ToString());
  return json;
}

absl::Status WriteJson(std::ostream& out, const v1::Result& result,
                       std::span<const OutputArray> arrays) {
  v1::Result stripped = result;
  stripped.clear_tables();
  stripped.clear_points();
  stripped.clear_runs();
  ONSET_ASSIGN_OR_RETURN(std::string fields, FormatSparseJson(stripped));
  fields.pop_back();  // The closing brace.
  out << fields << ",\n\"tables\":{";
  const char* separator = "\n";
  for (const v1::Table& table : ListTables(result))
    WriteJsonTable(out << std::exchange(separator, ",\n"), table);
  out << "},\n\"arrays\":{";
  separator = "\n";
  for (const OutputArray& array : arrays) {
    ONSET_RETURN_IF_ERROR(WriteJsonArray(out << std::exchange(separator, ",\n"), array));
  }
  out << "}}\n";
  return absl::OkStatus();
}

}  // namespace onset::files
