#include "workers/numerics/classify/svm.h"

#include <svm.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "workers/numerics/classify/scores.h"
#include "workers/numerics/execution/parallel.h"

namespace onset {
namespace {

constexpr int kTuningFolds = 3;
constexpr size_t kMaxTuningSamples = 1500;
// Training takes time as the square of its samples, or worse.
constexpr int64_t kMaxTrainingSamples = 4000;

struct Hyperparameters {
  double penalty = 1;
  // gamma times the number of inputs that vary.
  double scaled_gamma = 1;
};

// Smoothest first.
constexpr std::array<Hyperparameters, 6> kCandidates = {
    {{1, 1}, {20, 1}, {400, 1}, {1, 8}, {20, 8}, {400, 8}}};

// Some rows of the inputs, by index.
using Rows = std::vector<int>;

// Gives rows in libsvm's form, standardised by the training rows. Constant inputs are dropped.
class Standardizer {
 public:
  Standardizer(const Matrix& inputs, const Rows& training) : inputs_(inputs) {
    const auto count = static_cast<double>(training.size());
    for (int column = 0; column < inputs.column_count; ++column) {
      double mean = 0;
      double variance = 0;
      for (const int row : training) mean += inputs(row, column) / count;
      for (const int row : training) variance += std::pow(inputs(row, column) - mean, 2) / count;
      if (std::sqrt(variance) <= 1e-10 * std::abs(mean)) continue;
      varying_.push_back({column, mean, std::sqrt(variance)});
    }
  }

  double varying_count() const { return static_cast<double>(varying_.size()); }

  std::vector<svm_node> MakeNodes(int row) const {
    std::vector<svm_node> nodes;
    nodes.reserve(varying_.size() + 1);
    for (const auto& [column, mean, deviation] : varying_) {
      nodes.push_back({column + 1, (inputs_(row, column) - mean) / deviation});
    }
    nodes.push_back({-1, 0});
    return nodes;
  }

 private:
  struct Input {
    int column;
    double mean;
    double deviation;
  };

  const Matrix& inputs_;
  std::vector<Input> varying_;
};

// About kMaxTrainingSamples of `rows` at most, in proportion to the classes, but with up to
// kMinClassSize of a rare class.
Rows SubsampleRows(Rows rows, std::span<const int> labels, Random random) {
  constexpr int64_t kMinClassSize = 50;
  const int64_t total = std::ssize(rows);
  if (total <= kMaxTrainingSamples) return rows;
  std::vector<int64_t> quotas(std::ranges::max(labels) + 1);
  for (const int row : rows) ++quotas[labels[row]];
  for (int64_t& count : quotas)
    count = std::max(kMinClassSize, count * kMaxTrainingSamples / total);
  random.ShuffleItems(rows);
  Rows kept;
  for (const int row : rows) {
    if (quotas[labels[row]]-- > 0) kept.push_back(row);
  }
  return kept;
}

// The samples outside one fold, and the SVMs trained on them.
class Problem {
 public:
  Problem(const Matrix& inputs, std::span<const int> labels, Rows training, Random random)
      : standardizer_(inputs, training), labels_(labels), tuning_(training) {
    training_ = SubsampleRows(std::move(training), labels, random.Fork("thinning"));
    random.ShuffleItems(tuning_);
    tuning_.resize(std::min(tuning_.size(), kMaxTuningSamples));
  }

  // Sets predicted[row] for each row of `tested`.
  void PredictLabels(const Rows& tested, Hyperparameters candidate,
                     std::vector<int>& predicted) const {
    PredictLabels(training_, tested, candidate, predicted);
  }

