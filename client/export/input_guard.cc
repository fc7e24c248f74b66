#include "client/export/input_guard.h"

#include <algorithm>
#include <set>

#include "base/atomic_file.h"
#include "base/file_history.h"
#include "base/status.h"
#include "onset/v1/import.pb.h"

namespace onset {
namespace {

namespace fs = std::filesystem;

// The store keeps paths as the user wrote them, without their base, so only names are compared.
bool IsReadFromFile(const v1::Result& result, const fs::path& filename) {
  v1::ImportSpec spec;
  if (!result.provenance().spec().UnpackTo(&spec)) return false;
  const auto matches = [&](const std::string& path) {
    return fs::path(path).filename() == filename;
  };
  return matches(spec.parameters()) || matches(spec.mask()) || matches(spec.times()) ||
         std::ranges::any_of(spec.files(), matches) ||
         std::ranges::any_of(result.runs().rows(), matches, &v1::Run::label);
}

// `visited` holds the ids of the results that have been checked.
absl::StatusOr<bool> IsDerivedFromFile(ResultSource& source, const v1::Result& result,
                                       const fs::path& filename, std::set<int64_t>& visited) {
  if (IsReadFromFile(result, filename)) return true;
  for (const auto& input : result.provenance().inputs()) {
    if (!visited.insert(input.second).second) continue;
    ONSET_ASSIGN_OR_RETURN(const v1::Result parent, source.GetResult(input.second));
    ONSET_ASSIGN_OR_RETURN(const bool is_derived,
                           IsDerivedFromFile(source, parent, filename, visited));
    if (is_derived) return true;
  }
  return false;
}

}  // namespace

absl::Status CheckOutputIsNotInput(ResultSource& source, const v1::Result& result,
                                   const fs::path& output) {
  std::error_code error;
  if (!fs::is_regular_file(output, error) || fs::is_empty(output, error) ||
      GetFileRole(output) == FileRole::kOutput) {
    return absl::OkStatus();
  }
  if (output.extension() == ".toml") return MakeInputOverwriteError(output);
  std::set<int64_t> visited;
  ONSET_ASSIGN_OR_RETURN(
      const bool is_input,
      IsDerivedFromFile(source, result, fs::canonical(output).filename(), visited));
  return is_input ? MakeInputOverwriteError(output) : absl::OkStatus();
}

}  // namespace onset
