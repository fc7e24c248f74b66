// TIFF, through libtiff.
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>

#include "workers/formats/readers.h"
#include "workers/formats/tiff_description.h"
#include "workers/formats/writers.h"

namespace onset::files {
namespace {

namespace fs = std::filesystem;

// An open TIFF file, and libtiff's first error message.
class TiffFile {
 public:
  TiffFile(const fs::path& path, const char* mode) {
    TIFFOpenOptions* options = TIFFOpenOptionsAlloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options, RecordError, &error_);
    TIFFOpenOptionsSetWarningHandlerExtR(options, RecordError, nullptr);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, kMaxFrameBytes);
    tiff_.reset(TIFFOpenExt(path.c_str(), mode, options));
    TIFFOpenOptionsFree(options);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }
  const std::string& error() const { return error_; }
  void ClearError() { error_.clear(); }
  absl::Status MakeCorruptFileError() const {
    return MakeInvalidArgumentError("the TIFF is truncated or damaged: {}", error_);
  }

  template <typename T>
  T GetTag(uint32_t tag) const {
    T value{};
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

 private:
  static int RecordError(TIFF*, void* error, const char*, const char* format, va_list arguments) {
    auto* first = static_cast<std::string*>(error);
    if (first == nullptr || !first->empty()) return 1;
    std::array<char, 256> text{};
    std::vsnprintf(text.data(), text.size(), format, arguments);
    *first = text.data();
    return 1;
  }

  std::string error_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

struct PageLayout {
  int64_t height, width, sample_count;
  int bits, format;
  bool is_planar;
  bool operator==(const PageLayout&) const = default;

  static PageLayout ReadTags(const TiffFile& file) {
    const int64_t sample_count = file.GetTag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    return {
        file.GetTag<uint32_t>(TIFFTAG_IMAGELENGTH),
        file.GetTag<uint32_t>(TIFFTAG_IMAGEWIDTH),
        sample_count,
        file.GetTag<uint16_t>(TIFFTAG_BITSPERSAMPLE),
        file.GetTag<uint16_t>(TIFFTAG_SAMPLEFORMAT),
        sample_count > 1 && file.GetTag<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE};
  }
  // Bytes for one sample, once it is unpacked.
  int sample_size() const { return (bits + 7) / 8; }
  bool IsFloat16() const { return format == SAMPLEFORMAT_IEEEFP && bits == 16; }
  std::string ToString() const {
    return fmt::format("{}x{}x{} of {} bits", height, width, sample_count, bits);
  }
};

// Samples of 1 to 15 bits are packed with the highest bit first.
void UnpackSamples(const char* packed, int bits, int64_t count, char* out) {
  const int size = (bits + 7) / 8;
  for (int64_t i = 0; i < count; ++i) {
    uint16_t value = 0;
    for (int64_t bit = i * bits; bit < (i + 1) * bits; ++bit) {
      value = 2 * value + ((packed[bit / 8] >> (7 - bit % 8)) & 1);
    }
    std::memcpy(out + i * size, &value, size);
  }
}

// Strips are read as tiles as wide as the page.
absl::Status DecodePage(TiffFile& file, const PageLayout& page, std::string& out) {
  TIFF* tiff = file.get();
  if (file.GetTag<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG) {
    TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
  }
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const int64_t width = is_tiled ? file.GetTag<uint32_t>(TIFFTAG_TILEWIDTH) : page.width;
  const int64_t height =
      is_tiled ? file.GetTag<uint32_t>(TIFFTAG_TILELENGTH)
               : std::min<int64_t>(file.GetTag<uint32_t>(TIFFTAG_ROWSPERSTRIP), page.height);
  const int64_t plane_count = page.is_planar ? page.sample_count : 1;
  const int64_t sample_count = page.sample_count / plane_count;
  const int64_t stride = (width * sample_count * page.bits + 7) / 8;
  if (stride == 0 || height == 0 || height > kMaxFrameBytes / stride) {
    return MakeInvalidArgumentError(
        "the TIFF claims tiles of {}x{} pixels; expected 1 byte to 1 GiB per tile", height, width);
  }
  std::string tile(height * stride, '\0');
  out.resize(page.height * page.width * page.sample_count * page.sample_size());
  uint32_t tile_index = 0;
  const Shape tiles = {plane_count, (page.height + height - 1) / height,
                       (page.width + width - 1) / width};
  return ForEachIndex(tiles, [&](const Shape& at) {
    const int64_t top = at[1] * height, left = at[2] * width;
    const int64_t rows = std::min(height, page.height - top);
    const int64_t count = std::min(width, page.width - left) * sample_count;
    const auto read = is_tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
    if (read(tiff, tile_index++, tile.data(), std::ssize(tile)) < rows * stride)
      return file.MakeCorruptFileError();
    for (int64_t y = 0; y < rows; ++y) {
      char* to = &out[((at[0] * page.height + top + y) * page.width + left) * sample_count *
                      page.sample_size()];
      if (page.bits % 8 == 0) {
        std::copy_n(&tile[y * stride], count * page.sample_size(), to);
      } else {
        UnpackSamples(&tile[y * stride], page.bits, count, to);
      }
    }
    return absl::OkStatus();
  });
}

class TiffStack final : public PagedStack {
 public:
  TiffStack(std::shared_ptr<TiffFile> file, const PageLayout& page, std::vector<uint64_t> offsets,
            Header described)
      : file_(std::move(file)), page_(page), offsets_(std::move(offsets)) {
    header = std::move(described);
    if (page.IsFloat16()) header.element.size = 4;
  }

 private:
  int64_t page_elements() const override { return page_.height * page_.width * page_.sample_count; }

  absl::Status LoadPage(int64_t page, std::string& bytes) override {
    file_->ClearError();
    if (TIFFSetSubDirectory(file_->get(), offsets_[page]) == 0)
      return file_->MakeCorruptFileError();
    ONSET_RETURN_IF_ERROR(DecodePage(*file_, page_, bytes));
    if (page_.IsFloat16()) WidenHalves(bytes);
    return absl::OkStatus();
  }

  std::shared_ptr<TiffFile> file_;
  PageLayout page_;
  // Of the directory of each page.
  std::vector<uint64_t> offsets_;
};

absl::StatusOr<Element> GetPageElement(const PageLayout& page) {
  const bool is_byte_aligned =
      page.bits == 8 || page.bits == 16 || page.bits == 32 || page.bits == 64;
  if (page.format == SAMPLEFORMAT_IEEEFP && is_byte_aligned && page.bits > 8)
    return Element{ElementKind::kFloat, page.sample_size()};
  if (page.format == SAMPLEFORMAT_INT && is_byte_aligned)
    return Element{ElementKind::kSigned, page.sample_size()};
  if (page.format == SAMPLEFORMAT_UINT && (is_byte_aligned || (page.bits > 0 && page.bits < 16))) {
    return Element{ElementKind::kUnsigned, page.sample_size()};
  }
  if (page.format >= SAMPLEFORMAT_COMPLEXINT) {
    return MakeInvalidArgumentError("the image is complex; save its real part or its modulus");
  }
  return MakeInvalidArgumentError(
      "samples have {} bits and SampleFormat {}; expected integers of 8, 16, 32 or 64 bits, "
      "unsigned ones of fewer than 16, or floats of 16, 32 or 64",
      page.bits, page.format);
}

absl::StatusOr<Header> ReadPageHeader(const TiffFile& file, const PageLayout& page) {
  Header header{.shape = {page.height, page.width}, .axes = "YX"};
  ONSET_ASSIGN_OR_RETURN(header.element, GetPageElement(page));
  if (page.sample_count > 1) {
    header.axes = page.is_planar ? "CYX" : "YXC";
    header.shape.insert(page.is_planar ? header.shape.begin() : header.shape.end(),
                        page.sample_count);
  }
  ONSET_ASSIGN_OR_RETURN(const int64_t bytes, ComputeByteCount(header.shape, page.sample_size()));
  if (bytes > kMaxFrameBytes) {
    return MakeInvalidArgumentError("the header claims pages of {}; expected <= 1 GiB per page",
                                    page.ToString());
  }
  const int photometric = file.GetTag<uint16_t>(TIFFTAG_PHOTOMETRIC);
  const bool is_jpeg = file.GetTag<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG;
  if (photometric == PHOTOMETRIC_YCBCR && !is_jpeg)
    return MakeInvalidArgumentError("the image is YCbCr; save it as RGB");
  if (photometric == PHOTOMETRIC_RGB || photometric == PHOTOMETRIC_YCBCR) {
    header.channels = {"red", "green", "blue"};
    if (page.sample_count == 4) header.channels.emplace_back("alpha");
  }
  return header;
}

absl::StatusOr<TiffTags> ReadTiffTags(const TiffFile& file, const PageLayout& page) {
  TiffTags tags{.pixels_per_unit = file.GetTag<float>(TIFFTAG_XRESOLUTION)};
  ONSET_ASSIGN_OR_RETURN(tags.page, ReadPageHeader(file, page));
  if (const char* text = file.GetTag<char*>(TIFFTAG_IMAGEDESCRIPTION)) tags.description = text;
  if (file.GetTag<uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_PALETTE &&
      !tags.description.starts_with("ImageJ=")) {
    tags.page.notes.emplace_back("The image has a palette; its values are the palette's indices.");
  }
  return tags;
}

// The file offset of each page's directory. Thumbnails are skipped.
absl::StatusOr<std::vector<uint64_t>> ListPages(TiffFile& file, const PageLayout& first,
                                                uint64_t file_bytes) {
  TIFF* tiff = file.get();
  std::vector<uint64_t> offsets;
  while (true) {
    if (offsets.empty() ||
        (file.GetTag<uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) == 0) {
      if (const PageLayout page = PageLayout::ReadTags(file); page != first) {
        return MakeInvalidArgumentError(
            "the pages are of mixed size: page {} is {}, but the first is {}", offsets.size(),
            page.ToString(), first.ToString());
      }
      const uint32_t last =
          (TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff)) - 1;
      if (TIFFGetStrileOffset(tiff, last) + TIFFGetStrileByteCount(tiff, last) > file_bytes) {
        return MakeInvalidArgumentError("the file is truncated: it ends inside page {}",
                                        offsets.size());
      }
      offsets.push_back(TIFFCurrentDirOffset(tiff));
    }
    if (TIFFLastDirectory(tiff) != 0) return offsets;
    file.ClearError();
    if (TIFFReadDirectory(tiff) == 0) return file.MakeCorruptFileError();
  }
}

// ImageJ and tifffile write one directory for a stack over 4 GB, and all the pixels after it.
absl::StatusOr<StackPtr> OpenContiguousStack(const fs::path& path, const TiffFile& file,
                                             const PageLayout& page, Header header) {
  const uint64_t start = TIFFGetStrileOffset(file.get(), 0);
  const uint64_t bytes = CountElements(header.shape) * header.element.size;
  if (file.GetTag<uint16_t>(TIFFTAG_COMPRESSION) != COMPRESSION_NONE || page.bits % 8 != 0 ||
      start > fs::file_size(path) || bytes > fs::file_size(path) - start) {
    return MakeInvalidArgumentError(
        "the file is truncated: it is too short for the shape {} that it claims",
        FormatShape(header.shape));
  }
  ONSET_ASSIGN_OR_RETURN(ReadAt read, OpenBytes(path));
  return MakeRawStack(std::move(header), TIFFIsBigEndian(file.get()) != 0,
                      [read = std::move(read), start](int64_t offset, int64_t size, char* out) {
                        return read(static_cast<int64_t>(start) + offset, size, out);
                      });
}

}  // namespace

