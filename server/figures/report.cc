// A study's tables and figures, as files and as one page.
#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "base/atomic_file.h"
#include "base/status.h"
#include "server/figures/figures.h"
#include "workers/results/tables.h"

namespace onset {
namespace {

namespace fs = std::filesystem;

// A longer table is whole only in its CSV file.
constexpr int kMaxShownRows = 100;

constexpr std::string_view kPageStyle = R"(
body { font: 15px/1.5 Helvetica, Arial, sans-serif; color: #222; max-width: 66em; margin: 2em auto; padding: 0 1em }
h2 { margin: 1.8em 0 .2em; padding-top: .6em; border-top: 1px solid #ddd }
h2 small, summary, .more { color: #666; font-weight: normal }
.note { border-left: 3px solid #e69f00; padding-left: .7em; margin: .4em 0 }
img { max-width: 100%; vertical-align: top; margin: .5em 1em .5em 0 }
details { margin: .6em 0; overflow-x: auto }
summary { cursor: pointer }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .15em .8em; text-align: left; border-bottom: 1px solid #e5e5e5 }
)";

std::string EscapeHtml(const std::string& text) {
  return absl::StrReplaceAll(text,
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

// `text` without characters that could escape the directory: each becomes "_" or, if
// `is_reversible`, its percent code.
std::string SanitizeName(const std::string& text, bool is_reversible) {
  std::string name;
  for (const char letter : text) {
    if (!absl::ascii_isascii(letter) || absl::ascii_isalnum(letter) || letter == '-' ||
        letter == '_') {
      name += letter;
    } else {
      name += is_reversible ? fmt::format("%{:02X}", static_cast<int>(letter)) : "_";
    }
  }
  return name;
}

// Gives out the names "STEP-PART.EXTENSION", which differ even where letter case is ignored.
class FileNamer {
 public:
  explicit FileNamer(std::span<const ReportStep> steps) {
    for (const ReportStep& step : steps) ++step_counts_[SanitizeName(step.name, false)];
  }

  std::string MakeName(const std::string& step, const std::string& part,
                       const std::string& extension) {
    const bool is_ambiguous = step_counts_[SanitizeName(step, false)] > 1;
    const std::string stem = SanitizeName(step, is_ambiguous) + "-" + SanitizeName(part, false);
    std::string name = stem + "." + extension;
    for (int copy = 2; !used_names_.insert(absl::AsciiStrToLower(name)).second; ++copy) {
      name = fmt::format("{}.{}.{}", stem, copy, extension);
    }
    return name;
  }

 private:
  std::map<std::string, int> step_counts_;
  std::set<std::string> used_names_;
};

std::string FormatHtmlTable(const v1::Table& table, const std::string& file) {
  std::string html = fmt::format("<details{}><summary>{}</summary><table><tr>",
                                 table.finding() || table.name() == "points" ? " open" : "",
                                 EscapeHtml(table.name()));
  for (const std::string& column : table.columns()) html += "<th>" + EscapeHtml(column);
  for (int row = 0; row < std::min(table.rows_size(), kMaxShownRows); ++row) {
    html += "\n<tr>";
    for (const v1::Cell& cell : table.rows(row).cells())
      html += "<td>" + EscapeHtml(FormatCell(cell, 6));
  }
  html += "</table>";
  if (table.rows_size() > kMaxShownRows) {
    html += fmt::format("<p class=more>All {} rows are in {}.</p>", table.rows_size(),
                        EscapeHtml(file));
  }
  return html + "</details>\n";
}

// Writes the step's files, and gives its part of the page.
absl::StatusOr<std::string> WriteStep(ResultSource& source, const ReportStep& step,
                                      const fs::path& directory, FileNamer& namer) {
  const v1::Result& result = step.result;
  std::string html =
      fmt::format("<h2>{} <small>{} {}</small></h2>\n<p>{}</p>\n", EscapeHtml(step.name),
                  EscapeHtml(result.type()), result.id(), EscapeHtml(result.summary()));
  for (const std::string& answer : result.answers())
    html += "<p><strong>" + EscapeHtml(answer) + "</strong></p>\n";
  for (const std::string& note : result.notes())
    html += "<p class=note>" + EscapeHtml(note) + "</p>\n";
  for (const std::string& figure : ListFigures(result)) {
    const absl::StatusOr<std::string> svg = PlotResult(source, result, {.figure = figure});
    if (!svg.ok()) {
      html += fmt::format("<p class=note>The figure {} is missing: {}</p>\n", figure,
                          EscapeHtml(std::string(svg.status().message())));
      continue;
    }
    ONSET_RETURN_IF_ERROR(ReplaceFile(directory / namer.MakeName(step.name, figure, "svg"), *svg));
    html += fmt::format("<img alt=\"{}\" src=\"data:image/svg+xml;base64,{}\">\n", figure,
                        absl::Base64Escape(*svg));
  }
  for (const v1::Table& table : ListTables(result)) {
    const std::string file = namer.MakeName(step.name, table.name(), "csv");
    ONSET_RETURN_IF_ERROR(ReplaceFile(directory / file, FormatCsv(table)));
    html += FormatHtmlTable(table, file);
  }
  return html;
}

}  // namespace

absl::Status WriteReport(ResultSource& source, const std::string& study,
                         std::span<const ReportStep> steps, const fs::path& directory) {
  std::error_code error;
  fs::create_directories(directory, error);
  if (error)
    return MakeInvalidArgumentError("cannot create the directory {}: {}", directory.string(),
                                    error.message());
  std::string html = fmt::format(
      "<!doctype html>\n<html lang=en>\n<meta "
      "charset=utf-8>\n<title>{0}</title>\n<style>{1}</style>\n<h1>{0}</h1>\n",
      EscapeHtml(study), kPageStyle);
  FileNamer namer(steps);
  for (const ReportStep& step : steps) {
    ONSET_ASSIGN_OR_RETURN(const std::string part, WriteStep(source, step, directory, namer));
    html += part;
  }
  return ReplaceFile(directory / "report.html", html + "</html>\n");
}

}  // namespace onset
