// NumPy's archives: a ZIP file of NPY files.
#include <zip.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "workers/formats/readers.h"
#include "workers/formats/writers.h"

namespace onset::files {
namespace {

namespace fs = std::filesystem;

// Deflate cannot shrink data by more than this.
constexpr uint64_t kMaxCompressionRatio = 1032;

// A member of an archive. It can only be read forwards, so going back starts it again.
class ZipMember {
 public:
  ZipMember(std::shared_ptr<zip_t> archive, const zip_stat_t& entry)
      : archive_(std::move(archive)), entry_(entry) {}

  absl::Status Read(int64_t offset, int64_t size, char* out) {
    if (file_ == nullptr || offset < position_) {
      file_.reset(zip_fopen_index(archive_.get(), entry_.index, 0));
      position_ = 0;
      if (file_ == nullptr)
        return MakeInvalidArgumentError("{}: {}", entry_.name, zip_strerror(archive_.get()));
    }
    while (position_ < offset) {
      skipped_.resize(std::min<int64_t>(offset - position_, 1 << 18));
      ONSET_RETURN_IF_ERROR(ReadNextBytes(std::ssize(skipped_), skipped_.data()));
    }
    ONSET_RETURN_IF_ERROR(ReadNextBytes(size, out));
    // The checksum is compared by the read that finds the end.
    char extra_byte = 0;
    if (position_ == entry_.size && zip_fread(file_.get(), &extra_byte, 1) != 0)
      return MakeCorruptFileError();
    return absl::OkStatus();
  }

 private:
  absl::Status ReadNextBytes(int64_t size, char* out) {
    position_ += size;
    return zip_fread(file_.get(), out, size) == size ? absl::OkStatus() : MakeCorruptFileError();
  }

  absl::Status MakeCorruptFileError() {
    return MakeInvalidArgumentError("{} is damaged: {}", entry_.name,
                                    zip_file_strerror(file_.get()));
  }

  std::shared_ptr<zip_t> archive_;
  zip_stat_t entry_;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_{nullptr, zip_fclose};
  int64_t position_ = 0;
  std::string skipped_;
};

absl::StatusOr<StackPtr> OpenMember(const std::shared_ptr<zip_t>& archive, const std::string& name,
                                    uint64_t archive_bytes) {
  zip_stat_t entry;
  if (zip_stat(archive.get(), (name + ".npy").c_str(), 0, &entry) != 0) {
    return MakeInvalidArgumentError("{}: {}", name, zip_strerror(archive.get()));
  }
  if (entry.size / kMaxCompressionRatio > archive_bytes) {
    return MakeInvalidArgumentError(
        "{} claims {} bytes; expected at most {} times the archive's {} bytes", name, entry.size,
        kMaxCompressionRatio, archive_bytes);
  }
  const auto member = std::make_shared<ZipMember>(archive, entry);
  return OpenNpy(std::bind_front(&ZipMember::Read, member), static_cast<int64_t>(entry.size));
}

}  // namespace

absl::StatusOr<Stacks> OpenNpz(const fs::path& path, const ReadOptions& options) {
  zip_t* opened = zip_open(path.c_str(), ZIP_RDONLY, nullptr);
  if (opened == nullptr)
    return MakeInvalidArgumentError("this is not an NPZ archive, or it is truncated");
  const std::shared_ptr<zip_t> archive(opened, zip_discard);
  const auto open = [archive, bytes = fs::file_size(path)](const std::string& name) {
    return OpenMember(archive, name, bytes);
  };
  std::vector<Variable> variables;
  absl::Status first_error;
  for (int64_t i = 0; i < zip_get_num_entries(opened, 0); ++i) {
    const char* entry = zip_get_name(opened, i, 0);
    if (entry == nullptr || !std::string_view(entry).ends_with(".npy")) continue;
    const std::string name = fs::path(entry).replace_extension().string();
    const absl::StatusOr<StackPtr> stack = open(name);
    if (stack.ok()) {
      variables.push_back({name, (*stack)->header.shape});
    } else if (std::ranges::count(options.variables, name) > 0) {
      return AddErrorContext(name, stack.status());
    } else {
      first_error.Update(AddErrorContext(name, stack.status()));
    }
  }
  // Non-numeric members are skipped, unless the recording may be one of them.
  const bool has_image = std::ranges::any_of(
      variables, [](const Variable& variable) { return variable.shape.size() > 1; });
  if (!has_image && options.variables.empty()) ONSET_RETURN_IF_ERROR(first_error);
  return MakeStackList(OpenVariables(variables, options.variables, open));
}

absl::Status WriteNpz(const fs::path& path, std::span<const OutputArray> arrays) {
  // libzip pulls its input when the archive is closed, so the members wait in files.
  std::vector<std::string> parts;
  const absl::Cleanup remove_parts = [&] {
    for (const std::string& part : parts) std::remove(part.c_str());
  };
  zip_t* archive = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  if (archive == nullptr) return MakeFailedPreconditionError("cannot be created");
  absl::Cleanup discard = [archive] { zip_discard(archive); };
  for (const OutputArray& array : arrays) {
    parts.push_back(fmt::format("{}.{}", path.string(), parts.size()));
    ONSET_RETURN_IF_ERROR(WriteNpy(parts.back(), array));
    zip_source_t* source = zip_source_file(archive, parts.back().c_str(), 0, -1);
    const int64_t index = zip_file_add(archive, (array.name + ".npy").c_str(), source, 0);
    if (index < 0) {
      zip_source_free(source);
      return MakeFailedPreconditionError("{}: {}", array.name, zip_strerror(archive));
    }
    zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
  }
  if (zip_close(archive) != 0)
    return MakeFailedPreconditionError("cannot be written: {}", zip_strerror(archive));
  std::move(discard).Cancel();
  return absl::OkStatus();
}

}  // namespace onset::files
