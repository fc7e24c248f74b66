#include "workers/formats/tiff_description.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <pugixml.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace onset::files {
namespace {

// `page` with leading axes. Those of length 1 are left out, as tifffile does.
absl::StatusOr<Header> PrependAxes(Header page, const std::string& axes, const Shape& sizes) {
  for (size_t i = axes.size(); i-- > 0;) {
    if (sizes[i] == 1) continue;
    page.axes.insert(0, 1, axes[i]);
    page.shape.insert(page.shape.begin(), sizes[i]);
  }
  ONSET_RETURN_IF_ERROR(ComputeByteCount(page.shape, page.element.size).status());
  return page;
}

// Only what is safe to print: the description has no stated encoding.
std::string SanitizeUnit(const std::string& text) {
  std::string unit = absl::StrReplaceAll(text, {{"\\u00B5", "u"},
                                                {"\u00b5", "u"},
                                                {"\u03bc", "u"},
                                                {"\xb5", "u"},
                                                {"microns", "um"},
                                                {"micron", "um"},
                                                {"sec", "s"}});
  std::erase_if(unit, [](unsigned char c) { return c < ' ' || c > '~'; });
  return unit;
}

double ZeroIfNotPositive(double value) { return std::isfinite(value) && value > 0 ? value : 0; }

absl::StatusOr<Header> DescribeImageJ(const TiffTags& tags) {
  std::map<std::string, std::string> keys;
  for (const auto line : absl::StrSplit(tags.description, '\n')) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(line, absl::MaxSplits('=', 1));
    keys.insert(pair);
  }
  const auto count = [&](const char* key, int64_t fallback) {
    int64_t value = 0;
    return absl::SimpleAtoi(keys[key], &value) ? value : fallback;
  };
  const Shape sizes = {count("frames", 1), count("slices", 1), count("channels", 1)};
  const bool is_flat = sizes == Shape{1, 1, 1};
  ONSET_ASSIGN_OR_RETURN(Header header,
                         is_flat ? PrependAxes(tags.page, "?", {count("images", tags.page_count)})
                                 : PrependAxes(tags.page, "TZC", sizes));
  const int64_t images = CountElements(header.shape) / CountElements(tags.page.shape);
  if (tags.page_count > 1 && images != tags.page_count) {
    return MakeInvalidArgumentError(
        "ImageJ's description lists {} images, but the file has {} pages{}", images,
        tags.page_count, images > tags.page_count ? ": it is truncated" : "");
  }
  double interval = 0;
  if (absl::SimpleAtod(keys["finterval"], &interval)) {
    header.frame_interval = {ZeroIfNotPositive(interval),
                             keys.contains("tunit") ? SanitizeUnit(keys["tunit"]) : "s"};
  }
  if (keys.contains("unit") && tags.pixels_per_unit > 0) {
    header.spacing = {ZeroIfNotPositive(1 / tags.pixels_per_unit), SanitizeUnit(keys["unit"])};
  }
  return header;
}

// tifffile records the shape that it was given, and sometimes the axes.
absl::StatusOr<Header> DescribeTifffile(const TiffTags& tags, const std::string& sizes) {
  Header header = tags.page;
  header.shape.clear();
  for (const auto size : absl::StrSplit(sizes, ',')) {
    if (!absl::SimpleAtoi(size, &header.shape.emplace_back())) header.shape.back() = -1;
  }
  ONSET_RETURN_IF_ERROR(ComputeByteCount(header.shape, header.element.size).status());
  const int64_t page = CountElements(tags.page.shape);
  const int64_t total = CountElements(header.shape);
  if (total % page != 0 || total / page < tags.page_count) {
    return PrependAxes(tags.page, "?", {tags.page_count});  // Written a page at a time.
  }
  static const RE2 kAxes(R"re("axes":\s*"([A-Z]+)")re", RE2::Latin1);
  std::string axes;
  if (RE2::PartialMatch(tags.description, kAxes, &axes) && axes.size() == header.shape.size()) {
    std::ranges::replace(axes, 'S', 'C');
    std::ranges::replace_if(
        axes, [](char axis) { return std::string_view("NTCZYX").find(axis) == std::string::npos; },
        '?');
  } else {
    const size_t page_rank = tags.page.shape.size();
    const bool ends_with_page =
        header.shape.size() >= page_rank &&
        std::ranges::equal(std::span(header.shape).last(page_rank), tags.page.shape);
    axes = ends_with_page ? tags.page.axes : "";
    axes.insert(0, header.shape.size() - axes.size(), '?');
  }
  header.axes = axes;
  return header;
}

