#include "workers/numerics/inverse/pinn/trainer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/status.h"
#include "workers/numerics/execution/denormals.h"
#include "workers/numerics/inverse/weak_form.h"
#include "workers/numerics/linalg/decompositions.h"
#include "workers/numerics/linalg/fft.h"
#include "workers/numerics/solvers/adam.h"
#include "workers/numerics/solvers/lbfgs.h"

namespace onset::inverse {
namespace {

// L-BFGS discards its history between rounds, so its rounds are longer.
constexpr int kLbfgsRoundEpochs = 600;
constexpr int kAdamRoundEpochs = 100;
// L-BFGS iterations on the data loss alone.
constexpr int kPretrainingSteps = 150;
// The total weight of the edge pixels, relative to that of all pixels. The paper uses 1.
constexpr double kBoundaryWeight = 0.1;

// amplitude·sin(kx·x + ky·y + phase), in pixels from the centre.
struct PlaneWave {
  double kx = 0;
  double ky = 0;
  double phase = 0;
  double amplitude = 0;
};

// Matching pursuit: each wave is the strongest in the residual of the earlier ones.
std::vector<PlaneWave> FindStrongestWaves(Matrix image, int count) {
  constexpr int kSide = 256;
  Fft2d fft(kSide, kSide);
  std::vector<PlaneWave> waves;
  while (std::ssize(waves) < count) {
    std::ranges::fill(fft.values(), 0);
    for (int y = 0; y < image.row_count; ++y)
      std::ranges::copy(image.GetRow(y), &fft.values()[y * kSide]);
    fft.RunForward();
    const auto peak =
        std::ranges::max_element(fft.values(), {}, [](auto z) { return std::norm(z); });
    const auto [row, column] = std::div(static_cast<int>(peak - fft.values().begin()), kSide);
    PlaneWave wave = {.kx = 2 * std::numbers::pi * GetSignedFrequency(column, kSide) / kSide,
                      .ky = 2 * std::numbers::pi * GetSignedFrequency(row, kSide) / kSide,
                      .phase = std::arg(*peak) + std::numbers::pi / 2};
    Matrix shape(image.row_count, image.column_count);
    for (int y = 0; y < image.row_count; ++y) {
      for (int x = 0; x < image.column_count; ++x)
        shape(y, x) = std::sin(wave.kx * x + wave.ky * y + wave.phase);
    }
    wave.amplitude =
        ComputeDot(shape.values, image.values) / ComputeDot(shape.values, shape.values);
    AddScaled(-wave.amplitude, shape.values, image.values);
    wave.phase = std::remainder(
        wave.phase + wave.kx * (image.column_count - 1) / 2 + wave.ky * (image.row_count - 1) / 2,
        2 * std::numbers::pi);
    waves.push_back(wave);
  }
  return waves;
}

// Glorot's uniform initialisation, with biases of 0.
std::vector<float> DrawWeights(const Architecture& architecture, Random& random) {
  std::vector<float> weights(architecture.weight_count());
  for (int layer = 0; layer < architecture.layer_count(); ++layer) {
    const int inputs = architecture.CountInputs(layer);
    const int outputs = architecture.CountOutputs(layer);
    const double bound = std::sqrt(6.0 / (inputs + outputs));
    for (int i = 1; i <= inputs; ++i) {
      std::generate_n(architecture.GetLayer(layer, weights.data())[i], outputs,
                      [&] { return random.DrawUniform(-bound, bound); });
    }
  }
  return weights;
}

// Fits the sines to `field`, and initialises each unit of the next layer near a multiple of their
// sum.
void InitializeFromField(const Architecture& architecture, const Tile& tile, const Field& field,
                         Random& random, TileNetwork& network) {
  for (int v = 0; v < field.row_count(); ++v) {
    network.offsets[v] = ComputeMoments(field.GetRow(v)).mean;
    network.scales[v] = tile.ComputeScale(field, v);
  }
  const int observed = tile.FindObservedVariable();
  Matrix image = GetChannel(field, observed);
  for (double& value : image.values)
    value = (value - network.offsets[observed]) / network.scales[observed];
  const std::vector<PlaneWave> waves = FindStrongestWaves(image, architecture.CountOutputs(0));
  const neural::Block sines = architecture.GetLayer(0, network.weights.data());
  const neural::Block next = architecture.GetLayer(1, network.weights.data());
  Vector gains(architecture.CountOutputs(1));
  for (double& gain : gains) gain = 0.3 * random.DrawNormal();
  for (size_t j = 0; j < gains.size(); ++j) next[0][j] = 0.3 * random.DrawNormal();
  for (size_t i = 0; i < waves.size(); ++i) {
    sines[0][i] = waves[i].phase;
    sines[1][i] = waves[i].kx * architecture.length;
    sines[2][i] = waves[i].ky * architecture.length;
    for (size_t j = 0; j < gains.size(); ++j) {
      next[i + 1][j] = (gains[j] + 0.1 * random.DrawNormal()) * waves[i].amplitude;
    }
  }
}

// The paper initialises every unknown to 0, and a divisor to 1.
Vector MakePaperUnknowns(const Problem& problem, const PinnOptions& options) {
  const SteadyEquations& equations = problem.equations;
  Vector unknowns(equations.unknown_count(), 1);
  for (int j = 0; j < equations.unknown_count(); ++j) {
    const auto guess = options.guesses.find(j);
    unknowns[j] = guess == options.guesses.end() ? 0 : guess->second;
    const Vector parameters = equations.InsertUnknowns(problem.tiles[0].parameters, unknowns);
    Vector rates(equations.variable_count());
    equations.system().Evaluate(Vector(rates.size(), 0.5), parameters, rates);
    if (!std::isfinite(ComputeNorm(rates) +
                       ComputeNorm(equations.system().ComputeDiffusion(parameters))))
      unknowns[j] = 1;
  }
  return unknowns;
}

// Every pixel that has data or equations, with the weights of means over all the tiles.
std::vector<Collocation> ListPoints(const Tile& tile, double boundary_weight, int tile_count) {
  const auto [top, left, height, width] = tile.window;
  const Vector coverage = ConvolveImage(tile.equation_mask, width, Vector(3, 1)).values;
  std::vector<Collocation> points;
  for (int pixel = 0; pixel < tile.pixel_count(); ++pixel) {
    const auto [row, column] = std::div(pixel, width);
    const bool edge = row == 0 || column == 0 || row == height - 1 || column == width - 1;
    if (coverage[pixel] > 0) points.push_back({.pixel = pixel, .boundary = edge ? 1.F : 0.F});
  }
  const auto edges = std::ranges::count(points, 1.F, &Collocation::boundary);
  for (Collocation& point : points) {
    point.data = point.residual = 1.0 / (points.size() * tile_count);
    if (edges > 0) point.boundary *= boundary_weight / (edges * tile_count);
  }
  return points;
}

// The optimisation variables are the weights of all networks, then coordinates of the unknowns.
class Trainer {
 public:
  Trainer(const Problem& problem, const PinnOptions& options, PinnState& state)
      : options_(options),
        state_(state),
        architecture_(MakeArchitecture(options, problem.equations.variable_count())),
        network_size_(architecture_.weight_count()),
        unknown_offset_(network_size_ * std::ssize(problem.tiles)),
        weights_(unknown_offset_ + std::ssize(state.unknowns)),
        gradient_(unknown_offset_ + std::ssize(state.unknowns)),
        network_(architecture_),
        axes_(Matrix::MakeIdentity(state.unknowns.size())) {
    for (size_t t = 0; t < problem.tiles.size(); ++t) {
      const Tile& tile = problem.tiles[t];
      losses_.emplace_back(problem.equations, tile, state.networks[t], !options.paper);
      points_.push_back(
          ListPoints(tile, options.paper ? 1 : kBoundaryWeight, problem.tiles.size()));
      targets_.push_back(&tile.data);
      std::ranges::copy(state.networks[t].weights, &weights_.values()[t * network_size_]);
    }
  }

