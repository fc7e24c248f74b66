// NumPy's array format, versions 1 to 3.
#include <re2/re2.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "workers/formats/readers.h"
#include "workers/formats/writers.h"

namespace onset::files {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kMaxHeaderBytes = 1 << 16;

// `type` is as in "f4".
absl::StatusOr<Element> ParseElement(const std::string& type) {
  if (type == "b1") return Element{ElementKind::kUnsigned, 1};
  static const RE2 kNumber("[iu][1248]|f[248]");
  if (RE2::FullMatch(type, kNumber))
    return Element{static_cast<ElementKind>(type[0]), type[1] - '0'};
  if (type.starts_with('c')) {
    return MakeInvalidArgumentError("the array is complex; save its real part or its modulus");
  }
  if (type.starts_with('O')) {
    return MakeInvalidArgumentError(
        "the array holds pickled objects; save runs of unequal length one to a file");
  }
  return MakeInvalidArgumentError(
      "the array's type is {}; expected an integer or a float of up to 64 bits", type);
}

absl::StatusOr<Header> ParseDictionary(const std::string& text, bool& is_big_endian) {
  static const RE2 kRecord(R"(['"]descr['"]\s*:\s*\[)", RE2::Latin1);
  static const RE2 kType(R"(['"]descr['"]\s*:\s*['"]([<>|=]?)([\w\[\]]+)['"])", RE2::Latin1);
  static const RE2 kOrder(R"(['"]fortran_order['"]\s*:\s*(True|False))", RE2::Latin1);
  static const RE2 kShape(R"(['"]shape['"]\s*:\s*\(([\d,L ]*)\))", RE2::Latin1);
  if (RE2::PartialMatch(text, kRecord)) {
    return MakeInvalidArgumentError(
        "the array is structured (it has named fields); save one field of it");
  }
  std::string endian, type, order, sizes;
  if (!RE2::PartialMatch(text, kType, &endian, &type) || !RE2::PartialMatch(text, kOrder, &order) ||
      !RE2::PartialMatch(text, kShape, &sizes)) {
    return MakeInvalidArgumentError(
        "the NPY header is damaged; expected the keys descr, fortran_order and shape");
  }
  is_big_endian = endian == ">";
  Header header{.is_column_major = order == "True"};
  ONSET_ASSIGN_OR_RETURN(header.element, ParseElement(type));
  for (const auto size : absl::StrSplit(sizes, absl::ByAnyChar(",L "), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(size, &header.shape.emplace_back())) {
      return MakeInvalidArgumentError(
          "the header claims a shape of ({}); expected sizes below 2^63", sizes);
    }
  }
  if (header.is_column_major) std::ranges::reverse(header.shape);
  return header;
}

// As NumPy's fixed-width UTF-32 strings.
void WriteStrings(std::ofstream& file, const std::vector<std::string>& strings) {
  std::vector<std::u32string> wide;
  size_t width = 1;
  for (const std::string& text : strings) {
    wide.push_back(std::filesystem::path(std::u8string(text.begin(), text.end())).u32string());
    width = std::max(width, wide.back().size());
  }
  file << MakeNpyHeader(fmt::format("<U{}", width), {std::ssize(strings)});
  for (std::u32string& text : wide) {
    text.resize(width);
    file.write(reinterpret_cast<const char*>(text.data()), static_cast<int64_t>(4 * width));
  }
}

}  // namespace

absl::StatusOr<StackPtr> OpenNpy(ReadAt read, int64_t size) {
  std::string start(12, '\0');
  if (size < std::ssize(start))
    return MakeInvalidArgumentError("the file is truncated: it has {} bytes; expected >= 12", size);
  ONSET_RETURN_IF_ERROR(read(0, std::ssize(start), start.data()));
  if (!start.starts_with(kMagic))
    return MakeInvalidArgumentError(
        "this is not an NPY file; expected the magic string \\x93NUMPY");
  const int length_bytes = start[6] == 1 ? 2 : 4;
  int64_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);
  const int64_t data = 8 + length_bytes + length;
  if (data > size)
    return MakeInvalidArgumentError(
        "the file is truncated: it has {} bytes; expected a header of {}", size, data);
  if (length > kMaxHeaderBytes)
    return MakeInvalidArgumentError("the header has {} bytes; expected <= {}", length,
                                    kMaxHeaderBytes);
  std::string text(length, '\0');
  ONSET_RETURN_IF_ERROR(read(data - length, length, text.data()));
  bool is_big_endian = false;
  ONSET_ASSIGN_OR_RETURN(Header header, ParseDictionary(text, is_big_endian));
  ONSET_ASSIGN_OR_RETURN(const int64_t bytes, ComputeByteCount(header.shape, header.element.size));
  if (bytes > size - data) {
    return MakeInvalidArgumentError(
        "the file is truncated: its header claims {} bytes of {}, but it has {}", bytes,
        FormatElement(header.element), size - data);
  }
  if (bytes < size - data) {
    header.notes.emplace_back("A file goes on after its first array, and only that was read.");
  }
  return MakeRawStack(std::move(header), is_big_endian,
                      [read = std::move(read), data](int64_t offset, int64_t count, char* out) {
                        return read(data + offset, count, out);
                      });
}

std::string MakeNpyHeader(const std::string& type, const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{}, ", size);
  std::string text =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", type, sizes);
  // The data start at a multiple of 64 bytes.
  text.append(63 - (10 + text.size()) % 64, ' ').push_back('\n');
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

absl::Status WriteNpy(const std::filesystem::path& path, const OutputArray& array) {
  std::ofstream file(path, std::ios::binary);
  const auto get_status = [&] {
    return file ? absl::OkStatus()
                : MakeFailedPreconditionError("cannot be written: {}", std::strerror(errno));
  };
  if (array.produce) {
    file << MakeNpyHeader(
        fmt::format("<{}{}", static_cast<char>(array.element.kind), array.element.size),
        array.shape);
    ONSET_RETURN_IF_ERROR(array.produce([&](std::string_view bytes) {
      file << bytes;
      return get_status();
    }));
  } else {
    WriteStrings(file, array.strings);
  }
  file.close();
  return get_status();
}

}  // namespace onset::files
