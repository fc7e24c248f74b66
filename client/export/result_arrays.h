// The arrays of a result, as they are exported.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/wire/arrays.h"
#include "workers/formats/writers.h"

namespace onset::files {

// `source` and `result` must outlive this and the arrays that it gives.
class ResultArrays {
 public:
  ResultArrays(ResultSource& source, const v1::Result& result, std::optional<int64_t> run)
      : source_(source), result_(result), run_(run) {}

  // The names of the arrays that this type of result can have, with the main array first.
  std::vector<std::string> ListNames() const;

  // Stacks the stored arrays called `name` along a first axis, usually the run index. Shorter
  // arrays are padded with NaN, which converts integers to floats.
  absl::StatusOr<OutputArray> GetArray(const std::string& name) const;

  // The metadata arrays: parameters, channel or feature names, and spacing.
  std::vector<OutputArray> GetLabels() const;

 private:
  absl::StatusOr<OutputArray> GetFrames() const;
  absl::StatusOr<OutputArray> GetTimes() const;
  absl::StatusOr<OutputArray> GetStoredArray(const std::string& name) const;
  // The frame count of each exported run.
  Shape GetRunLengths() const;

  ResultSource& source_;
  const v1::Result& result_;
  std::optional<int64_t> run_;
};

// `array`, with its elements cast to `element`, which is float32 or float64.
OutputArray CastToFloats(OutputArray array, Element element);

}  // namespace onset::files
