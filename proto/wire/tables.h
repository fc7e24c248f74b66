// Building and reading the parts of a v1::Result.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <type_traits>

#include "base/status.h"
#include "onset/v1/result.pb.h"

namespace onset {

inline v1::Table& AddTable(v1::Result& result, const std::string& name,
                           std::initializer_list<std::string> columns) {
  v1::Table& table = *result.add_tables();
  table.set_name(name);
  for (const std::string& column : columns) table.add_columns(column);
  return table;
}

template <typename T>
void AddCell(v1::Row& row, const T& value) {
  v1::Cell& cell = *row.add_cells();
  if constexpr (std::is_same_v<T, bool>) {
    cell.set_flag(value);
  } else if constexpr (std::is_arithmetic_v<T>) {
    cell.set_number(static_cast<double>(value));
  } else {
    cell.set_text(std::string(value));
  }
}

template <typename... Values>
v1::Row& AddRow(v1::Table& table, const Values&... values) {
  v1::Row& row = *table.add_rows();
  (AddCell(row, values), ...);
  return row;
}

// Returns an empty table if `result` has none called `name`.
inline const v1::Table& FindTable(const v1::Result& result, const std::string& name) {
  const auto found = std::ranges::find(result.tables(), name, &v1::Table::name);
  return found == result.tables().end() ? v1::Table::default_instance() : *found;
}

// Returns InvalidArgumentError unless `result` has the type `type`.
template <typename Detail>
absl::StatusOr<Detail> UnpackDetail(const v1::Result& result, const std::string& type) {
  Detail detail;
  if (result.type() != type || !result.detail().UnpackTo(&detail)) {
    return MakeInvalidArgumentError("expected a result of type {}, but this one is of type {}",
                                    type, result.type());
  }
  return detail;
}

}  // namespace onset
