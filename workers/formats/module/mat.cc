// MATLAB's files: version 7.3 is HDF5, and matio reads the older ones.
#include <matio.h>

#include <algorithm>
#include <map>

#include "workers/formats/module/entry.h"
#include "workers/formats/module/hdf5_file.h"

namespace onset::files {
namespace {

namespace fs = std::filesystem;

using MatVariable = std::shared_ptr<matvar_t>;

// Deflate shrinks data by up to 1032, and MATLAB may store a double in one byte.
constexpr uint64_t kMaxElementsPerByte = 1032;

// matio's first error message. Its log callback is process-wide.
std::string& GetMatioError() {
  static std::string first_error;
  return first_error;
}

std::optional<Element> GetMatElement(matio_classes type) {
  using enum ElementKind;
  static const std::map<matio_classes, Element> elements = {
      {MAT_C_DOUBLE, kFloat64},      {MAT_C_SINGLE, kFloat32},       {MAT_C_INT8, {kSigned, 1}},
      {MAT_C_UINT8, {kUnsigned, 1}}, {MAT_C_INT16, {kSigned, 2}},    {MAT_C_UINT16, {kUnsigned, 2}},
      {MAT_C_INT32, {kSigned, 4}},   {MAT_C_UINT32, {kUnsigned, 4}}, {MAT_C_INT64, {kSigned, 8}},
      {MAT_C_UINT64, {kUnsigned, 8}}};
  return elements.contains(type) ? std::optional(elements.at(type)) : std::nullopt;
}

// The variable is read whole, when it is first needed: compressed, it can only be read in order.
absl::StatusOr<StackPtr> OpenLegacyVariable(const std::shared_ptr<mat_t>& file,
                                            const MatVariable& variable, uint64_t file_bytes) {
  if (variable->isComplex != 0)
    return MakeInvalidArgumentError("{} is complex; save its real part or its modulus",
                                    variable->name);
  Header header{.shape = {variable->dims, variable->dims + variable->rank},
                .is_column_major = true,
                .element = *GetMatElement(variable->class_type)};
  std::ranges::reverse(header.shape);
  ONSET_ASSIGN_OR_RETURN(const int64_t count, ComputeByteCount(header.shape, 1));
  if (count / (variable->compression == MAT_COMPRESSION_NONE ? 1 : kMaxElementsPerByte) >
      file_bytes) {
    return MakeInvalidArgumentError(
        "the file is truncated: it is too short for the {} numbers of {}", count, variable->name);
  }
  return MakeRawStack(
      std::move(header), false, [file, variable](int64_t offset, int64_t size, char* out) {
        if (variable->data == nullptr) GetMatioError().clear();
        const int error =
            variable->data == nullptr ? Mat_VarReadDataAll(file.get(), variable.get()) : 0;
        if (error != 0 || !GetMatioError().empty() || variable->data == nullptr ||
            offset + size > variable->nbytes) {
          return MakeInvalidArgumentError("{} is truncated or damaged: {}", variable->name,
                                          GetMatioError());
        }
        std::copy_n(static_cast<const char*>(variable->data) + offset, size, out);
        return absl::OkStatus();
      });
}

// Each variable of version 5 starts with its length, and matio does not hold the file to them.
absl::Status CheckVariableLengths(const fs::path& path) {
  ONSET_ASSIGN_OR_RETURN(const ReadAt read, OpenBytes(path));
  char order = 0;
  ONSET_RETURN_IF_ERROR(read(126, 1, &order));
  const auto size = static_cast<int64_t>(fs::file_size(path));
  for (int64_t offset_in_file = 128; offset_in_file + 8 <= size;) {
    uint32_t length = 0;
    ONSET_RETURN_IF_ERROR(read(offset_in_file + 4, 4, reinterpret_cast<char*>(&length)));
    offset_in_file += int64_t{8} + (order == 'M' ? __builtin_bswap32(length) : length);
    if (offset_in_file > size)
      return MakeInvalidArgumentError("the file is truncated: it ends before byte {}",
                                      offset_in_file);
  }
  return absl::OkStatus();
}

absl::StatusOr<Stacks> OpenVersion73(const fs::path& path, const ReadOptions& options) {
  ONSET_ASSIGN_OR_RETURN(const Hdf5File file, Hdf5File::Open(path));
  std::vector<Variable> variables = file.ListVariables();
  std::erase_if(variables, [&](const Variable& variable) {
    const std::vector<std::string> type = file.ReadStrings(variable.name, "MATLAB_class");
    return variable.name.starts_with('#') || type.empty() || type[0] == "char" ||
           type[0] == "cell" || file.HasAttribute(variable.name, "MATLAB_empty") ||
           file.HasAttribute(variable.name, "MATLAB_object_decode");
  });
  for (Variable& variable : variables) std::ranges::reverse(variable.shape);
  return MakeStackList(OpenVariables(variables, options.variables, [file](const std::string& name) {
    absl::StatusOr<StackPtr> stack = file.OpenDataset(name);
    if (stack.ok()) (*stack)->header.is_column_major = true;
    return stack;
  }));
}

}  // namespace

absl::StatusOr<Stacks> OpenMat(const fs::path& path, const ReadOptions& options) {
  InitializeHdf5();
  if (H5Fis_hdf5(path.c_str()) > 0) return OpenVersion73(path, options);
  Mat_LogInitFunc("onset", [](int /*level*/, auto* message) {
    if (GetMatioError().empty()) GetMatioError() = message;
  });
  mat_t* opened = Mat_Open(path.c_str(), MAT_ACC_RDONLY);
  if (opened == nullptr)
    return MakeInvalidArgumentError("this is not a MAT file, or it is truncated");
  const std::shared_ptr<mat_t> file(opened, Mat_Close);
  if (Mat_GetVersion(opened) == MAT_FT_MAT5) ONSET_RETURN_IF_ERROR(CheckVariableLengths(path));
  std::map<std::string, MatVariable> by_name;
  std::vector<Variable> variables;
  while (const MatVariable variable{Mat_VarReadNextInfo(opened), Mat_VarFree}) {
    if (variable->name == nullptr || variable->dims == nullptr ||
        !GetMatElement(variable->class_type))
      continue;
    variables.push_back({variable->name, {variable->dims, variable->dims + variable->rank}});
    by_name[variable->name] = variable;
  }
  return MakeStackList(
      OpenVariables(variables, options.variables,
                    [file, by_name, bytes = fs::file_size(path)](const std::string& name) {
                      return OpenLegacyVariable(file, by_name.at(name), bytes);
                    }));
}

}  // namespace onset::files
