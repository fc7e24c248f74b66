#include "server/request_worker/result_export.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "proto/wire/json.h"
#include "proto/wire/study_text.h"
#include "server/figures/figures.h"
#include "workers/results/dataset.h"
#include "workers/results/tables.h"

namespace onset {
namespace {

std::vector<std::string> ListTableNames(const std::vector<v1::Table>& tables) {
  std::vector<std::string> names(tables.size());
  std::ranges::transform(tables, names.begin(), &v1::Table::name);
  return names;
}

std::string FormatJsonList(std::vector<std::string> texts) {
  for (std::string& text : texts) text = QuoteToml(text);
  return "[" + absl::StrJoin(texts, ",") + "]";
}

std::string FormatContents(const v1::Result& result) {
  return fmt::format(R"({{"figures":{},"tables":{}}})", FormatJsonList(ListFigures(result)),
                     FormatJsonList(ListTableNames(ListTables(result))));
}

absl::StatusOr<std::string> ExportFigure(ResultSource& source, const v1::Result& result,
                                         const v1::FileRequest& request) {
  PlotOptions options = {request.name(), request.format(), request.run()};
  if (request.has_frame()) options.frame = request.frame();
  if (request.has_channel()) options.channel = request.channel();
  return PlotResult(source, result, options);
}

absl::StatusOr<std::string> ExportTable(const v1::Result& result, const v1::FileRequest& request) {
  const std::string& name = request.name();
  const std::vector<v1::Table> tables = ListTables(result);
  for (const v1::Table& table : tables) {
    if (name.empty() || name == table.name()) {
      return request.format() == "csv" ? FormatCsv(table) : FormatJson(table);
    }
  }
  return MakeError(absl::StatusCode::kNotFound, "there is no table '{}'; this result has {}", name,
                   tables.empty() ? "none" : absl::StrJoin(ListTableNames(tables), ", "));
}

absl::Status ExportFrames(ResultSource& source, const v1::Result& result,
                          const v1::FileRequest& request,
                          const std::function<absl::Status(std::string_view)>& emit) {
  ONSET_ASSIGN_OR_RETURN(const DatasetReader reader, DatasetReader::Open(source, result));
  const FrameRange range = {.first_run = request.run(), .run_count = request.has_run() ? 1 : 0};
  if (range.first_run < 0 || range.first_run >= reader.runs().rows_size()) {
    return MakeInvalidArgumentError("there is no run {}: there are {}, counted from 0",
                                    range.first_run, reader.runs().rows_size());
  }
  if (reader.is_replayed()) {
    return reader.ForEachFrame<float>(range, [&](int64_t, int64_t, std::span<const float> values) {
      return emit(ViewBytes(values));
    });
  }
  return ReadBytes(source, {result.id(), "frames", range.first_run, range.run_count},
                   [&](const v1::Chunk&, std::string_view bytes) { return emit(bytes); });
}

}  // namespace

absl::Status ExportResultFile(ResultSource& source, const v1::Result& result,
                              const v1::FileRequest& request,
                              const std::function<absl::Status(std::string_view)>& emit) {
  if (request.kind() == v1::FileRequest::FRAMES) return ExportFrames(source, result, request, emit);
  if (request.kind() == v1::FileRequest::JSON) return emit(FormatJson(result) + "\n");
  if (request.kind() == v1::FileRequest::CONTENTS) return emit(FormatContents(result));
  ONSET_ASSIGN_OR_RETURN(const std::string bytes, request.kind() == v1::FileRequest::FIGURE
                                                      ? ExportFigure(source, result, request)
                                                      : ExportTable(result, request));
  return emit(bytes);
}

}  // namespace onset
