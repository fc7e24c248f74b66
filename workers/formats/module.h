// HDF5, matio and libav depend on over a hundred shared libraries. Their readers are in a module
// that is loaded on first use, which keeps program startup fast.
#pragma once

#include "workers/formats/readers.h"
#include "workers/formats/writers.h"

namespace onset::files {

using Reader = absl::StatusOr<Stacks> (*)(const std::filesystem::path&, const ReadOptions&);

// The module exports an instance as the symbol `onset_module`.
struct Module {
  Reader open_hdf5;
  Reader open_mat;
  Reader open_video;
  absl::Status (*write_hdf5)(const std::filesystem::path&, std::span<const OutputArray>);
};

// Searches the executable's directory, then ../lib/onset.
absl::StatusOr<const Module*> LoadModule();

}  // namespace onset::files