// Elements are matched without their namespace prefix.
std::vector<pugi::xml_node> FindChildren(const pugi::xml_node& parent, const std::string& name) {
  std::vector<pugi::xml_node> found;
  for (const pugi::xml_node& child : parent.children()) {
    const std::string_view full = child.name();
    if (full.substr(full.find(':') + 1) == name) found.push_back(child);
  }
  return found;
}

// The planes of one OME image, which lie in C order over `axes`.
struct OmePlanes {
  std::string axes;
  Shape sizes;

  // From attributes such as FirstT or TheT; -1 if they are out of range.
  int64_t GetPlaneIndex(const pugi::xml_node& node, const std::string& prefix) const {
    int64_t index = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t at = node.attribute((prefix + axes[i]).c_str()).as_llong();
      if (at < 0 || at >= sizes[i]) return -1;
      index = index * sizes[i] + at;
    }
    return index;
  }
};

absl::StatusOr<OmePlanes> ParsePlanes(const pugi::xml_node& pixels, const Header& page) {
  const std::string order = pixels.attribute("DimensionOrder").as_string();
  if (!order.starts_with("XY") || !std::ranges::is_permutation(order, std::string("XYZCT"))) {
    return MakeInvalidArgumentError(
        "the OME-XML's DimensionOrder is '{}'; expected XY and then a permutation of ZCT", order);
  }
  OmePlanes planes{.axes = {order.rbegin(), order.rend() - 2}};
  const size_t sample_axis = page.axes.find('C');
  const int64_t samples = sample_axis == std::string::npos ? 1 : page.shape[sample_axis];
  for (const char axis : planes.axes) {
    const int64_t size = pixels.attribute((std::string("Size") + axis).c_str()).as_llong(1);
    planes.sizes.push_back(axis == 'C' ? std::max<int64_t>(size / samples, 1) : size);
  }
  ONSET_RETURN_IF_ERROR(ComputeByteCount(planes.sizes, 1).status());
  return planes;
}

// The page of each plane; empty if the image lies wholly in other files.
absl::StatusOr<std::vector<int64_t>> MapPlanesToPages(const pugi::xml_node& pixels,
                                                      const OmePlanes& planes,
                                                      const std::string& uuid, int64_t page_count) {
  const int64_t count = CountElements(planes.sizes);
  std::map<int64_t, int64_t> page_by_plane;
  int64_t listed_count = 0;
  for (const pugi::xml_node& data : FindChildren(pixels, "TiffData")) {
    const std::vector<pugi::xml_node> file = FindChildren(data, "UUID");
    if (!file.empty() && !uuid.empty() && file[0].child_value() != uuid) continue;
    const int64_t first = planes.GetPlaneIndex(data, "First");
    const int64_t page = data.attribute("IFD").as_llong();
    const int64_t length = data.attribute("PlaneCount").as_llong(data.attribute("IFD") ? 1 : count);
    if (first < 0 || page < 0 || length < 0 || length > count - first ||
        length > page_count - std::max(page, listed_count)) {
      return MakeInvalidArgumentError(
          "the OME-XML lists planes past the file's {} pages: it is truncated or damaged",
          page_count);
    }
    for (int64_t i = 0; i < length; ++i) page_by_plane[first + i] = page + i;
    listed_count += length;
  }
  if (!page_by_plane.empty() && std::ssize(page_by_plane) < count) {
    return MakeInvalidArgumentError(
        "the file holds {} of the {} planes of its OME image; save the image as one file",
        page_by_plane.size(), count);
  }
  std::vector<int64_t> pages;
  pages.reserve(page_by_plane.size());
  for (const auto& [plane, page] : page_by_plane) pages.push_back(page);
  return pages;
}

