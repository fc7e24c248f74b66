// Renders figures with gnuplot.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "base/enum_names.h"
#include "server/figures/figure.h"

namespace onset::figures {

enum class FileFormat { kSvg, kPng, kPdf, kGif, kMp4 };
inline constexpr EnumNames<FileFormat, 5> kFileFormatNames = {{"svg", "png", "pdf", "gif", "mp4"}};

inline bool IsMovie(FileFormat format) {
  return format == FileFormat::kGif || format == FileFormat::kMp4;
}

// A movie has any number of `pages` with the same layout; the other formats have one.
absl::StatusOr<std::string> RenderPages(std::span<const Figure> pages, FileFormat format);

}  // namespace onset::figures
