// The functions that the module exports.
#pragma once

#include "workers/formats/module.h"

namespace onset::files {

// Recognizes the layouts of The Well and PDEBench.
absl::StatusOr<Stacks> OpenHdf5(const std::filesystem::path& path, const ReadOptions& options);

absl::StatusOr<Stacks> OpenMat(const std::filesystem::path& path, const ReadOptions& options);

// Decodes a video or an image to 8-bit or 16-bit grey or RGB.
absl::StatusOr<Stacks> OpenVideo(const std::filesystem::path& path, const ReadOptions& options);

absl::Status WriteHdf5(const std::filesystem::path& path, std::span<const OutputArray> arrays);

}  // namespace onset::files
