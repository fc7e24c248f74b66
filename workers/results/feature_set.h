// A result of type "features", read into memory.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/feature_set.pb.h"
#include "proto/wire/arrays.h"

namespace onset {

struct FeatureRun {
  // One for each of FeatureSet::parameters.
  std::vector<double> parameters;
  // (time), in the dataset's unit.
  std::vector<double> times;
  // (time, feature). Finite, unless the run has a `failure`; then it may also have no rows.
  Array<float> values;
  std::string failure;
};

struct FeatureSet {
  std::vector<std::string> labels;
  std::vector<std::string> parameters;
  std::vector<FeatureRun> runs;
};

// The detail of `features`, which may be a JobMetadata result. Any other result type is an
// InvalidArgumentError.
absl::StatusOr<v1::FeaturesInfo> GetFeaturesInfo(const v1::Result& features);

// Visits every run in order, with one in memory at a time.
absl::Status ForEachFeatureRun(
    ResultSource& source, const v1::Result& features,
    const std::function<absl::Status(int64_t index, FeatureRun& run)>& visit);

// Requires 0 <= `index` < features.runs().rows_size().
absl::StatusOr<FeatureRun> LoadFeatureRun(ResultSource& source, const v1::Result& features,
                                          int64_t index);

absl::StatusOr<FeatureSet> LoadFeatureSet(ResultSource& source, const v1::Result& features);

}  // namespace onset