  // Fits the networks to the data, and to `fields` where there are none.
  bool PretrainNetworks(std::vector<Field> fields, const Progress& progress) {
    for (size_t t = 0; t < fields.size(); ++t) {
      const Vector& data = targets_[t]->values;
      for (size_t i = 0; i < data.size(); ++i) {
        if (!std::isnan(data[i])) fields[t].values[i] = data[i];
      }
      targets_[t] = &fields[t];
    }
    const bool finished = MinimizeLoss(kPretrainingSteps, 0, progress);
    StoreState();
    return finished;
  }

  bool RunLbfgsRound(int epoch_count, const Progress& progress) {
    // Along these axes, the loss has unit curvature in the unknowns.
    const int count = std::ssize(state_.unknowns);
    const Matrix curvature =
        EvaluateLoss(points_, options_.residual_weight, /*with_curvature=*/true).curvature;
    Vector sizes;
    for (int j = 0; j < count; ++j)
      sizes.push_back(curvature(j, j) > 0 ? 1 / std::sqrt(curvature(j, j)) : 0);
    const SymmetricEigensystem eigen = ComputeSymmetricEigensystem(ScaleMatrix(curvature, sizes));
    for (int k = 0; k < count; ++k) {
      const double length = 1 / std::sqrt(std::max(eigen.values[k], 1e-7));
      for (int j = 0; j < count; ++j) axes_(k, j) = length * eigen.vectors(k, j) * sizes[j];
    }
    return MinimizeLoss(epoch_count, options_.residual_weight, progress);
  }

