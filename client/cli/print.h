// CLI output: results go to stdout, and diagnostics to stderr.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

// Forward declarations keep protobuf's headers out of command_line.cc.
namespace google::protobuf {
class Message;
}

namespace onset {
namespace v1 {
class Result;
class Table;
}  // namespace v1

// Control characters print as '?', which prevents terminal escape injection.
void PrintLine(const std::string& line);
void PrintToStderr(const std::string& line);
std::string MaskControlCharacters(std::string text);

void PrintJson(const google::protobuf::Message& message);

v1::Table MakeTable(std::initializer_list<const char*> columns);
// Aligns the columns, and prefixes each line with `indent`.
void PrintTable(const v1::Table& table, const std::string& indent = "");

// Removes the run rows, the detail, unsupported points and tables not marked as findings.
v1::Result ExtractFindings(v1::Result result);
// Prints the points, finding tables and notes of `result`.
void PrintFindings(const v1::Result& result);
// Prints `result.answers()`, followed by an empty line.
void PrintAnswers(const v1::Result& result);

// Local time, to the second; empty for 0.
std::string FormatTime(double unix_time);
std::string FormatBytes(int64_t bytes);

}  // namespace onset