  // The cross-validated macro-F1.
  double ComputeScore(Hyperparameters candidate) const {
    if (tuning_.size() < size_t{2} * kTuningFolds) return 0;
    std::vector<int> predicted(labels_.size(), kUntested);
    for (size_t fold = 0; fold < kTuningFolds; ++fold) {
      Rows training;
      Rows tested;
      for (size_t i = 0; i < tuning_.size(); ++i) {
        (i % kTuningFolds == fold ? tested : training).push_back(tuning_[i]);
      }
      PredictLabels(training, tested, candidate, predicted);
    }
    return ComputeMacroF1(ComputeConfusion(labels_, predicted));
  }

 private:
  void PredictLabels(const Rows& training, const Rows& tested, Hyperparameters candidate,
                     std::vector<int>& predicted) const {
    std::vector<std::vector<svm_node>> nodes;
    std::vector<svm_node*> x;
    std::vector<double> y;
    for (const int row : training) {
      x.push_back(nodes.emplace_back(standardizer_.MakeNodes(row)).data());
      y.push_back(labels_[row]);
    }
    const svm_problem problem{.l = static_cast<int>(x.size()), .y = y.data(), .x = x.data()};
    const double varying = std::max(standardizer_.varying_count(), 1.0);
    const svm_parameter parameters{.svm_type = C_SVC,
                                   .kernel_type = RBF,
                                   .gamma = candidate.scaled_gamma / varying,
                                   .cache_size = 100,
                                   .eps = 1e-3,
                                   .C = candidate.penalty,
                                   .shrinking = 1};
    svm_model* model = svm_train(&problem, &parameters);
    for (const int row : tested) {
      predicted[row] = static_cast<int>(svm_predict(model, standardizer_.MakeNodes(row).data()));
    }
    svm_free_and_destroy_model(&model);
  }

  Standardizer standardizer_;
  std::span<const int> labels_;
  Rows training_, tuning_;
};

}  // namespace

std::vector<int> AssignStratifiedFolds(std::span<const int> labels, int count, Random random) {
  Rows order(labels.size());
  std::iota(order.begin(), order.end(), 0);
  random.ShuffleItems(order);

  std::vector<int> folds(labels.size());
  int assigned_count = 0;
  for (int label = std::ranges::max(labels); label >= 0; --label) {
    for (const int row : order) {
      if (labels[row] == label) folds[row] = assigned_count++ % count;
    }
  }
  return folds;
}

absl::StatusOr<std::vector<int>> PredictByFold(const Matrix& inputs, std::span<const int> labels,
                                               std::span<const int> folds,
                                               const SvmOptions& options, Random random,
                                               const Progress& progress) {
  svm_set_print_string_function([](const char*) {});
  std::vector<Rows> tested(std::ranges::max(folds) + 1);
  std::vector<Problem> problems;
  for (int fold = 0; fold < std::ssize(tested); ++fold) {
    Rows training;
    for (int row = 0; row < inputs.row_count; ++row) {
      (folds[row] == fold ? tested[fold] : training).push_back(row);
    }
    problems.emplace_back(inputs, labels, std::move(training), random.Fork(fold));
  }
  Matrix scores(std::ssize(problems), options.penalty ? 0 : kCandidates.size());
  const auto score = [&](int64_t i) {
    scores.values[i] =
        problems[i / scores.column_count].ComputeScore(kCandidates[i % scores.column_count]);
  };
  std::vector<int> predicted(labels.size(), kUntested);
  const auto predict = [&](int64_t fold) {
    const std::span<const double> own = scores.GetRow(fold);
    const Hyperparameters candidate =
        options.penalty ? Hyperparameters{.penalty = *options.penalty}
                        : kCandidates[std::ranges::max_element(own) - own.begin()];
    problems[fold].PredictLabels(tested[fold], candidate, predicted);
  };
  const auto first_half = [&](double done) { return progress(done / 2); };
  const auto second_half = [&](double done) { return progress((1 + done) / 2); };
  if (!ParallelFor(std::ssize(scores.values), first_half, score) ||
      !ParallelFor(std::ssize(problems), second_half, predict)) {
    return absl::CancelledError("the classification was cancelled");
  }
  return predicted;
}

}  // namespace onset
