#include "workers/numerics/learning/ode/coordinates.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/status.h"
#include "workers/numerics/learning/ode/dependent_states.h"
#include "workers/numerics/linalg/decompositions.h"

// Here a linear map is a matrix whose rows are its outputs. Each acts on u = [x, p] - mean.
namespace onset::learning {
namespace {

// Over frames drawn as for training. Each matrix is a covariance of u.
struct Moments {
  int feature_count = 0;
  Vector mean;
  // About the mean; about each run's own mean; of the roughness; of the motion over a short time.
  Matrix total, within, rough, motion;
};

void AddOuterProduct(double weight, const Vector& v, Matrix& sum) {
  for (int i = 0; i < std::ssize(v); ++i) AddScaled(weight * v[i], v, sum.GetRow(i));
}

Vector SubtractVector(Vector a, const Vector& b) {
  AddScaled(-1, b, a);
  return a;
}

Vector ComputeMeanState(const Trajectory& run) {
  Vector mean(run.states.row_size());
  const int stride = 1 + run.frame_count() / 200;
  const int count = (run.frame_count() + stride - 1) / stride;
  for (int frame = 0; frame < run.frame_count(); frame += stride)
    AddScaled(1.0 / count, run.GetState(frame), mean);
  return mean;
}

Moments ComputeMoments(const Trajectories& runs, const DataSummary& summary) {
  const std::vector<FrameSample> draws = DrawFrames(runs, summary, 20000, Random(0));
  double count = 0;
  for (const FrameSample& draw : draws) count += draw.count;
  // Summing about one of the values keeps the variance of a constant exactly zero.
  const Vector origin = runs.front().GetInputs(0);
  const Matrix zero(static_cast<int>(origin.size()), static_cast<int>(origin.size()));
  Moments moments{static_cast<int>(summary.scale.size()), origin, zero, zero, zero, zero};
  for (const FrameSample& draw : draws) {
    AddScaled(draw.count / count, SubtractVector(runs[draw.run].GetInputs(draw.frame), origin),
              moments.mean);
  }
  std::vector<Vector> run_means;
  for (const Trajectory& run : runs) run_means.push_back(ComputeMeanState(run));
  const int radius = 1 + static_cast<int>(summary.correlation_lag / 4);
  for (const auto& [index, frame, repeats] : draws) {
    const Trajectory& run = runs[index];
    const double weight = repeats / count;
    AddOuterProduct(weight, SubtractVector(run.GetInputs(frame), moments.mean), moments.total);
    AddOuterProduct(weight, SubtractVector(run.GetState(frame), run_means[index]), moments.within);
    AddOuterProduct(weight, ComputeRoughness(run, frame), moments.rough);
    AddOuterProduct(weight,
                    SubtractVector(run.GetState(std::min(run.frame_count() - 1, frame + radius)),
                                   run.GetState(std::max(0, frame - radius))),
                    moments.motion);
  }
  return moments;
}

// The covariance of what `left` and `right` give.
Matrix MapCovariance(const Matrix& left, const Matrix& covariance, const Matrix& right) {
  return MultiplyMatrix(MultiplyMatrix(left, covariance), TransposeMatrix(right));
}

void AppendRow(Matrix& map, double factor, std::span<const double> row) {
  for (const double entry : row) map.values.push_back(factor * entry);
  ++map.row_count;
}

constexpr double kMinSignalToNoise = 1.5;

// Those of the variables from `first` to `end` that vary, each over its standard deviation. A
// feature must vary within runs, and by more than its roughness.
Matrix StandardizeVariables(const Moments& moments, int first, int end) {
  const Matrix identity = Matrix::MakeIdentity(moments.total.row_count);
  Matrix map(0, identity.column_count);
  for (int i = first; i < end; ++i) {
    // Features have single precision, so less than this is rounding.
    const double resolution = std::pow(1e-6 * moments.mean[i], 2);
    const bool varies =
        i < moments.feature_count
            ? moments.within(i, i) > kMinSignalToNoise * moments.rough(i, i) + resolution
            : moments.total(i, i) > 0;
    if (varies) AppendRow(map, 1 / std::sqrt(moments.total(i, i)), identity.GetRow(i));
  }
  return map;
}

Matrix StackRows(Matrix upper, const Matrix& lower) {
  for (int i = 0; i < lower.row_count; ++i) AppendRow(upper, 1, lower.GetRow(i));
  return upper;
}

// The principal components of what `map` gives whose variance is over `min_variance`, largest
// first. Each is multiplied by its variance to the power of `exponent`.
Matrix FindComponents(const Matrix& map, const Matrix& covariance, double min_variance,
                      double exponent) {
  Matrix kept(0, map.column_count);
  if (map.row_count == 0) return kept;
  const SymmetricEigensystem system =
      ComputeSymmetricEigensystem(MapCovariance(map, covariance, map));
  const Matrix rotated = MultiplyMatrix(system.vectors, map);
  for (int i = map.row_count - 1; i >= 0 && system.values[i] > min_variance; --i) {
    AppendRow(kept, std::pow(system.values[i], exponent), rotated.GetRow(i));
  }
  return kept;
}

Matrix WhitenMap(const Matrix& map, const Matrix& covariance) {
  return FindComponents(map, covariance, 1e-9, -0.5);
}

// The combinations of features that vary within runs by more than their roughness, by descending
// signal-to-noise ratio.
Matrix FindSignalSubspace(const Moments& moments) {
  constexpr int kMaxStates = 16;
  Matrix floor = moments.rough;
  for (int i = 0; i < moments.feature_count; ++i) floor(i, i) += 1e-6 * moments.total(i, i);
  const Matrix by_noise = WhitenMap(StandardizeVariables(moments, 0, moments.feature_count), floor);
  Matrix signal = FindComponents(by_noise, moments.within, kMinSignalToNoise, -0.5);
  signal.row_count = std::min(signal.row_count, kMaxStates);
  signal.values.resize(static_cast<size_t>(signal.row_count) * signal.column_count);
  return signal;
}

// The matrix that predicts u from what `map` gives, by least squares. It has a row for each of u.
Matrix FitRegression(const Matrix& map, const Matrix& covariance) {
  Matrix transposed = MultiplyMatrix(map, covariance);
  if (map.row_count > 0) Lu(MapCovariance(map, covariance, map)).Solve(transposed);
  return TransposeMatrix(transposed);
}

// The residual of u after its regression on the outputs of `map`.
Matrix ComputeRemainder(const Matrix& map, const Matrix& covariance) {
  Matrix remainder = Matrix::MakeIdentity(map.column_count);
  AddScaled(-1, MultiplyMatrix(FitRegression(map, covariance), map).values, remainder.values);
  return remainder;
}

// The standardized features if `signal` spans them all, and else its principal axes among them.
Matrix ConvertToFeatureUnits(const Matrix& signal, const Moments& moments) {
  Matrix standardized = StandardizeVariables(moments, 0, moments.feature_count);
  if (signal.row_count == standardized.row_count) return standardized;
  const Matrix projection = MultiplyMatrix(FitRegression(signal, moments.within), signal);
  return FindComponents(MultiplyMatrix(standardized, projection), moments.within, 1e-12, 0);
}

// Scales each of the standardized `parameters` by up to 4, by its correlation with the features.
Matrix ScaleParameters(const Matrix& parameters, const Moments& moments) {
  const Matrix correlations = MapCovariance(
      parameters, moments.total, StandardizeVariables(moments, 0, moments.feature_count));
  double strongest = 1e-9;
  for (int i = 0; i < parameters.row_count; ++i)
    strongest = std::max(strongest, ComputeNorm(correlations.GetRow(i)));
  Matrix scaled(0, parameters.column_count);
  for (int i = 0; i < parameters.row_count; ++i) {
    AppendRow(scaled, std::max(1.0, 4 * ComputeNorm(correlations.GetRow(i)) / strongest),
              parameters.GetRow(i));
  }
  return scaled;
}

// Removes the dependent states from `states`, and returns them.
Matrix ExtractDependentStates(const Trajectories& runs, const DataSummary& summary,
                              const Moments& moments, const Matrix& parameters, Matrix& states) {
  const Matrix variables = StackRows(states, parameters);
  Matrix samples(0, variables.row_count);
  for (const FrameSample& draw : DrawFrames(runs, summary, 2000, Random(0))) {
    AppendRow(samples, 1,
              MultiplyMatrix(variables,
                             SubtractVector(runs[draw.run].GetInputs(draw.frame), moments.mean)));
  }
  const Matrix within = MapCovariance(states, moments.within, states);
  Vector tolerance;
  for (int i = 0; i < states.row_count; ++i) {
    double noise = 0;
    for (int j = 0; j < moments.feature_count; ++j)
      noise = std::hypot(noise, states(i, j) * summary.noise[j]);
    const double size = std::sqrt(within(i, i));
    tolerance.push_back(std::min(0.1 * size, std::hypot(0.02 * size, 2 * noise)));
  }
  const std::vector<bool> is_dependent = FindDependentStates(samples, tolerance);
  Matrix free(0, states.column_count), dependent(0, states.column_count);
  for (int i = 0; i < states.row_count; ++i)
    AppendRow(is_dependent[i] ? dependent : free, 1, states.GetRow(i));
  states = std::move(free);
  return dependent;
}

// The affine map to the first `outputs` of `map`(u), with u measured from `centre`.
Matrix MakeAffineMap(const Matrix& map, const Vector& centre, int outputs) {
  Matrix affine(1 + map.column_count, outputs);
  for (int j = 0; j < outputs; ++j) {
    affine(0, j) = -ComputeDot(map.GetRow(j), centre);
    for (int i = 0; i < map.column_count; ++i) affine(1 + i, j) = map(j, i);
  }
  return affine;
}

// Where the inputs are zero.
Vector ChooseCentre(const Moments& moments, Scaling scaling) {
  Vector centre = moments.mean;
  for (int i = 0; i < std::ssize(centre); ++i) {
    // Powers of a variable that is far from zero would be nearly the same function.
    const bool near_zero = std::abs(centre[i]) < 20 * std::sqrt(moments.total(i, i));
    if (scaling == Scaling::kSeparate && near_zero) centre[i] = 0;
  }
  return centre;
}

Coordinates MakeUnscaledCoordinates(int feature_count, int size) {
  return {.encode = MakeAffineMap(Matrix::MakeIdentity(size), Vector(size), size),
          .observe = MakeAffineMap(Matrix::MakeIdentity(size), Vector(size), feature_count),
          .decode = MakeAffineMap(Matrix::MakeIdentity(feature_count), Vector(feature_count),
                                  feature_count),
          .decay = Vector(feature_count),
          .relaxation = Matrix(1 + size, feature_count)};
}

}  // namespace

LearnedField Coordinates::MakeField(std::vector<Matrix> layers, const Vector& rate_unit) const {
  Matrix to_rate = decode;
  Matrix to_decay = decode;
  for (int i = 0; i < state_count(); ++i) {
    for (double& entry : to_rate.GetRow(1 + i)) entry *= rate_unit[i];
    for (double& entry : to_decay.GetRow(1 + i)) entry *= -decay[i];
  }
  LearnedField field;
  field.layers = std::move(layers);
  field.layers.front() = ComposeAffine(encode, field.layers.front());
  field.layers.back() = ComposeAffine(field.layers.back(), to_rate);
  field.bypass = ComposeAffine(observe, to_decay);
  AddScaled(1, relaxation.values, field.bypass.values);
  return field;
}

absl::StatusOr<Coordinates> FitCoordinates(const Trajectories& runs, const DataSummary& summary,
                                           Scaling scaling) {
  const int feature_count = static_cast<int>(summary.scale.size());
  const int size = feature_count + static_cast<int>(runs.front().parameters.size());
  if (scaling == Scaling::kNone) return MakeUnscaledCoordinates(feature_count, size);

  const Moments moments = ComputeMoments(runs, summary);
  Matrix states = FindSignalSubspace(moments);
  if (states.row_count == 0) {
    return MakeFailedPreconditionError(
        "no feature changes smoothly from frame to frame: each is constant in time, or "
        "is noise, or moves too fast for the frame rate");
  }
  Matrix parameters = StandardizeVariables(moments, feature_count, size);
  const Matrix unexplained = ComputeRemainder(WhitenMap(parameters, moments.total), moments.total);
  const double rate = 4 / (summary.frame_interval * (4 + summary.correlation_lag));
  Matrix relaxation(size, size);
  if (states.row_count < feature_count) {
    AddScaled(-rate, MultiplyMatrix(ComputeRemainder(states, moments.within), unexplained).values,
              relaxation.values);
  }
  states = ConvertToFeatureUnits(states, moments);

  Matrix dependent(0, size);
  if (scaling == Scaling::kStandardize) {
    parameters = ScaleParameters(parameters, moments);
  } else {
    dependent = ExtractDependentStates(runs, summary, moments, parameters, states);
  }
  if (scaling == Scaling::kWhiten) {
    states = FindComponents(WhitenMap(MultiplyMatrix(states, unexplained), moments.total),
                            moments.motion, -1, 0);
    // Small inputs keep the network nearly linear in the parameters, so it interpolates across
    // gaps.
    parameters = WhitenMap(parameters, moments.total);
    for (double& entry : parameters.values) entry *= 0.3;
  }

  const Matrix inputs = StackRows(states, parameters);
  const Matrix outputs = StackRows(states, dependent);
  const Vector centre = ChooseCentre(moments, scaling);
  Vector decay(states.row_count);
  decay.resize(outputs.row_count, rate);
  return Coordinates{.encode = MakeAffineMap(inputs, centre, inputs.row_count),
                     .observe = MakeAffineMap(outputs, centre, outputs.row_count),
                     .decode = MakeAffineMap(FitRegression(outputs, moments.within),
                                             Vector(outputs.row_count), feature_count),
                     .decay = decay,
                     .relaxation = MakeAffineMap(relaxation, moments.mean, feature_count)};
}

}  // namespace onset::learning
