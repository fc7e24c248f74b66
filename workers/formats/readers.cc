#include "workers/formats/readers.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>

#include "absl/strings/ascii.h"
#include "workers/formats/module.h"

namespace onset::files {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<Stacks> OpenNpyFile(const fs::path& path, const ReadOptions& /*options*/) {
  ONSET_ASSIGN_OR_RETURN(ReadAt read, OpenBytes(path));
  return MakeStackList(OpenNpy(std::move(read), static_cast<int64_t>(fs::file_size(path))));
}

absl::StatusOr<Stacks> OpenCsv(const fs::path& path, const ReadOptions& options) {
  ONSET_ASSIGN_OR_RETURN(const Sheet sheet, ReadSheet(path, options.csv));
  if (!options.is_matrix) return ExtractTimeSeries(sheet, options.time_column);
  std::vector<double> values;
  for (const SheetRow& row : sheet.rows) {
    for (size_t column = 0; column < row.cells.size(); ++column) {
      ONSET_ASSIGN_OR_RETURN(const double value, ParseCellNumber(sheet, row, column));
      values.push_back(value);
    }
  }
  return MakeStackList(MakeMemoryStack(
      {.shape = {std::ssize(sheet.rows), std::ssize(sheet.columns)}}, std::move(values)));
}

template <Reader Module::* reader>
absl::StatusOr<Stacks> OpenInModule(const fs::path& path, const ReadOptions& options) {
  ONSET_ASSIGN_OR_RETURN(const Module* module, LoadModule());
  return (module->*reader)(path, options);
}

const std::map<std::string, Reader>& GetReaders() {
  constexpr Reader kHdf5 = OpenInModule<&Module::open_hdf5>;
  constexpr Reader kVideo = OpenInModule<&Module::open_video>;
  static const std::map<std::string, Reader> readers = {
      {".npy", OpenNpyFile}, {".npz", OpenNpz},  {".tif", OpenTiff},
      {".tiff", OpenTiff},   {".btf", OpenTiff}, {".csv", OpenCsv},
      {".tsv", OpenCsv},     {".txt", OpenCsv},  {".dat", OpenCsv},
      {".h5", kHdf5},        {".hdf5", kHdf5},   {".mat", OpenInModule<&Module::open_mat>},
      {".png", kVideo},      {".jpg", kVideo},   {".jpeg", kVideo},
      {".bmp", kVideo},      {".gif", kVideo},   {".mp4", kVideo},
      {".mov", kVideo},      {".avi", kVideo},   {".mkv", kVideo},
      {".webm", kVideo}};
  return readers;
}

int64_t CountNonUnitAxes(const Variable& variable) {
  return std::ranges::count_if(variable.shape, [](int64_t size) { return size > 1; });
}

std::string FormatVariables(const std::vector<Variable>& variables) {
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const Variable& variable : variables)
    entries.push_back(variable.name + " " + FormatShape(variable.shape));
  return FormatList(entries);
}

absl::StatusOr<std::string> ChooseDefaultVariable(const std::vector<Variable>& variables) {
  if (variables.empty()) return MakeInvalidArgumentError("the file holds no numeric array");
  const Variable& best = *std::ranges::max_element(variables, {}, CountNonUnitAxes);
  if (std::ranges::count(variables, CountNonUnitAxes(best), CountNonUnitAxes) == 1)
    return best.name;
  return MakeInvalidArgumentError("the file holds {}; select one with `variable`",
                                  FormatVariables(variables));
}

}  // namespace

bool IsKnownExtension(const std::string& extension) {
  return GetReaders().contains(absl::AsciiStrToLower(extension));
}

absl::StatusOr<Stacks> OpenFile(const fs::path& path, const ReadOptions& options) {
  std::error_code error;
  if (fs::file_size(path, error) == 0) return MakeInvalidArgumentError("the file is empty");
  if (error) return MakeInvalidArgumentError("cannot be read: {}", error.message());
  const auto reader = GetReaders().find(absl::AsciiStrToLower(path.extension().string()));
  if (reader != GetReaders().end()) return reader->second(path, options);
  std::string extensions;
  for (const auto& [extension, unused] : GetReaders()) extensions += " " + extension;
  return MakeInvalidArgumentError("the extension is '{}'; expected one of{}",
                                  path.extension().string(), extensions);
}

absl::StatusOr<ReadAt> OpenBytes(const fs::path& path) {
  const auto file = std::make_shared<std::ifstream>(path, std::ios::binary);
  if (!*file) return MakeInvalidArgumentError("cannot be read: {}", std::strerror(errno));
  return ReadAt([file](int64_t offset, int64_t size, char* out) {
    if (file->seekg(offset).read(out, size)) return absl::OkStatus();
    return MakeInvalidArgumentError("the file is truncated: it ends before byte {}", offset + size);
  });
}

absl::StatusOr<StackPtr> OpenVariables(
    const std::vector<Variable>& variables, std::vector<std::string> requested,
    const std::function<absl::StatusOr<StackPtr>(const std::string&)>& open) {
  const bool is_explicit = !requested.empty();
  if (!is_explicit) {
    ONSET_ASSIGN_OR_RETURN(std::string name, ChooseDefaultVariable(variables));
    requested = {std::move(name)};
  }
  for (std::string& name : requested) {
    if (name.starts_with('/')) name.erase(0, 1);
    if (std::ranges::count(variables, name, &Variable::name) == 0) {
      return MakeInvalidArgumentError("there is no variable '{}'; the file holds {}", name,
                                      FormatVariables(variables));
    }
  }
  ONSET_ASSIGN_OR_RETURN(StackPtr stack, open(requested[0]));
  if (requested.size() > 1) {
    stack = JoinStacks('C', std::ssize(requested), std::move(stack),
                       [open, requested](int64_t index) { return open(requested[index]); });
    stack->header.channels.clear();
    for (const std::string& name : requested) {
      stack->header.channels.push_back(name.substr(name.rfind('/') + 1));
    }
  }
  if (!is_explicit && variables.size() > 1) {
    stack->header.notes.push_back(
        fmt::format("Read the variable '{}'; `variable` picks another.", requested[0]));
  }
  for (const Variable& variable : variables) {
    const std::string name = absl::AsciiStrToLower(variable.name);
    if ((name != "t" && name != "time" && name != "times") || CountNonUnitAxes(variable) > 2)
      continue;
    if (std::ranges::count(requested, variable.name) > 0) continue;
    ONSET_ASSIGN_OR_RETURN(const StackPtr times, open(variable.name));
    if (times->header.is_column_major && CountNonUnitAxes(variable) > 1) continue;
    ONSET_ASSIGN_OR_RETURN(stack->header.times, ReadDoubles(*times));
  }
  return stack;
}

}  // namespace onset::files
