// Parses the ImageDescription tag of a TIFF file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "workers/formats/stack.h"

namespace onset::files {

// The tags of the first page.
struct TiffTags {
  std::string description;
  int64_t page_count = 1;
  // The axes of one page: YX, YXC or CYX.
  Header page;
  // Along x; 0 if not given.
  double pixels_per_unit = 0;
};

struct TiffSeries {
  Header header;
  // The page indices of the series, in C order; empty for the file's leading pages.
  std::vector<int64_t> pages;
};

// Parses ImageJ's description, OME-XML or tifffile's JSON. Any other file is one series of pages.
absl::StatusOr<std::vector<TiffSeries>> DescribeTiff(const TiffTags& tags);

}  // namespace onset::files
