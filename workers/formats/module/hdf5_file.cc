#include "workers/formats/module/hdf5_file.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/ascii.h"

extern "C" {
#include <lzf.h>
}

namespace onset::files {
namespace {

// No filter shrinks data by more than this, so a dataset that is smaller was never written.
constexpr int64_t kMaxCompressionRatio = 100'000;

// h5py passes the size of a chunk as the filter's third value.
size_t InflateLzf(unsigned flags, size_t value_count, const unsigned* values, size_t size,
                  size_t* capacity, void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0 || value_count < 3 || values[2] > kMaxFrameBytes) return 0;
  void* out = H5allocate_memory(values[2], false);
  const size_t length = out == nullptr ? 0 : lzf_decompress(*buffer, size, out, values[2]);
  if (length > 0) {
    std::swap(*buffer, out);
    *capacity = values[2];
  }
  H5free_memory(out);
  return length;
}

Shape GetDatasetShape(hid_t dataset) {
  const Hid space(H5Dget_space(dataset));
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank = H5Sget_simple_extent_dims(space, sizes.data(), nullptr);
  return {sizes.begin(), sizes.begin() + std::max(rank, 0)};
}

absl::StatusOr<Element> GetHdf5Element(hid_t type) {
  const int size = static_cast<int>(H5Tget_size(type));
  Element element = {.size = 0};  // Has no native type.
  switch (H5Tget_class(type)) {
    case H5T_FLOAT:
      element = {ElementKind::kFloat, std::max(size, 4)};
      break;
    case H5T_INTEGER:
      element = {H5Tget_sign(type) == H5T_SGN_NONE ? ElementKind::kUnsigned : ElementKind::kSigned,
                 size};
      break;
    case H5T_ENUM:  // As h5py stores booleans.
      return GetHdf5Element(Hid(H5Tget_super(type)));
    case H5T_COMPOUND:
      return MakeInvalidArgumentError(
          "the array is complex or structured; save one real part of it");
    default:
      break;
  }
  if (GetNativeType(element) < 0)
    return MakeInvalidArgumentError(
        "the array has HDF5 type class {} and {} bytes per element; expected numbers of up to 64 "
        "bits",
        static_cast<int>(H5Tget_class(type)), size);
  return element;
}

class Dataset final : public Stack {
 public:
  Dataset(Hid dataset, Header described) : dataset_(std::move(dataset)) {
    header = std::move(described);
  }

  absl::Status Read(std::span<const Range> box, char* out) override {
    std::vector<hsize_t> start, step, count;
    for (const Range& range : box) {
      start.push_back(range.start);
      step.push_back(range.step);
      count.push_back(range.count);
    }
    const Hid stored(H5Dget_space(dataset_));
    if (!box.empty())
      H5Sselect_hyperslab(stored, H5S_SELECT_SET, start.data(), step.data(), count.data(), nullptr);
    const Hid memory_space(H5Screate_simple(static_cast<int>(count.size()), count.data(), nullptr));
    if (H5Dread(dataset_, GetNativeType(header.element), memory_space, stored, H5P_DEFAULT, out) >=
        0)
      return absl::OkStatus();
    return MakeInvalidArgumentError("the data cannot be read: {}", GetHdf5Error());
  }

 private:
  Hid dataset_;
};

// External and soft links are not followed.
herr_t CollectName(hid_t /*group*/, const char* name, const H5L_info_t* link, void* names) {
  if (link->type == H5L_TYPE_HARD)
    static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

}  // namespace

Hid::Hid(hid_t id)
    : id_(new hid_t(id), [](const hid_t* held) {
        if (*held >= 0) H5Idec_ref(*held);
        delete held;
      }) {}

void InitializeHdf5() {
  // Its clean-up at exit crashes on a file that could not be closed, as on a full disk.
  H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  constexpr H5Z_class2_t kLzf = {H5Z_CLASS_T_VERS, 32000,   0,         1, "lzf",
                                 nullptr,          nullptr, InflateLzf};
  H5Zregister(&kLzf);
}

std::string GetHdf5Error() {
  std::string cause;
  const auto keep_first = [](unsigned depth, const H5E_error2_t* error, void* first) {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(first) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &cause);
  return cause;
}

hid_t GetNativeType(Element element) {
  using enum ElementKind;
  const std::initializer_list<std::pair<Element, hid_t>> types = {
      {{kUnsigned, 1}, H5T_NATIVE_UINT8},  {{kUnsigned, 2}, H5T_NATIVE_UINT16},
      {{kUnsigned, 4}, H5T_NATIVE_UINT32}, {{kUnsigned, 8}, H5T_NATIVE_UINT64},
      {{kSigned, 1}, H5T_NATIVE_INT8},     {{kSigned, 2}, H5T_NATIVE_INT16},
      {{kSigned, 4}, H5T_NATIVE_INT32},    {{kSigned, 8}, H5T_NATIVE_INT64},
      {kFloat32, H5T_NATIVE_FLOAT},        {kFloat64, H5T_NATIVE_DOUBLE}};
  for (const auto& [known, type] : types) {
    if (known == element) return type;
  }
  return -1;
}

absl::StatusOr<Hdf5File> Hdf5File::Open(const std::filesystem::path& path) {
  InitializeHdf5();
  const Hid access(H5Pcreate(H5P_FILE_ACCESS));
  // A chunk may span many frames, and should be inflated once for all of them.
  H5Pset_cache(access, 0, 10007, 64 << 20, 1);
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, access);
  if (file < 0)
    return MakeInvalidArgumentError("this is not a complete HDF5 file: {}", GetHdf5Error());
  return Hdf5File(Hid(file));
}

