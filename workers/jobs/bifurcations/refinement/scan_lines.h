// Translates the scans of a search for refinement.
#pragma once

#include <vector>

#include "onset/v1/result.pb.h"
#include "workers/jobs/bifurcations/plan.h"
#include "workers/numerics/validation/refinement/windows.h"
#include "workers/results/model/model.h"

namespace onset {

class ScanLines {
 public:
  // Both arguments must outlive this object. `model` is the one before refinement.
  ScanLines(const ScanPlan& plan, const Model& model);

  const ScanPlan& plan() const { return plan_; }
  const Model& model() const { return model_; }
  const refinement::ScanRanges& ranges() const { return ranges_; }

  // All parameters of `scan`, with the varied one at `position`.
  Vector GetParameters(int scan, double position) const;
  refinement::ScanPoint MakeScanPoint(const v1::BifurcationPoint& point) const;

  // refinement::ChooseWindows for each scan of the result `search`, as (scan, window).
  std::vector<std::pair<int, refinement::Window>> ListWindows(const v1::Result& search,
                                                              double margin, bool with_gaps) const;

 private:
  const ScanPlan& plan_;
  const Model& model_;
  Vector medians_;
  refinement::ScanRanges ranges_;
};

}  // namespace onset