  // Each epoch partitions the pixels into batches, with the edge pixels evenly distributed.
  bool RunAdamRound(int epoch_count, const Random& random, const Progress& progress) {
    const size_t largest = std::ranges::max(points_, {}, &std::vector<Collocation>::size).size();
    const int steps = (largest + options_.batch - 1) / options_.batch;
    state_.mean.resize(weights_.values().size());
    state_.mean_square.resize(weights_.values().size());
    for (int epoch = state_.epoch(); epoch < state_.epoch() + epoch_count; ++epoch) {
      if (!progress(1.0 * (epoch - state_.epoch()) / epoch_count)) return false;
      std::vector<PointSets> batches(steps, PointSets(points_.size()));
      for (size_t t = 0; t < points_.size(); ++t)
        FillBatches(t, random.Fork(epoch).Fork(t), batches);
      for (int step = 0; step < steps; ++step) {
        EvaluateLoss(batches[step], options_.residual_weight);
        solvers::TakeAdamStep({static_cast<float>(options_.learning_rate)},
                              epoch * steps + step + 1, gradient_.values(), state_.mean,
                              state_.mean_square, weights_.values());
      }
    }
    return true;
  }

  Losses ComputeLosses() { return EvaluateLoss(points_, options_.residual_weight).losses; }

  void StoreState() {
    state_.unknowns = GetUnknowns();
    std::ranges::fill(weights_.values().subspan(unknown_offset_), 0);
    for (size_t t = 0; t < state_.networks.size(); ++t) {
      std::ranges::copy(weights_.values().subspan(t * network_size_, network_size_),
                        state_.networks[t].weights.begin());
    }
  }

 private:
  // One set for each tile.
  using PointSets = std::vector<std::vector<Collocation>>;

  Vector GetUnknowns() const {
    Vector unknowns = state_.unknowns;
    for (int k = 0; k < axes_.row_count; ++k)
      AddScaled(weights_.values()[unknown_offset_ + k], axes_.GetRow(k), unknowns);
    return unknowns;
  }

  LossGradient EvaluateLoss(const PointSets& points, double residual_weight,
                            bool with_curvature = false) {
    const Vector unknowns = GetUnknowns();
    LossGradient sum = {.gradient = Vector(unknowns.size())};
    if (with_curvature) sum.curvature = Matrix(unknowns.size(), unknowns.size());
    std::ranges::fill(gradient_.values(), 0);
    for (size_t t = 0; t < points.size(); ++t) {
      network_.SetWeights(&weights_.values()[t * network_size_]);
      losses_[t].AddPoints(points[t], *targets_[t], unknowns, residual_weight, network_,
                           &gradient_.values()[t * network_size_], sum);
    }
    std::ranges::copy(MultiplyMatrix(axes_, sum.gradient), &gradient_.values()[unknown_offset_]);
    return sum;
  }

  bool MinimizeLoss(int iterations, double residual_weight, const Progress& progress) {
    Vector point(weights_.values().begin(), weights_.values().end());
    const auto objective = [&](const Vector& at, Vector& gradient) {
      std::ranges::copy(at, weights_.values().begin());
      const Losses losses = EvaluateLoss(points_, residual_weight).losses;
      std::ranges::copy(gradient_.values(), gradient.begin());
      return losses.ComputeTotal(residual_weight);
    };
    const solvers::LbfgsSummary summary = solvers::MinimizeByLbfgs(
        {.max_iterations = iterations, .progress = progress}, objective, point);
    std::ranges::copy(point, weights_.values().begin());
    return summary.reason != solvers::TerminationReason::kCancelled;
  }

