// Validates and resolves the keys common to `bifurcations` and `stability` steps.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/bifurcations.pb.h"
#include "onset/v1/result.pb.h"
#include "workers/numerics/continuation/equation_search.h"
#include "workers/numerics/model/reaction_system.h"

namespace onset {

template <typename Message>
using MessageList = google::protobuf::RepeatedPtrField<Message>;

// One scan along `axes` for each combination of the values in the key `at`.
struct ScanPlan {
  static constexpr int kMaxScans = 1000;
  static constexpr int kMaxVariables = 300;

  // `vary` may be empty. Names match case-insensitively if the match is unique.
  static absl::StatusOr<ScanPlan> Create(std::vector<std::string> variables,
                                         std::vector<std::string> parameters,
                                         const MessageList<v1::NamedNumbers>& vary,
                                         const MessageList<v1::NamedNumbers>& at);

  int CountScans() const;
  // Returns `defaults` with the values of `scan` set. The last entry of `at` varies fastest.
  Vector GetParameters(int scan, Vector defaults) const;
  // Whether `vary` or `at` names it.
  bool HasParameter(int parameter) const;
  bool IsOnScan(int scan, const v1::BifurcationPoint& point) const;
  // The value of the first varied parameter.
  double GetPosition(const v1::BifurcationPoint& point) const {
    return point.parameters(axes[0].parameter).value();
  }

  std::vector<std::string> variables;
  std::vector<std::string> parameters;
  std::vector<continuation::Axis> axes;
  // The indices of the parameters in `at`, and the values of each.
  std::vector<int> scanned;
  std::vector<Vector> values;
  // Each scan follows one recording in time. The parameters are "time" and, for several runs,
  // "run".
  bool is_along_time = false;
};

// The problem has the default parameters of `system`, which must outlive it.
absl::StatusOr<continuation::ContinuationProblem> MakeContinuationProblem(
    const ReactionSystem& system, const ScanPlan& plan,
    const MessageList<v1::NamedNumbers>& bounds);

absl::StatusOr<continuation::ExactOptions> MakeExactOptions(
    const MessageList<v1::NamedNumber>& start, const ScanPlan& plan);

bool ShouldFollowCycles(const v1::BifurcationsSpec& spec, const ScanPlan& plan);

}  // namespace onset
