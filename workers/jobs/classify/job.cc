// The classify job. Without `regions`, its first stage computes the spectra of the last frames.
#include <algorithm>
#include <cmath>

#include "onset/v1/features.pb.h"
#include "onset/v1/patterns.pb.h"
#include "proto/wire/tables.h"
#include "workers/jobs/classify/final_states.h"
#include "workers/numerics/classify/kmeans.h"
#include "workers/numerics/classify/scores.h"
#include "workers/numerics/classify/svm.h"
#include "workers/numerics/features/pca.h"
#include "workers/results/feature_set.h"
#include "workers/results/result_type.h"
#include "workers/results/system.h"

namespace onset {
namespace {

using Spec = v1::ClassifySpec;

constexpr int kMaxClasses = 50;
constexpr int kFoldCount = 5;
// The table of runs must fit in one message, and the spectra are held in memory.
constexpr int64_t kMaxRuns = 100'000;
constexpr int64_t kMaxSpectraValues = 50'000'000;

struct Classes {
  std::vector<std::string> names;
  // One for each run.
  std::vector<int> labels;
  // (run, variable): the input of the principal component analysis.
  Matrix descriptors;
};

int GetClassCount(const Spec& spec) { return spec.has_classes() ? spec.classes() : 4; }

std::string MakeSpectraName(size_t source) { return fmt::format("spectra-{}", source + 1); }

Matrix StackRows(const FinalStates& states, Vector FinalState::* member) {
  Matrix rows(static_cast<int>(states.runs.size()),
              static_cast<int>((states.runs[0].*member).size()));
  for (int i = 0; i < rows.row_count; ++i)
    std::ranges::copy(states.runs[i].*member, rows.GetRow(i).begin());
  return rows;
}

absl::StatusOr<std::vector<Condition>> ParseRegions(const Spec& spec,
                                                    const std::vector<std::string>& parameters) {
  std::vector<Condition> regions;
  for (const v1::NamedFormula& region : spec.regions()) {
    absl::StatusOr<Condition> condition = Condition::Parse(region.formula(), parameters);
    if (!condition.ok()) return AddErrorContext("regions: " + region.name(), condition.status());
    regions.push_back(*std::move(condition));
  }
  return regions;
}

absl::StatusOr<StagePlan> PlanSpectraSteps(const v1::Result& from, Task& task) {
  ONSET_ASSIGN_OR_RETURN(const std::vector<v1::Result> sources, LoadSourceFeatures(task, from));
  StagePlan stage{.progress = 0.3};
  for (size_t i = 0; i < sources.size(); ++i) {
    v1::FeaturesSpec measured;
    if (!sources[i].provenance().spec().UnpackTo(&measured)) {
      return MakeInvalidArgumentError(
          "from: imported features have no images to find classes in; give `regions`");
    }
    v1::FeaturesSpec spectra;
    spectra.set_name(MakeSpectraName(i));
    spectra.set_from(std::to_string(sources[i].provenance().inputs().at(measured.from())));
    spectra.set_last(true);
    if (i == 0) {
      spectra.set_preset("paper");
      spectra.set_select(v1::FeaturesSpec::ALL);
      spectra.set_hidden(v1::FeaturesSpec::IGNORE);
      *spectra.mutable_channels() = measured.channels();
    } else {
      spectra.set_like(MakeSpectraName(0));
    }
    stage.steps.emplace_back().PackFrom(spectra);
  }
  return stage;
}

absl::StatusOr<Classes> ClusterRuns(const Spec& spec, const FinalStates& states, Task& task) {
  Classes classes;
  Matrix& spectra = classes.descriptors;
  for (int source = 0; source <= states.runs.back().source; ++source) {
    const v1::Result& result = task.inputs().at(MakeSpectraName(source));
    ONSET_RETURN_IF_ERROR(ForEachFeatureRun(task, result, [&](int64_t index, FeatureRun& run) {
      if (spectra.row_count == std::ssize(states.runs)) return absl::OkStatus();
      const FinalState& expected = states.runs[spectra.row_count];
      if (expected.source != source || expected.index != index) return absl::OkStatus();
      spectra.column_count = static_cast<int>(run.values.row_size());
      if (spectra.column_count * std::ssize(states.runs) > kMaxSpectraValues) {
        return MakeInvalidArgumentError(
            "from: {} spectra of {} coefficients exceed the limit of {} values", states.runs.size(),
            spectra.column_count, kMaxSpectraValues);
      }
      spectra.values.reserve(spectra.column_count * states.runs.size());
      spectra.values.insert(spectra.values.end(), run.values.values.begin(),
                            run.values.values.end());
      ++spectra.row_count;
      return absl::OkStatus();
    }));
  }
  classes.labels = RunKMeans(spectra, GetClassCount(spec), task.random().Fork("classes"));
  for (int i = 0, last = std::ranges::max(classes.labels); i <= last; ++i) {
    classes.names.push_back(fmt::format("class {}", i + 1));
  }
  return classes;
}

// Drops the runs that lie in no region.
absl::StatusOr<Classes> LabelRunsByRegion(const Spec& spec, FinalStates& states) {
  ONSET_ASSIGN_OR_RETURN(const auto regions, ParseRegions(spec, states.parameters));
  Classes classes;
  for (FinalState& run : std::exchange(states.runs, {})) {
    const auto region = std::ranges::find_if(
        regions, [&](const Condition& condition) { return condition.IsSatisfied(run.parameters); });
    if (region == regions.end()) continue;
    classes.labels.push_back(static_cast<int>(region - regions.begin()));
    states.runs.push_back(std::move(run));
  }
  for (int i = 0; i < spec.regions_size(); ++i) {
    classes.names.push_back(spec.regions(i).name());
    if (std::ranges::count(classes.labels, i) == 0) {
      return MakeInvalidArgumentError("regions: {} matches 0 runs; expected at least 1",
                                      classes.names.back());
    }
  }
  classes.descriptors = StackRows(states, &FinalState::measured);
  return classes;
}

// The runs that the model held out are the test set. If there are none, or no others, every run is
// tested in turn.
std::vector<int> AssignFolds(const FinalStates& states, const Classes& classes, Random random) {
  const int64_t held_out = std::ranges::count_if(states.runs, &FinalState::is_held_out);
  if (held_out == 0 || held_out == std::ssize(states.runs)) {
    return AssignStratifiedFolds(classes.labels, kFoldCount, random);
  }
  std::vector<int> folds(states.runs.size());
  std::ranges::transform(states.runs, folds.begin(),
                         [](const FinalState& run) { return run.is_held_out ? 0 : kUntested; });
  return folds;
}

struct ClassifierTrial {
  std::string input;
  std::vector<int> predicted;
  Matrix confusion;
  double error = 0;
};

// The first trial is the reported one, and the last is the baseline.
absl::StatusOr<std::vector<ClassifierTrial>> RunTrials(const Spec& spec, const FinalStates& states,
                                                       const Classes& classes, Task& task) {
  const Random random = task.random();
  const std::vector<int> folds = AssignFolds(states, classes, random.Fork("folds"));
  SvmOptions options;
  if (spec.has_penalty()) options.penalty = spec.penalty();
  std::vector<ClassifierTrial> trials;
  for (const auto& [input, member] : {std::pair("forecast", &FinalState::forecast),
                                      {"measured", &FinalState::measured},
                                      {"parameters", &FinalState::parameters}}) {
    if (member == &FinalState::forecast && !states.has_model) continue;
    ClassifierTrial& trial = trials.emplace_back(ClassifierTrial{.input = input});
    ONSET_ASSIGN_OR_RETURN(
        trial.predicted,
        PredictByFold(StackRows(states, member), classes.labels, folds, options,
                      random.Fork("tuning"), [&](double) { return task.progress()(1); }));
    trial.confusion = ComputeConfusion(classes.labels, trial.predicted);
    trial.error = EstimateMacroF1Error(trial.confusion, random.Fork("resampling"));
  }
  return trials;
}

void AddRunsTable(v1::Result& result, const FinalStates& states, const Classes& classes,
                  const ClassifierTrial& trial) {
  v1::Table& table = AddTable(result, "runs", {"run", "class", "predicted", "pc1", "pc2"});
  for (const std::string& name : states.parameters) table.add_columns(name);
  const PrincipalComponents components =
      FitPrincipalComponents(classes.descriptors, std::min(classes.descriptors.column_count, 2));
  for (size_t i = 0; i < states.runs.size(); ++i) {
    Vector projection = components.ProjectSample(classes.descriptors.GetRow(i));
    projection.resize(2);
    const int predicted = trial.predicted[i];
    v1::Row& row = AddRow(table, states.runs[i].index, classes.names[classes.labels[i]],
                          predicted == kUntested ? "" : classes.names[predicted], projection[0],
                          projection[1]);
    for (const double value : states.runs[i].parameters) AddCell(row, value);
  }
}

void AddScoreTables(v1::Result& result, const Classes& classes,
                    const std::vector<ClassifierTrial>& trials) {
  v1::Table& scores =
      AddTable(result, "scores", {"input", "macro_f1", "standard_error", "accuracy"});
  scores.set_finding(true);
  for (const ClassifierTrial& trial : trials) {
    AddRow(scores, trial.input, ComputeMacroF1(trial.confusion), trial.error,
           ComputeAccuracy(trial.confusion));
  }
  v1::Table& confusion = AddTable(result, "confusion", {"class"});
  confusion.set_finding(true);
  for (size_t i = 0; i < classes.names.size(); ++i) {
    confusion.add_columns("as " + classes.names[i]);
    v1::Row& row = AddRow(confusion, classes.names[i]);
    for (const double count : trials[0].confusion.GetRow(i)) AddCell(row, count);
    if (ComputeNorm(trials[0].confusion.GetRow(i)) == 0) {
      result.add_notes(fmt::format("No tested run is of {}.", classes.names[i]));
    }
  }
}

v1::Result MakeResult(const FinalStates& states, const Classes& classes,
                      const std::vector<ClassifierTrial>& trials) {
  v1::Result result;
  SetResultType(result, ResultType::kClasses);
  result.mutable_notes()->Add(states.notes.begin(), states.notes.end());
  AddRunsTable(result, states, classes, trials[0]);
  AddScoreTables(result, classes, trials);
  const double score = ComputeMacroF1(trials[0].confusion);
  const double baseline = ComputeMacroF1(trials.back().confusion);
  const Vector& counts = trials[0].confusion.values;
  result.set_summary(fmt::format(
      "{} classes, {} runs tested: macro-F1 {:.2f} from the {} state, {:.2f} from the parameters",
      classes.names.size(), std::reduce(counts.begin(), counts.end()), score, trials[0].input,
      baseline));
  if (score - baseline <= 2 * std::hypot(trials[0].error, trials.back().error)) {
    result.add_notes(
        "The final state does not clearly beat the parameters alone, so its score is no evidence "
        "that it holds more than they do.");
  }
  return result;
}

class ClassifyJob final : public Job<Spec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const Spec& spec, const Inputs& inputs) const override {
    ONSET_ASSIGN_OR_RETURN(const auto parameters, GetParameterNames(spec.from(), inputs));
    ONSET_RETURN_IF_ERROR(ParseRegions(spec, parameters).status());
    if (spec.has_classes() && !spec.regions().empty()) {
      return MakeInvalidArgumentError(
          "classes: cannot be given with `regions`, which are the classes");
    }
    const int count = spec.regions().empty() ? GetClassCount(spec) : spec.regions_size();
    if (count < 2 || count > kMaxClasses) {
      return MakeInvalidArgumentError("{}: there must be 2 to {} classes, not {}",
                                      spec.regions().empty() ? "classes" : "regions", kMaxClasses,
                                      count);
    }
    if (spec.has_penalty() && !(spec.penalty() > 0 && spec.penalty() <= 1e6)) {
      return MakeInvalidArgumentError("penalty: {} must be above 0 and at most 1e6",
                                      spec.penalty());
    }
    JobMetadata metadata{.uses_seed = true};
    SetResultType(metadata.result, ResultType::kClasses);
    return metadata;
  }

