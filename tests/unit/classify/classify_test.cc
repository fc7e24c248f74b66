#include <gmock/gmock.h>

#include "tests/unit/support.h"
#include "workers/numerics/classify/kmeans.h"
#include "workers/numerics/classify/scores.h"
#include "workers/numerics/classify/svm.h"

namespace onset {
namespace {

double CrossValidateF1(const Matrix& inputs, const std::vector<int>& labels) {
  const std::vector<int> folds = AssignStratifiedFolds(labels, 5, Random(1));
  return ComputeMacroF1(ComputeConfusion(
      labels, GetOrThrow(PredictByFold(inputs, labels, folds, {}, Random(2), IgnoreProgress))));
}

TEST(RunKMeans, RecoversBlobsOfUnequalSizeInOrder) {
  Random random(1);
  Matrix samples(300, 3);
  std::vector<int> blobs;
  for (int i = 0; i < samples.row_count; ++i) {
    blobs.push_back(i % 30 == 0 ? 2 : i % 2);
    for (double& value : samples.GetRow(i)) value = 10 * blobs.back() + random.DrawNormal();
  }
  EXPECT_EQ(RunKMeans(samples, 3, random), blobs);
}

TEST(RunKMeans, FindsNoMoreClustersThanDistinctSamples) {
  EXPECT_THAT(RunKMeans(Matrix(4, 1, {5, 2, 5, 2}), 4, Random(1)),
              testing::ElementsAre(1, 0, 1, 0));
}

TEST(Scores, MatchAWorkedExample) {
  const std::vector<int> labels = {0, 0, 0, 1, 1, 2, 3};
  const std::vector<int> predicted = {0, 0, 1, 1, 1, 0, kUntested};
  const Matrix confusion = ComputeConfusion(labels, predicted);
  EXPECT_EQ(confusion(0, 1), 1);
  EXPECT_DOUBLE_EQ(ComputeMacroF1(confusion), (4.0 / 6 + 4.0 / 5 + 0) / 3);
  EXPECT_DOUBLE_EQ(ComputeAccuracy(confusion), 4.0 / 6);
}

TEST(Scores, ErrorOfABalancedProblemIsBinomial) {
  EXPECT_NEAR(EstimateMacroF1Error(Matrix(2, 2, {160, 40, 40, 160}), Random(1)),
              std::sqrt(0.8 * 0.2 / 400), 0.003);
}

TEST(Svm, SeparatesRingsWhateverTheUnits) {
  Random random(3);
  Matrix inputs(200, 3);
  std::vector<int> labels;
  for (int i = 0; i < inputs.row_count; ++i) {
    labels.push_back(i % 2);
    const double angle = random.DrawUniform(0, 7);
    const double radius = 1 + i % 2 + 0.1 * random.DrawNormal();
    inputs(i, 0) = 1e-5 * radius * std::cos(angle);
    inputs(i, 1) = 1e5 * radius * std::sin(angle);
    inputs(i, 2) = 0.1;
  }
  EXPECT_GT(CrossValidateF1(inputs, labels), 0.98);
}

TEST(Svm, KeepsARareClassWhenItThinsItsSamples) {
  Random random(5);
  Matrix inputs(30'000, 2);
  std::vector<int> labels(inputs.row_count);
  std::vector<int> folds(inputs.row_count, kUntested);
  for (int i = 0; i < inputs.row_count; ++i) {
    labels[i] = i < 12 ? 2 : i % 2;
    for (double& value : inputs.GetRow(i)) value = labels[i] + 0.05 * random.DrawNormal();
    if (i >= 6 && i < 100) folds[i] = 0;
  }
  const std::vector<int> predicted =
      GetOrThrow(PredictByFold(inputs, labels, folds, {.penalty = 20}, Random(2), IgnoreProgress));
  EXPECT_EQ(ComputeMacroF1(ComputeConfusion(labels, predicted)), 1);
}

TEST(Classes, DoNotDependOnTheCores) {
  Random random(6);
  Matrix inputs(150, 4);
  for (double& value : inputs.values) value = random.DrawNormal();
  ExpectSameOnSeveralCores([&] {
    const std::vector<int> labels = RunKMeans(inputs, 4, Random(1));
    return std::pair(labels, CrossValidateF1(inputs, labels));
  });
}

TEST(Svm, ScoresAtChanceOnRandomLabels) {
  Random random(4);
  Matrix inputs(200, 10);
  for (double& value : inputs.values) value = random.DrawNormal();
  std::vector<int> labels(inputs.row_count);
  for (int& label : labels) label = static_cast<int>(random.DrawIndex(2));
  EXPECT_LT(CrossValidateF1(inputs, labels), 0.62);
}

}  // namespace
}  // namespace onset
