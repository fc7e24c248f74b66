// Change points in a sequence of noisy binary labels.
#pragma once

#include <vector>

namespace onset::statistics {

struct LabelledPosition {
  double position = 0;
  bool label = false;
};

// In a mixed segment both labels are equally likely.
enum class SegmentType { kFalse, kTrue, kMixed };

struct ChangePoint {
  SegmentType before = SegmentType::kFalse;
  SegmentType after = SegmentType::kFalse;
  // Two sample positions, which bracket every boundary whose likelihood is within a factor of 20 of
  // the maximum.
  double low = 0;
  double high = 0;
};

// The segmentation of maximum penalised likelihood, where a label in a pure segment is wrong with
// probability `error_rate`. Under the penalty no single label causes a change. `samples` and the
// result are sorted by position.
std::vector<ChangePoint> FindChangePoints(const std::vector<LabelledPosition>& samples,
                                          double error_rate);

// Merges the changes around each mixed segment that lies between different labels, or at an end.
// The merged change extends from before the new label's first occurrence to after the old label's
// last.
std::vector<ChangePoint> MergeMixedSegments(const std::vector<LabelledPosition>& samples,
                                            const std::vector<ChangePoint>& changes);

}  // namespace onset::statistics
