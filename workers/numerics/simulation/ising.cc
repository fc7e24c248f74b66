#include "workers/numerics/simulation/ising.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/status.h"

namespace onset::simulation {
namespace {

class Spins {
 public:
  Spins(const Array<float>& initial_state, Boundary boundary, double coupling_over_temperature)
      : height_(initial_state.shape[1]),
        width_(initial_state.shape[2]),
        is_periodic_(boundary == Boundary::kPeriodic) {
    for (const float value : initial_state.values) spins_.push_back(value < 0 ? -1 : 1);
    for (int field = -4; field <= 4; ++field) {
      up_thresholds_[field + 4] = 0x1p24 / (1 + std::exp(-2 * coupling_over_temperature * field));
    }
  }

  const std::vector<float>& values() const { return spins_; }

  // `bits` holds the row and the column (20 bits each) and a uniform variate (24 bits).
  void UpdateSpin(uint64_t bits) {
    const auto row = static_cast<int64_t>((bits >> 44) * height_ >> 20);
    const auto column = static_cast<int64_t>((bits >> 24 & 0xfffff) * width_ >> 20);
    float* const spin = &spins_[row * width_ + column];
    const float field =
        SumNeighbours(spin, column, width_, 1) + SumNeighbours(spin, row, height_, width_);
    const bool up =
        static_cast<float>(bits & 0xffffff) < up_thresholds_[static_cast<int>(field) + 4];
    *spin = static_cast<float>(2 * up - 1);
  }

 private:
  // The sum of the two spins on either side, along an axis of `length` spins `stride` apart.
  float SumNeighbours(const float* spin, int64_t position, int64_t length, int64_t stride) const {
    const int64_t across = (length - 1) * stride;
    const bool wraps = is_periodic_ && length > 1;
    const float before = position > 0 ? spin[-stride] : wraps ? spin[across] : 0;
    return before + (position + 1 < length ? spin[stride] : wraps ? spin[-across] : 0);
  }

  int64_t height_;
  int64_t width_;
  bool is_periodic_;
  std::vector<float> spins_;
  // By the neighbours' sum plus 4, out of 2^24.
  std::array<float, 9> up_thresholds_{};
};

}  // namespace

absl::StatusOr<Summary> SimulateIsing(double temperature, double coupling,
                                      const Array<float>& initial_state, const Options& options,
                                      Random random, const FrameVisitor& visit) {
  if (!(temperature > 0))
    return MakeInvalidArgumentError("temperature is {}; expected > 0", temperature);
  constexpr int64_t kUpdatesPerReport = 1 << 18;
  Spins spins(initial_state, options.boundary, coupling / temperature);
  const auto count = static_cast<double>(initial_state.values.size());
  const double total = options.duration * count;
  Summary summary = {.frame_count = options.frame_count,
                     .time = options.duration,
                     .means = Array<float>({options.frame_count, 1})};
  for (int64_t frame = 0, update_count = 0; frame < options.frame_count; ++frame) {
    for (const int64_t frame_end = std::llround(total * frame / (options.frame_count - 1));
         update_count < frame_end;) {
      spins.UpdateSpin(random.DrawBits());
      ++update_count;
      if (update_count % kUpdatesPerReport == 0 && !options.progress(update_count / total)) {
        return absl::CancelledError("the simulation was cancelled");
      }
    }
    summary.means.values[frame] =
        std::reduce(spins.values().begin(), spins.values().end(), 0.0) / count;
    if (visit) ONSET_RETURN_IF_ERROR(visit(frame, spins.values()));
  }
  summary.step_count = std::llround(options.duration);
  summary.last_frame = Array<float>(initial_state.shape, spins.values());
  return summary;
}

}  // namespace onset::simulation
