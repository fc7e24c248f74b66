#include "client/export/export.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "base/atomic_file.h"
#include "client/export/json.h"
#include "client/export/result_arrays.h"
#include "onset/v1/dataset.pb.h"
#include "proto/wire/tables.h"
#include "workers/formats/module.h"
#include "workers/results/feature_set.h"
#include "workers/results/result_type.h"
#include "workers/results/tables.h"

namespace onset::files {
namespace {

namespace fs = std::filesystem;

class Exporter {
 public:
  Exporter(ResultSource& source, const v1::Result& result, const ExportOptions& options)
      : source_(source), result_(result), options_(options), arrays_(source, result, options.run) {}

  absl::Status ExportCsv(const fs::path& path) const {
    return WriteStream(path, [&](std::ostream& out) -> absl::Status {
      if (GetResultType(result_) == ResultType::kFeatures && options_.table.empty())
        return WriteFeatureRows(out);
      ONSET_ASSIGN_OR_RETURN(const v1::Table table, SelectTable());
      out << FormatCsv(table);
      return absl::OkStatus();
    });
  }

  absl::Status ExportNpy(const fs::path& path) const {
    const std::vector<std::string> names = SelectArrayNames();
    if (names.empty()) return MakeNoArraysError();
    ONSET_ASSIGN_OR_RETURN(const OutputArray array, arrays_.GetArray(names[0]));
    return WriteNpy(path, array);
  }

  absl::Status ExportNpz(const fs::path& path) const {
    ONSET_ASSIGN_OR_RETURN(const std::vector<OutputArray> arrays, CollectArchiveArrays());
    return WriteNpz(path, arrays);
  }

  absl::Status ExportHdf5(const fs::path& path) const {
    ONSET_ASSIGN_OR_RETURN(const std::vector<OutputArray> arrays, CollectArchiveArrays());
    ONSET_ASSIGN_OR_RETURN(const Module* module, LoadModule());
    return module->write_hdf5(path, arrays);
  }

  absl::Status ExportJson(const fs::path& path) const {
    ONSET_ASSIGN_OR_RETURN(std::vector<OutputArray> arrays, CollectArrays());
    // A dataset's frames would be gigabytes of text, so they must be asked for.
    if (options_.array.empty())
      std::erase_if(arrays, [](const OutputArray& array) { return array.axes == "NTCYX"; });
    return WriteStream(path, [&](std::ostream& out) { return WriteJson(out, result_, arrays); });
  }

  absl::Status ExportTiff(const fs::path& path) const {
    ONSET_ASSIGN_OR_RETURN(const auto info, UnpackDetail<v1::DatasetInfo>(result_, "dataset"));
    ONSET_ASSIGN_OR_RETURN(OutputArray frames, arrays_.GetArray("frames"));
    if (frames.shape[0] > 1)
      return MakeInvalidArgumentError(
          "the dataset has {} runs; expected 1 for a TIFF, so select one with --run",
          frames.shape[0]);
    frames.shape.erase(frames.shape.begin());
    if (frames.element.kind != ElementKind::kUnsigned || frames.element.size > 2)
      frames = CastToFloats(std::move(frames), kFloat32);
    return WriteImageJTiff(path, frames, info.spacing(), info.frame_interval());
  }

 private:
  absl::Status MakeNoArraysError() const {
    return MakeInvalidArgumentError("a result of type {} has no arrays; export it as CSV or JSON",
                                    result_.type());
  }

  std::vector<std::string> SelectArrayNames() const {
    if (options_.array.empty()) return arrays_.ListNames();
    return std::vector{options_.array};
  }

  absl::StatusOr<std::vector<OutputArray>> CollectArrays() const {
    std::vector<OutputArray> arrays = arrays_.GetLabels();
    for (const std::string& name : SelectArrayNames()) {
      absl::StatusOr<OutputArray> array = arrays_.GetArray(name);
      if (options_.array.empty() && absl::IsNotFound(array.status())) continue;
      ONSET_ASSIGN_OR_RETURN(arrays.emplace_back(), std::move(array));
    }
    return arrays;
  }

  // With the detail, as JSON, since a model's weights mean nothing without it.
  absl::StatusOr<std::vector<OutputArray>> CollectArchiveArrays() const {
    ONSET_ASSIGN_OR_RETURN(std::vector<OutputArray> arrays, CollectArrays());
    if (arrays.empty()) return MakeNoArraysError();
    ONSET_ASSIGN_OR_RETURN(std::string detail, FormatSparseJson(result_.detail()));
    arrays.push_back({.name = "detail", .shape = {1}, .strings = {std::move(detail)}});
    return arrays;
  }

  absl::StatusOr<v1::Table> SelectTable() const {
    std::vector<std::string> names;
    for (v1::Table& table : ListTables(result_)) {
      if (options_.table.empty() || options_.table == table.name()) return std::move(table);
      names.push_back(table.name());
    }
    if (names.empty())
      return MakeInvalidArgumentError("this result has no tables; export it as JSON");
    return MakeInvalidArgumentError("there is no table '{}'; the tables are {}", options_.table,
                                    FormatList(names));
  }

  // A row for each frame of each run.
  absl::Status WriteFeatureRows(std::ostream& out) const {
    ONSET_ASSIGN_OR_RETURN(const v1::FeaturesInfo info, GetFeaturesInfo(result_));
    ONSET_RETURN_IF_ERROR(arrays_.GetArray("times").status());
    out << "run,time";
    for (const std::string& name : result_.runs().parameters()) out << ',' << QuoteCsvField(name);
    for (const std::string& label : info.labels()) out << ',' << QuoteCsvField(label);
    out << '\n';
    return ForEachFeatureRun(source_, result_, [&](int64_t index, const FeatureRun& run) {
      if (index != options_.run.value_or(index)) return absl::OkStatus();
      std::string parameters;
      for (const double value : run.parameters) parameters += fmt::format(",{}", value);
      for (int64_t frame = 0; frame < run.values.row_count(); ++frame) {
        std::string line = fmt::format("{},{:.15g}{}", index, run.times[frame], parameters);
        for (const float value : run.values.GetRow(frame))
          fmt::format_to(std::back_inserter(line), ",{}", value);
        out << line << '\n';
      }
      return absl::OkStatus();
    });
  }

  ResultSource& source_;
  const v1::Result& result_;
  const ExportOptions& options_;
  ResultArrays arrays_;
};

}  // namespace
}  // namespace onset::files

namespace onset {

absl::Status ExportToFile(ResultSource& source, const v1::Result& result,
                          const std::filesystem::path& path, const ExportOptions& options) {
  using files::Exporter;
  static const std::map<std::string, decltype(&Exporter::ExportCsv)> formats = {
      {".csv", &Exporter::ExportCsv},   {".npy", &Exporter::ExportNpy},
      {".npz", &Exporter::ExportNpz},   {".h5", &Exporter::ExportHdf5},
      {".hdf5", &Exporter::ExportHdf5}, {".json", &Exporter::ExportJson},
      {".tif", &Exporter::ExportTiff},  {".tiff", &Exporter::ExportTiff}};
  const auto format = formats.find(absl::AsciiStrToLower(path.extension().string()));
  if (format == formats.end()) {
    return MakeInvalidArgumentError(
        "{}: the extension is '{}'; expected .csv, .npy, .npz, .h5, .json, .tif or .toml",
        path.string(), path.extension().string());
  }
  const Exporter exporter(source, result, options);
  return ReplaceFile(path, std::bind_front(format->second, &exporter));
}

}  // namespace onset
