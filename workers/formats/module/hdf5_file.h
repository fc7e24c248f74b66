// The parts of libhdf5 that the HDF5 and MAT readers share.
#pragma once

#include <hdf5.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "workers/formats/readers.h"

namespace onset::files {

// A reference-counted HDF5 identifier, closed with its last copy.
class Hid {
 public:
  explicit Hid(hid_t id);
  operator hid_t() const { return *id_; }  // NOLINT(google-explicit-constructor)

 private:
  std::shared_ptr<const hid_t> id_;
};

// Disables libhdf5's error printing, and registers h5py's LZF filter.
void InitializeHdf5();

// The innermost cause of libhdf5's last failure.
std::string GetHdf5Error();

// Negative if HDF5 has no native type for `element`.
hid_t GetNativeType(Element element);

class Hdf5File {
 public:
  static absl::StatusOr<Hdf5File> Open(const std::filesystem::path& path);

  // All non-string datasets, named by path without the leading "/".
  std::vector<Variable> ListVariables() const;

  // The names in `group`, sorted; empty if it does not exist.
  std::vector<std::string> ListMembers(const std::string& group) const;

  // Reads the header's axes from the dataset's attribute "axes".
  absl::StatusOr<StackPtr> OpenDataset(const std::string& name) const;

  absl::StatusOr<std::vector<double>> ReadNumbers(const std::string& dataset) const;

  bool HasAttribute(const std::string& object, const std::string& attribute) const;

  // Empty if `attribute` does not exist or is not a string.
  std::vector<std::string> ReadStrings(const std::string& object,
                                       const std::string& attribute) const;

 private:
  explicit Hdf5File(Hid file) : file_(std::move(file)) {}

  Hid file_;
};

}  // namespace onset::files