  void FillBatches(size_t tile, Random random, std::vector<PointSets>& batches) const {
    const float count = batches.size();
    std::vector<Collocation> points = points_[tile];
    random.ShuffleItems(points);
    size_t edges = 0;
    for (size_t i = 0; i < points.size(); ++i) {
      const auto [pixel, data, residual, boundary] = points[i];
      batches[i % batches.size()][tile].push_back({pixel, count * data, count * residual, 0});
      if (boundary > 0)
        batches[edges++ % batches.size()][tile].push_back({pixel, 0, 0, count * boundary});
    }
  }

  const PinnOptions& options_;
  PinnState& state_;
  const Architecture architecture_;
  // The number of weights in each network, and in all.
  const int64_t network_size_;
  const int64_t unknown_offset_;
  Weights weights_;
  Weights gradient_;
  FieldNetwork network_;
  // The unknowns are those of the state, plus each coordinate times its row of this.
  Matrix axes_;
  std::vector<PinnLoss> losses_;
  PointSets points_;
  std::vector<const Field*> targets_;
};

}  // namespace

Architecture MakeArchitecture(const PinnOptions& options, int variable_count) {
  // Inputs of about unit variance give the frequencies and the phases similar gradients.
  constexpr double kLength = 16;
  return {.hidden = options.hidden,
          .first_unit = options.paper ? Unit::kTanh : Unit::kSine,
          .output_count = variable_count,
          .length = options.paper ? 1 : kLength};
}

absl::StatusOr<PinnState> InitializePinn(const Problem& problem, const PinnOptions& options,
                                         const Random& random, const Progress& progress) {
  const int variable_count = problem.equations.variable_count();
  const Architecture architecture = MakeArchitecture(options, variable_count);
  Random stream = random.Fork("weights");
  PinnState state;
  for (const Tile& tile : problem.tiles) {
    state.networks.push_back({.pattern = tile.pattern,
                              .window = tile.window,
                              .offsets = Vector(variable_count),
                              .scales = Vector(variable_count, 1),
                              .weights = DrawWeights(architecture, stream)});
  }
  if (options.paper) {
    state.unknowns = MakePaperUnknowns(problem, options);
    return state;
  }
  const Problem excerpt = MakeExcerpt(problem);
  ONSET_ASSIGN_OR_RETURN(
      const std::vector<Estimate> starts,
      FindInitialEstimates(excerpt, {.guesses = options.guesses, .progress = progress}, random));
  if (starts.empty())
    return MakeFailedPreconditionError(
        "the equations were not finite for any parameters tried; expected finite rates at the "
        "data's values");
  state.unknowns = starts[0].unknowns;
  std::vector<Field> fields = ExtendFields(excerpt, starts[0], problem);
  for (size_t t = 0; t < fields.size(); ++t) {
    InitializeFromField(architecture, problem.tiles[t], fields[t], stream, state.networks[t]);
  }
  [[maybe_unused]] const ScopedDenormalFlush flush;
  if (!Trainer(problem, options, state).PretrainNetworks(std::move(fields), progress))
    return absl::CancelledError();
  return state;
}

absl::Status TrainPinn(const Problem& problem, const PinnOptions& options, const Random& random,
                       const Progress& progress, const std::function<absl::Status()>& save,
                       PinnState& state) {
  while (state.epoch() < options.epochs) {
    [[maybe_unused]] const ScopedDenormalFlush flush;
    const int first = state.epoch();
    const int epoch_count =
        std::min(options.paper ? kAdamRoundEpochs : kLbfgsRoundEpochs, options.epochs - first);
    const Progress round_progress = [&](double done) {
      return progress((first + done * epoch_count) / options.epochs);
    };
    Trainer trainer(problem, options, state);
    const bool finished =
        options.paper ? trainer.RunAdamRound(epoch_count, random.Fork("batches"), round_progress)
                      : trainer.RunLbfgsRound(epoch_count, round_progress);
    if (!finished) return absl::CancelledError();
    trainer.StoreState();
    const Losses losses = trainer.ComputeLosses();
    if (!std::isfinite(losses.ComputeTotal(1))) {
      return MakeFailedPreconditionError(
          "the loss is {} at epoch {}; expected a finite value: {}", losses.ComputeTotal(1),
          first + epoch_count,
          options.paper ? "try a lower learning_rate, or other values in `start`"
                        : "the network's values are outside the formulas' domain");
    }
    state.history.push_back({first + epoch_count, losses});
    ONSET_RETURN_IF_ERROR(save());
  }
  return absl::OkStatus();
}

}  // namespace onset::inverse
