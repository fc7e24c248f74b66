#include "workers/numerics/inverse/design/growth.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "workers/numerics/simulation/simulator.h"

namespace onset::inverse {
namespace {

// Patterns order within a few hundred diffusion times, unless they are very close to their onset.
constexpr double kDiffusionTimes = 300;
// The simulation's maximum side in pixels, and its minimum number of pixels per wavelength.
constexpr int kMaxSide = 80;
constexpr double kMinResolution = 12;

// The part of `field` around `window`, binned by `factor`.
Field ExtractSample(const Field& field, const Window& window, int factor) {
  const auto span = [&](int size, int centre) {
    const int length = std::min(size, kMaxSide * factor);
    return std::pair(std::clamp(centre - length / 2, 0, size - length), length);
  };
  const auto [top, height] = span(field.shape[1], window.top + window.height / 2);
  const auto [left, width] = span(field.shape[2], window.left + window.width / 2);
  return BinField(CropField(field, {top, left, height, width}), factor);
}

absl::Status CompareWithSample(const Field& sample, int factor, Reproduction& reproduction) {
  reproduction.simulated_texture = {};
  reproduction.simulated_amplitude = reproduction.scattering_distance = kHidden;
  if (reproduction.simulated.values.empty()) return absl::OkStatus();
  const Matrix image = GetChannel(reproduction.simulated, reproduction.variable);
  reproduction.simulated_amplitude = ComputeMoments(image.values).deviation;
  if (reproduction.simulated_amplitude > 1e-3 * reproduction.fitted_amplitude) {
    reproduction.simulated_texture = MeasureTexture(image);
    reproduction.simulated_texture.wavelength *= factor;
  }
  ONSET_ASSIGN_OR_RETURN(
      reproduction.scattering_distance,
      ComputeScatteringDistance(GetChannel(sample, reproduction.variable), image));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<Field>> GrowPattern(const ReactionSystem& system,
                                                 const Vector& parameters,
                                                 const Field& initial_state,
                                                 const GrowthOptions& options) {
  // Only the steady state matters, so stability alone limits the time step.
  simulation::Options run = {.spacing = options.spacing,
                             .boundary = options.boundary,
                             .frame_count = 21,
                             .method = simulation::Method::kEuler,
                             .tolerance = 0.1,
                             .steady_tolerance = 0.02};
  const double step = simulation::ComputeStableStep(system, parameters, {}, initial_state.shape[1],
                                                    initial_state.shape[2], run);
  run.duration = std::min(options.duration, options.max_steps * step);
  if (!(run.duration > 0 && std::isfinite(run.duration))) return std::optional<Field>();
  // A stiff reaction can shorten the steps without limit. Progress reports are about 100 steps
  // apart.
  double reports_left = options.max_steps / 25;
  run.progress = [&](double done) { return options.progress(done) && --reports_left > 0; };
  const absl::StatusOr<simulation::Summary> summary = simulation::SimulateSystem(
      system, parameters,
      {initial_state.shape, {initial_state.values.begin(), initial_state.values.end()}}, run);
  if (reports_left <= 0) return std::optional<Field>();
  ONSET_RETURN_IF_ERROR(summary.status());
  if (summary->termination_reason != simulation::TerminationReason::kFinished &&
      summary->termination_reason != simulation::TerminationReason::kSteady) {
    return std::optional<Field>();
  }
  return std::optional(Field(
      initial_state.shape, {summary->last_frame.values.begin(), summary->last_frame.values.end()}));
}

Field MakeNoisyField(std::span<const Moments> levels, int height, int width, Random random) {
  Field field({std::ssize(levels), height, width});
  for (int v = 0; v < field.row_count(); ++v) {
    for (double& value : field.GetRow(v))
      value = levels[v].mean + levels[v].deviation * random.DrawNormal();
  }
  return field;
}

double ComputeDiffusionTime(const ReactionSystem& system, const Vector& parameters,
                            double wavenumber) {
  Vector diffusion = system.ComputeDiffusion(parameters);
  std::erase(diffusion, 0.0);
  return diffusion.empty() ? 0 : 1 / (std::ranges::min(diffusion) * wavenumber * wavenumber);
}

bool Reproduction::HasSameWavelength() const {
  return std::abs(simulated_texture.wavelength / fitted_texture.wavelength - 1) < 0.15;
}

bool Reproduction::HasSameAmplitude() const {
  return std::abs(simulated_amplitude / fitted_amplitude - 1) < 0.25;
}

absl::StatusOr<Reproduction> ReproducePattern(const SteadyEquations& equations, const Tile& tile,
                                              const Field& fitted, std::span<const double> unknowns,
                                              Boundary boundary, const Random& random,
                                              const Progress& progress) {
  const Vector parameters = equations.InsertUnknowns(tile.parameters, unknowns);
  const int factor =
      std::clamp<int>(2 * std::numbers::pi / tile.wavenumber / kMinResolution, 1,
                      std::min(fitted.shape[1], fitted.shape[2]) / Problem::kMinSide);
  Field sample = ExtractSample(fitted, tile.window, factor);
  Reproduction result = {.spacing = equations.spacing() * factor,
                         .variable = tile.FindObservedVariable()};
  result.fitted_texture = MeasureTexture(GetChannel(sample, result.variable));
  result.fitted_texture.wavelength *= factor;
  result.fitted_amplitude = ComputeMoments(sample.GetRow(result.variable)).deviation;

  std::vector<Moments> levels;
  Field filled = sample;
  for (int v = 0; v < sample.row_count(); ++v) {
    levels.emplace_back(ComputeMoments(sample.GetRow(v))).deviation *= 0.1;
    std::ranges::copy(FillHiddenPixels(GetChannel(sample, v)).values, filled.GetRow(v).begin());
  }
  const GrowthOptions options = {
      .spacing = result.spacing,
      .boundary = sample.shape == fitted.shape ? boundary : Boundary::kReflect,
      .duration = kDiffusionTimes * ComputeDiffusionTime(equations.system(), parameters,
                                                         tile.wavenumber / equations.spacing()),
      .progress = progress};
  for (const bool from_fit : {false, true}) {
    result.is_from_fit = from_fit;
    const Field initial_state =
        from_fit ? filled : MakeNoisyField(levels, sample.shape[1], sample.shape[2], random);
    ONSET_ASSIGN_OR_RETURN(auto grown,
                           GrowPattern(equations.system(), parameters, initial_state, options));
    result.simulated = std::move(grown).value_or(Field());
    ONSET_RETURN_IF_ERROR(CompareWithSample(sample, factor, result));
    if (result.IsMatch()) break;
  }
  return result;
}

}  // namespace onset::inverse