  absl::StatusOr<StagePlan> PlanNextStage(const Spec& spec, const StageResults& previous,
                                          Task& task) const override {
    const v1::Result& from = task.inputs().at(spec.from());
    if (previous.index == 0 && spec.regions().empty()) return PlanSpectraSteps(from, task);
    ONSET_ASSIGN_OR_RETURN(FinalStates states, LoadFinalStates(task, from, task.progress()));
    if (std::ssize(states.runs) < kFoldCount || std::ssize(states.runs) > kMaxRuns) {
      return MakeInvalidArgumentError("from: {} runs are usable; expected {} to {}",
                                      states.runs.size(), kFoldCount, kMaxRuns);
    }
    ONSET_ASSIGN_OR_RETURN(Classes classes, spec.regions().empty()
                                                ? ClusterRuns(spec, states, task)
                                                : LabelRunsByRegion(spec, states));
    if (classes.names.size() < 2)
      return MakeFailedPreconditionError(
          "all the runs end alike, so k-means found 1 class; expected at least 2");
    ONSET_ASSIGN_OR_RETURN(const auto trials, RunTrials(spec, states, classes, task));
    return StagePlan{.result = MakeResult(states, classes, trials)};
  }
};

}  // namespace

const JobKind& GetClassifyJob() {
  static const ClassifyJob kind;
  return kind;
}

}  // namespace onset