void AddOmeMetadata(const pugi::xml_node& pixels, const OmePlanes& planes, Header& header) {
  const auto measure = [&](const std::string& name, const char* unit) {
    return Measurement{ZeroIfNotPositive(pixels.attribute(name.c_str()).as_double()),
                       SanitizeUnit(pixels.attribute((name + "Unit").c_str()).as_string(unit))};
  };
  header.spacing = measure("PhysicalSizeX", "um");
  header.frame_interval = measure("TimeIncrement", "s");
  const double height = measure("PhysicalSizeY", "um").value;
  if (height > 0 && std::abs(height - header.spacing.value) > 1e-3 * height) {
    header.notes.emplace_back("The pixels are not square; the spacing is their width.");
  }
  for (const pugi::xml_node& channel : FindChildren(pixels, "Channel")) {
    header.channels.emplace_back(channel.attribute("Name").as_string());
  }
  // A frame's time is that of its first plane.
  std::map<int64_t, double> times;
  for (const pugi::xml_node& plane : FindChildren(pixels, "Plane")) {
    if (!plane.attribute("DeltaT") || planes.GetPlaneIndex(plane, "The") < 0) continue;
    times.emplace(plane.attribute("TheT").as_llong(), plane.attribute("DeltaT").as_double());
    if (header.frame_interval.value == 0) {
      header.frame_interval.unit = SanitizeUnit(plane.attribute("DeltaTUnit").as_string("s"));
    }
  }
  if (header.frame_interval.value > 0) return;
  for (const auto& [frame, time] : times) header.times.push_back(time);
}

absl::StatusOr<std::vector<TiffSeries>> DescribeOme(const TiffTags& tags) {
  pugi::xml_document document;
  const pugi::xml_parse_result parsed = document.load_string(tags.description.c_str());
  if (!parsed) return MakeInvalidArgumentError("the OME-XML is damaged: {}", parsed.description());
  const pugi::xml_node root = document.document_element();
  std::vector<TiffSeries> all_series;
  int64_t listed_count = 0;
  for (const pugi::xml_node& image : FindChildren(root, "Image")) {
    for (const pugi::xml_node& pixels : FindChildren(image, "Pixels")) {
      ONSET_ASSIGN_OR_RETURN(const OmePlanes planes, ParsePlanes(pixels, tags.page));
      TiffSeries series;
      ONSET_ASSIGN_OR_RETURN(
          series.pages,
          MapPlanesToPages(pixels, planes, root.attribute("UUID").value(), tags.page_count));
      if (series.pages.empty()) continue;
      listed_count += std::ssize(series.pages);
      if (listed_count > tags.page_count)
        return MakeInvalidArgumentError(
            "the OME-XML lists {} planes; expected at most the file's {} pages", listed_count,
            tags.page_count);
      ONSET_ASSIGN_OR_RETURN(series.header, PrependAxes(tags.page, planes.axes, planes.sizes));
      AddOmeMetadata(pixels, planes, series.header);
      all_series.push_back(std::move(series));
    }
  }
  return all_series;
}

}  // namespace

absl::StatusOr<std::vector<TiffSeries>> DescribeTiff(const TiffTags& tags) {
  static const RE2 kOme(R"(<(\w+:)?OME[\s>])", RE2::Latin1);
  static const RE2 kShaped(R"(^\{.*"shape":\s*\[([\d, ]+)\])", RE2::Latin1);
  if (RE2::PartialMatch(tags.description, kOme)) {
    ONSET_ASSIGN_OR_RETURN(std::vector<TiffSeries> images, DescribeOme(tags));
    if (!images.empty()) return images;
  }
  std::string sizes;
  ONSET_ASSIGN_OR_RETURN(Header header, tags.description.starts_with("ImageJ=")
                                            ? DescribeImageJ(tags)
                                        : RE2::PartialMatch(tags.description, kShaped, &sizes)
                                            ? DescribeTifffile(tags, sizes)
                                            : PrependAxes(tags.page, "?", {tags.page_count}));
  return std::vector<TiffSeries>{{.header = std::move(header)}};
}

}  // namespace onset::files