absl::StatusOr<Stacks> OpenTiff(const fs::path& path, const ReadOptions& /*options*/) {
  // "m": read rather than map the file, which would count as memory in use.
  const auto file = std::make_shared<TiffFile>(path, "rm");
  if (file->get() == nullptr) return file->MakeCorruptFileError();
  const PageLayout page = PageLayout::ReadTags(*file);
  ONSET_ASSIGN_OR_RETURN(TiffTags tags, ReadTiffTags(*file, page));
  ONSET_ASSIGN_OR_RETURN(const std::vector<uint64_t> offsets,
                         ListPages(*file, page, fs::file_size(path)));
  tags.page_count = std::ssize(offsets);
  ONSET_ASSIGN_OR_RETURN(std::vector<TiffSeries> all_series, DescribeTiff(tags));
  Stacks stacks;
  for (TiffSeries& series : all_series) {
    const int64_t page_count = CountElements(series.header.shape) / CountElements(tags.page.shape);
    if (page_count > tags.page_count) {
      if (tags.page_count == 1)
        return MakeStackList(OpenContiguousStack(path, *file, page, series.header));
      return MakeInvalidArgumentError("the file is truncated: it has {} of its {} pages",
                                      tags.page_count, page_count);
    }
    std::vector<uint64_t> series_offsets(page_count);
    for (int64_t i = 0; i < page_count; ++i)
      series_offsets[i] = offsets[series.pages.empty() ? i : series.pages[i]];
    stacks.push_back(std::make_unique<TiffStack>(file, page, std::move(series_offsets),
                                                 std::move(series.header)));
  }
  return stacks;
}

