#include "client/import/sources.h"

#include <glob.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"

namespace onset::files {
namespace {

namespace fs = std::filesystem;

// Sorts "run2" before "run10", and "dose0.25" before "dose0.5" if `has_decimals`.
std::string MakeNaturalSortKey(const std::string& path, bool has_decimals) {
  std::string key;
  for (size_t at = 0; at < path.size();) {
    const size_t end = std::min(path.find_first_not_of("0123456789", at), path.size());
    const size_t digit_count = end - at;
    const bool is_fraction =
        has_decimals && at > 1 && path[at - 1] == '.' && absl::ascii_isdigit(path[at - 2]);
    if (digit_count > 0 && !is_fraction) key.append(32 - std::min<size_t>(digit_count, 32), '0');
    key += digit_count > 0 ? path.substr(at, digit_count)
                           : std::string(1, absl::ascii_tolower(path[at]));
    at += std::max<size_t>(digit_count, 1);
  }
  return key;
}

// The files that match `pattern`. A directory matches its files with a known extension.
std::vector<fs::path> ExpandPattern(const std::string& pattern, const fs::path& base,
                                    bool has_decimals) {
  std::error_code ignored;
  if (fs::is_regular_file(base / pattern, ignored)) return {base / pattern};
  const bool is_directory_pattern = fs::is_directory(base / pattern, ignored);
  std::string literal = is_directory_pattern ? (base / pattern).string() : base.string();
  static const RE2 kSpecial(R"([\\*?\[{}])", RE2::Latin1);
  RE2::GlobalReplace(&literal, kSpecial, R"(\\\0)");
  glob_t found{};
  glob((fs::path(literal) / (is_directory_pattern ? "*" : pattern)).c_str(),
       GLOB_NOSORT | GLOB_BRACE, nullptr, &found);
  std::set<std::pair<std::string, fs::path>> sorted;
  for (const fs::path path : std::span(found.gl_pathv, found.gl_pathc)) {
    if (fs::is_regular_file(path, ignored) &&
        (!is_directory_pattern || IsKnownExtension(path.extension()))) {
      sorted.emplace(MakeNaturalSortKey(path, has_decimals), path);
    }
  }
  globfree(&found);
  std::vector<fs::path> paths;
  paths.reserve(sorted.size());
  for (const auto& [key, path] : sorted) paths.push_back(path);
  return paths;
}

// "well3/frame" for "well3/frame_0017.png".
std::string MakeSequenceLabel(const fs::path& label) {
  static const RE2 kLastNumber(R"([-_. ]*\d+(\D*)$)", RE2::Latin1);
  std::string stem = label.stem();
  RE2::Replace(&stem, kLastNumber, R"(\1)");
  if (!stem.empty()) return label.parent_path() / stem;
  return label.has_parent_path() ? label.parent_path() : ".";
}

absl::StatusOr<StackPtr> OpenFrame(const fs::path& path, const ReadOptions& options) {
  absl::StatusOr<Stacks> stacks = OpenFile(path, options);
  if (!stacks.ok()) return AddErrorContext(path.filename(), stacks.status());
  if (stacks->size() > 1) {
    return MakeInvalidArgumentError("{} holds {} runs; expected 1 in a frame of a sequence",
                                    path.filename().string(), stacks->size());
  }
  return std::move(stacks->front());
}

}  // namespace

absl::StatusOr<std::vector<Source>> FindSources(const v1::ImportSpec& spec, const fs::path& base) {
  if (spec.files().empty())
    return MakeInvalidArgumentError("files: is empty; expected at least one path or glob");
  // A broad glob may match the import's sidecar files.
  const std::set<fs::path> sidecars = {(base / spec.parameters()).lexically_normal(),
                                       (base / spec.mask()).lexically_normal(),
                                       (base / spec.times()).lexically_normal()};
  std::vector<Source> sources;
  std::map<std::string, size_t> sequences;
  for (const std::string& pattern : spec.files()) {
    std::vector<fs::path> paths = ExpandPattern(pattern, base, !spec.sequence());
    if (paths.size() > 1) {
      std::erase_if(
          paths, [&](const fs::path& path) { return sidecars.contains(path.lexically_normal()); });
    }
    if (paths.empty())
      return MakeInvalidArgumentError("files: no file matches '{}'", (base / pattern).string());
    for (const fs::path& path : paths) {
      const fs::path label =
          fs::path(pattern).is_absolute() ? path : path.lexically_proximate(base);
      if (!spec.sequence()) {
        sources.push_back({label, {path}});
        continue;
      }
      const auto [entry, is_new] = sequences.emplace(MakeSequenceLabel(label), sources.size());
      if (is_new) sources.push_back({.label = entry->first, .is_sequence = true});
      sources[entry->second].paths.push_back(path);
    }
  }
  return sources;
}

absl::StatusOr<Stacks> OpenSource(const Source& source, const ReadOptions& options) {
  if (!source.is_sequence) return OpenFile(source.paths[0], options);
  ONSET_ASSIGN_OR_RETURN(StackPtr first, OpenFrame(source.paths[0], options));
  return MakeStackList(JoinStacks(
      'T', std::ssize(source.paths), std::move(first),
      [paths = source.paths, options](int64_t index) { return OpenFrame(paths[index], options); }));
}

absl::StatusOr<ReadOptions> MakeReadOptions(const v1::ImportSpec& spec) {
  if (!spec.decimal().empty() && spec.decimal() != "." && spec.decimal() != ",") {
    return MakeInvalidArgumentError(R"(decimal: is "{}"; expected "." or ",")", spec.decimal());
  }
  ReadOptions options{
      .variables = {spec.variable().begin(), spec.variable().end()},
      .csv = {.decimal = spec.decimal()[0]},
      .time_column = spec.time_column(),
      .is_matrix = !spec.axes().empty() && absl::AsciiStrToUpper(spec.axes()) != "TC"};
  if (!spec.encoding().empty()) options.csv.encoding = spec.encoding();
  return options;
}

}  // namespace onset::files