std::vector<Variable> Hdf5File::ListVariables() const {
  std::vector<std::string> names;
  H5Lvisit(file_, H5_INDEX_NAME, H5_ITER_INC, CollectName, &names);
  std::vector<Variable> variables;
  for (const std::string& name : names) {
    const Hid dataset(H5Dopen2(file_, name.c_str(), H5P_DEFAULT));
    if (dataset >= 0 && H5Tget_class(Hid(H5Dget_type(dataset))) != H5T_STRING)
      variables.push_back({name, GetDatasetShape(dataset)});
  }
  return variables;
}

std::vector<std::string> Hdf5File::ListMembers(const std::string& group) const {
  std::vector<std::string> names;
  H5Literate_by_name(file_, group.c_str(), H5_INDEX_NAME, H5_ITER_INC, nullptr, CollectName, &names,
                     H5P_DEFAULT);
  return names;
}

absl::StatusOr<StackPtr> Hdf5File::OpenDataset(const std::string& name) const {
  const Hid dataset(H5Dopen2(file_, name.c_str(), H5P_DEFAULT));
  if (dataset < 0) return MakeInvalidArgumentError("there is no dataset {}", name);
  Header header{.shape = GetDatasetShape(dataset)};
  ONSET_ASSIGN_OR_RETURN(header.element, GetHdf5Element(Hid(H5Dget_type(dataset))));
  ONSET_ASSIGN_OR_RETURN(const int64_t bytes, ComputeByteCount(header.shape, header.element.size));
  if (const hsize_t stored = H5Dget_storage_size(dataset); bytes / kMaxCompressionRatio > stored) {
    return MakeInvalidArgumentError("{} claims a shape of {}, but only {} bytes of it were written",
                                    name, FormatShape(header.shape), stored);
  }
  for (const std::string& text : ReadStrings(name, "axes"))
    header.axes += absl::AsciiStrToUpper(text);
  if (header.axes.size() != header.shape.size() ||
      header.axes.find_first_not_of("NTCZYX") != std::string::npos) {
    header.axes.clear();
  }
  return std::make_unique<Dataset>(dataset, std::move(header));
}

absl::StatusOr<std::vector<double>> Hdf5File::ReadNumbers(const std::string& dataset) const {
  ONSET_ASSIGN_OR_RETURN(const StackPtr stack, OpenDataset(dataset));
  return ReadDoubles(*stack);
}

bool Hdf5File::HasAttribute(const std::string& object, const std::string& attribute) const {
  return H5Aexists_by_name(file_, object.c_str(), attribute.c_str(), H5P_DEFAULT) > 0;
}

std::vector<std::string> Hdf5File::ReadStrings(const std::string& object,
                                               const std::string& attribute) const {
  const Hid handle(
      H5Aopen_by_name(file_, object.c_str(), attribute.c_str(), H5P_DEFAULT, H5P_DEFAULT));
  const Hid type(H5Aget_type(handle));
  const int64_t count = H5Sget_simple_extent_npoints(Hid(H5Aget_space(handle)));
  const size_t size = H5Tget_size(type);
  if (H5Tget_class(type) != H5T_STRING || count < 1 || count > 1 << 12 || size > 1 << 16) return {};
  std::vector<std::string> strings;
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> pointers(count);
    if (H5Aread(handle, type, static_cast<void*>(pointers.data())) < 0) return {};
    for (char* text : pointers) {
      strings.emplace_back(text == nullptr ? "" : text);
      H5free_memory(text);
    }
  } else if (std::string bytes(count * size, '\0'); H5Aread(handle, type, bytes.data()) >= 0) {
    for (int64_t i = 0; i < count; ++i)
      strings.emplace_back(&bytes[i * size], strnlen(&bytes[i * size], size));
  }
  return strings;
}

}  // namespace onset::files
