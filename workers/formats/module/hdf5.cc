// HDF5 files: any dataset, the layouts of two public collections, and export.
#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "workers/formats/module/entry.h"
#include "workers/formats/module/hdf5_file.h"

namespace onset::files {
namespace {

double ReadGridSpacing(const Hdf5File& file, const std::string& coordinates) {
  const std::vector<double> x = file.ReadNumbers(coordinates).value_or(std::vector<double>());
  return x.size() < 2 ? 0 : std::abs(x.back() - x.front()) / static_cast<double>(x.size() - 1);
}

absl::StatusOr<StackPtr> OpenDatasets(const Hdf5File& file,
                                      const std::vector<std::string>& requested) {
  return OpenVariables(file.ListVariables(), requested,
                       std::bind_front(&Hdf5File::OpenDataset, file));
}

void AddWellConditions(const Hdf5File& file, Header& header) {
  for (const std::string& name : file.ReadStrings("/", "simulation_parameters")) {
    if (const auto values = file.ReadNumbers("scalars/" + name); values.ok())
      header.parameters.push_back({name, *values});
  }
  for (const std::string& side : file.ListMembers("boundary_conditions")) {
    const std::vector<std::string> type =
        file.ReadStrings("boundary_conditions/" + side, "bc_type");
    const bool is_periodic = !type.empty() && absl::EqualsIgnoreCase(type[0], "periodic");
    header.boundary = is_periodic && header.boundary != Boundary::kReflect ? Boundary::kPeriodic
                                                                           : Boundary::kReflect;
  }
}

// The scalar fields, each (run, time, x, y), are the channels.
absl::StatusOr<Stacks> OpenWell(const Hdf5File& file, std::vector<std::string> requested) {
  if (requested.empty()) requested = file.ReadStrings("t0_fields", "field_names");
  if (requested.empty()) requested = file.ListMembers("t0_fields");
  for (std::string& name : requested) {
    if (name.find('/') == std::string::npos) name.insert(0, "t0_fields/");
  }
  ONSET_ASSIGN_OR_RETURN(StackPtr stack, OpenDatasets(file, requested));
  Header& header = stack->header;
  if (header.shape.size() == header.joined_axis_count + 4)
    header.axes = header.axes.substr(0, header.joined_axis_count) + "NTYX";
  if (requested.size() == 1) header.channels = {requested[0].substr(requested[0].rfind('/') + 1)};
  ONSET_ASSIGN_OR_RETURN(header.times, file.ReadNumbers("dimensions/time"));
  header.spacing.value = ReadGridSpacing(file, "dimensions/x");
  AddWellConditions(file, header);
  header.notes.emplace_back(
      "The file is laid out as in The Well: its scalar fields are the channels, and its x counts "
      "rows.");
  return MakeStackList(std::move(stack));
}

// Each group is a run, with `data` of shape (time, y, x, channel) or (time, x, channel).
absl::StatusOr<Stacks> OpenPdeBench(const Hdf5File& file) {
  // Opened only when it is read, since an open dataset keeps its cache of chunks.
  class Run final : public Stack {
   public:
    Run(Hdf5File file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}
    absl::Status Read(std::span<const Range> box, char* out) override {
      ONSET_ASSIGN_OR_RETURN(const StackPtr data, file_.OpenDataset(name_));
      return data->Read(box, out);
    }

   private:
    Hdf5File file_;
    std::string name_;
  };
  Stacks runs;
  for (const std::string& group : file.ListMembers("/")) {
    ONSET_ASSIGN_OR_RETURN(const StackPtr data, file.OpenDataset(group + "/data"));
    Header& header = runs.emplace_back(std::make_unique<Run>(file, group + "/data"))->header =
        data->header;
    header.axes = header.shape.size() == 4 ? "TYXC" : header.shape.size() == 3 ? "TXC" : "";
    ONSET_ASSIGN_OR_RETURN(header.times, file.ReadNumbers(group + "/grid/t"));
    header.spacing.value = ReadGridSpacing(file, group + "/grid/x");
    header.notes = {"The file is laid out as in PDEBench: each group is a run."};
  }
  return runs;
}

absl::Status WriteStrings(hid_t file, hid_t space, const OutputArray& array) {
  const Hid type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, H5T_VARIABLE);
  H5Tset_cset(type, H5T_CSET_UTF8);
  std::vector<const char*> strings;
  strings.reserve(array.strings.size());
  for (const std::string& text : array.strings) strings.push_back(text.c_str());
  const Hid dataset(
      H5Dcreate2(file, array.name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  if (H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT,
               static_cast<const void*>(strings.data())) >= 0)
    return absl::OkStatus();
  return MakeFailedPreconditionError("cannot be written: {}", GetHdf5Error());
}

void WriteAxes(hid_t dataset, const std::string& axes) {
  const Hid type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, H5T_VARIABLE);
  const char* text = axes.c_str();
  H5Awrite(
      Hid(H5Acreate2(dataset, "axes", type, Hid(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT)),
      type, static_cast<const void*>(&text));
}

// A block at a time: the whole of the trailing axes that fit in a few megabytes.
absl::Status WriteNumbers(hid_t file, hid_t space, const OutputArray& array) {
  const hid_t type = GetNativeType(array.element);
  const Hid dataset(
      H5Dcreate2(file, array.name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  if (!array.axes.empty()) WriteAxes(dataset, array.axes);
  const Shape& shape = array.shape;
  std::vector<hsize_t> start(shape.size()), count(shape.begin(), shape.end());
  int64_t bytes = CountElements(shape) * array.element.size;
  size_t outer = 0;
  for (; bytes > 16 << 20 && outer + 1 < shape.size(); ++outer)
    bytes /= std::exchange(count[outer], 1);
  const Hid block(H5Screate_simple(static_cast<int>(count.size()), count.data(), nullptr));
  return ForEachBlock(array, bytes, [&](std::string_view data) {
    if (outer > 0)
      H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr);
    for (size_t axis = outer; axis-- > 0;) {
      if (++start[axis] < shape[axis]) break;
      start[axis] = 0;
    }
    if (H5Dwrite(dataset, type, block, space, H5P_DEFAULT, data.data()) >= 0)
      return absl::OkStatus();
    return MakeFailedPreconditionError("cannot be written: {}", GetHdf5Error());
  });
}

}  // namespace

absl::StatusOr<Stacks> OpenHdf5(const std::filesystem::path& path, const ReadOptions& options) {
  ONSET_ASSIGN_OR_RETURN(const Hdf5File file, Hdf5File::Open(path));
  if (!file.ListMembers("t0_fields").empty()) return OpenWell(file, options.variables);
  const std::vector<std::string> groups = file.ListMembers("/");
  if (options.variables.empty() && !groups.empty() &&
      !file.ListMembers(groups[0] + "/grid").empty())
    return OpenPdeBench(file);
  return MakeStackList(OpenDatasets(file, options.variables));
}

absl::Status WriteHdf5(const std::filesystem::path& path, std::span<const OutputArray> arrays) {
  InitializeHdf5();
  const Hid file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
  if (file < 0) return MakeFailedPreconditionError("cannot be created: {}", GetHdf5Error());
  for (const OutputArray& array : arrays) {
    const std::vector<hsize_t> sizes(array.shape.begin(), array.shape.end());
    const Hid space(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
    ONSET_RETURN_IF_ERROR((array.produce ? WriteNumbers : WriteStrings)(file, space, array));
  }
  return H5Fflush(file, H5F_SCOPE_LOCAL) >= 0
             ? absl::OkStatus()
             : MakeFailedPreconditionError("cannot be written: {}", GetHdf5Error());
}

}  // namespace onset::files