absl::Status WriteImageJTiff(const fs::path& path, const OutputArray& frames, double spacing,
                             double frame_interval) {
  const TiffFile file(path, "w");
  TIFF* tiff = file.get();
  const auto make_error = [&] {
    return MakeFailedPreconditionError("cannot be written: {}", file.error());
  };
  if (tiff == nullptr) return make_error();
  const Shape& shape = frames.shape;
  const std::string description = fmt::format(
      "ImageJ=1.53\nimages={}\nchannels={}\nframes={}\nhyperstack=true\nmode=grayscale\n"
      "unit=unit\nfinterval={}\n",
      shape[0] * shape[1], shape[1], shape[0], frame_interval);
  TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, description.c_str());
  return ForEachBlock(
      frames, shape[2] * shape[3] * frames.element.size, [&](std::string_view bytes) {
        TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, static_cast<uint32_t>(shape[2]));
        TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, static_cast<uint32_t>(shape[2]));
        TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, static_cast<uint32_t>(shape[3]));
        TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * frames.element.size);
        TIFFSetField(
            tiff, TIFFTAG_SAMPLEFORMAT,
            frames.element.kind == ElementKind::kFloat ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
        TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
        TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_NONE);
        TIFFSetField(tiff, TIFFTAG_XRESOLUTION, 1 / spacing);
        TIFFSetField(tiff, TIFFTAG_YRESOLUTION, 1 / spacing);
        // ImageJ takes uncompressed pages to be back to back, and libtiff puts directories between.
        TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
        TIFFSetField(tiff, TIFFTAG_ZIPQUALITY, 1);
        std::string page(bytes);
        const bool is_written =
            TIFFWriteEncodedStrip(tiff, 0, page.data(), std::ssize(page)) >= 0 &&
            TIFFWriteDirectory(tiff) != 0;
        return is_written ? absl::OkStatus() : make_error();
      });
}

}  // namespace onset::files
