// The `design` step. Each task is one search, and PlanNextStage chooses among their outputs.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "onset/v1/design.pb.h"
#include "proto/wire/tables.h"
#include "workers/jobs/infer/report.h"
#include "workers/jobs/spec_checks.h"
#include "workers/numerics/inverse/design/search.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

using inverse::Design;
using inverse::PatternType;
using inverse::Texture;
using Spec = v1::DesignSpec;

constexpr int kMaxDesigns = 32;
constexpr int64_t kMaxPixels = 1 << 24;
// The first stage has one search for each requested design. Later stages replace failed searches.
constexpr int kMaxStages = 3;
// That of a hexagonal lattice.
constexpr double kLatticeSkewness = 0.82;

int GetDesignCount(const Spec& spec) { return spec.has_count() ? spec.count() : 4; }

std::string GetTypeName(const Texture& texture) {
  return texture.type == PatternType::kSpots && texture.skewness < 0 ? "holes"
                                                                     : GetName(texture.type);
}

absl::Status CheckTarget(const Spec& spec, const Inputs& inputs) {
  if (spec.has_wavelength() && !(spec.wavelength() > 1e-12 && spec.wavelength() < 1e12)) {
    return MakeInvalidArgumentError("wavelength: {} must be from 1e-12 to 1e12", spec.wavelength());
  }
  if (spec.from().empty()) {
    if (spec.has_wavelength() && spec.type() != Spec::TYPE_UNSPECIFIED) return absl::OkStatus();
    return MakeInvalidArgumentError("give an image in `from`, or both `wavelength` and `type`");
  }
  ONSET_ASSIGN_OR_RETURN(const v1::DatasetInfo info, GetInputDatasetInfo(spec.from(), inputs));
  if (info.channels_size() != 1) {
    return MakeInvalidArgumentError(
        "from: the image has {} channels; import one, with `grey = true` or `channels`",
        info.channels_size());
  }
  if (std::min(info.height(), info.width()) < inverse::Problem::kMinSide ||
      info.height() * info.width() > kMaxPixels) {
    return MakeInvalidArgumentError(
        "from: the image is {}x{}; it needs {} pixels a side, and at most {} in all", info.height(),
        info.width(), inverse::Problem::kMinSide, kMaxPixels);
  }
  return absl::OkStatus();
}

// All but `target` and `progress`.
absl::StatusOr<inverse::DesignOptions> MakeOptions(const Spec& spec, const ReactionSystem& system) {
  if (!system.has_diffusion())
    return MakeInvalidArgumentError("system: it has no diffusion, so it makes no pattern");
  if (system.state_size() > inverse::Problem::kMaxVariables) {
    return MakeInvalidArgumentError("system: it has {} variables, and design takes at most {}",
                                    system.state_size(), inverse::Problem::kMaxVariables);
  }
  inverse::DesignOptions options = {.parameters = system.defaults()};
  if (!spec.variable().empty()) {
    const absl::StatusOr<int> variable = system.FindVariable(spec.variable());
    if (!variable.ok()) return AddErrorContext("variable", variable.status());
    options.variable = *variable;
  }
  ONSET_ASSIGN_OR_RETURN(const auto known, IndexParameterValues(system, "known", spec.known()));
  for (const auto& [index, value] : known) options.parameters[index] = value;
  for (int index = 0; index < system.parameter_count(); ++index) {
    if (!known.contains(index)) options.free.push_back({.index = index});
  }
  if (options.free.empty())
    return MakeInvalidArgumentError(
        "known: all {} parameters are fixed; at least one parameter must be left free",
        known.size());
  for (const v1::NamedNumbers& range : spec.ranges()) {
    const absl::StatusOr<int> index = system.FindParameter(range.name());
    if (!index.ok()) return AddErrorContext("ranges", index.status());
    const auto free = std::ranges::find(options.free, *index, &inverse::FreeParameter::index);
    if (free == options.free.end())
      return MakeInvalidArgumentError("ranges: {} is also known", range.name());
    if (range.values_size() != 2 || !(range.values(0) < range.values(1)) ||
        !std::isfinite(range.values(1) - range.values(0))) {
      return MakeInvalidArgumentError(
          "ranges: {} is [{}]; expected finite [low, high], with low below high", range.name(),
          absl::StrJoin(range.values(), ", "));
    }
    *free = {*index, range.values(0), range.values(1)};
  }
  return options;
}

// If `should_store`, the image is also written as the array "observed".
absl::StatusOr<Texture> GetTargetTexture(const Spec& spec, Task& task, bool should_store) {
  Texture target;
  if (!spec.from().empty()) {
    ONSET_ASSIGN_OR_RETURN(const auto reader,
                           DatasetReader::Open(task, task.inputs().at(spec.from())));
    ONSET_ASSIGN_OR_RETURN(const inverse::Field image, ReadMaskedLastFrame(reader, 0));
    if (should_store) ONSET_RETURN_IF_ERROR(WriteArray(task, "observed", 0, image));
    target = inverse::MeasureTexture(inverse::GetChannel(image, 0));
    if (target.type == PatternType::kNone)
      return MakeFailedPreconditionError(
          "no pattern in the image is distinguishable from the noise");
    target.wavelength *= reader.info().spacing();
  }
  if (spec.has_wavelength()) target.wavelength = spec.wavelength();
  if (spec.type() == Spec::STRIPES) return Texture{PatternType::kStripes, target.wavelength, 0};
  if (spec.type() == Spec::TYPE_UNSPECIFIED) return target;
  return Texture{PatternType::kSpots, target.wavelength,
                 spec.type() == Spec::SPOTS ? kLatticeSkewness : -kLatticeSkewness};
}

std::string SerializeDesign(const Design& design) {
  v1::DesignCandidates message;
  v1::DesignCandidates::Candidate& candidate = *message.add_candidates();
  candidate.mutable_parameters()->Assign(design.parameters.begin(), design.parameters.end());
  candidate.mutable_uniform_state()->Assign(design.uniform_state.begin(),
                                            design.uniform_state.end());
  candidate.mutable_shape()->Assign(design.simulated.shape.begin(), design.simulated.shape.end());
  candidate.mutable_simulated()->Assign(design.simulated.values.begin(),
                                        design.simulated.values.end());
  candidate.set_wavelength(design.texture.wavelength);
  candidate.set_skewness(design.texture.skewness);
  return message.SerializeAsString();
}

Design UnpackDesign(const v1::DesignCandidates::Candidate& candidate, PatternType type) {
  return {.parameters = {candidate.parameters().begin(), candidate.parameters().end()},
          .uniform_state = {candidate.uniform_state().begin(), candidate.uniform_state().end()},
          .simulated = {{candidate.shape().begin(), candidate.shape().end()},
                        {candidate.simulated().begin(), candidate.simulated().end()}},
          .texture = {type, candidate.wavelength(), candidate.skewness()}};
}

void DescribeUndetermined(const Spec& spec, const ReactionSystem& system,
                          const inverse::DesignOptions& options, std::span<const Design> designs,
                          v1::Result& result) {
  v1::Table& table = AddTable(result, "undetermined", {"parameter", "lowest", "highest"});
  std::vector<std::string> names;
  for (const inverse::FreeParameter& free : options.free) {
    const auto value = [&](const Design& design) { return design.parameters[free.index]; };
    const auto [lowest, highest] = std::ranges::minmax_element(designs, {}, value);
    names.push_back(system.parameters()[free.index]);
    AddRow(table, names.back(), value(*lowest), value(*highest));
  }
  result.add_notes(fmt::format(
      "Only the wavelength and the type were matched. They leave {} undetermined one by one, along "
      "with the amplitude and the time scale: these designs are examples, not estimates.",
      absl::StrJoin(names, ", ")));
  if (!spec.from().empty()) {
    result.add_notes(
        "The image's brightness and contrast were not used, and it cannot say which variable it "
        "shows.");
  }
  if (std::ssize(designs) < GetDesignCount(spec)) {
    result.add_notes(fmt::format("Only {} distinct designs were found, of {} requested.",
                                 designs.size(), GetDesignCount(spec)));
  }
}

absl::StatusOr<v1::Result> MakeResult(const Spec& spec, const ReactionSystem& system,
                                      const inverse::DesignOptions& options,
                                      std::span<const Design> designs, ChunkSink& sink) {
  const Texture& target = options.target;
  v1::Result result;
  SetResultType(result, ResultType::kDesign);
  result.set_summary(fmt::format("{} designs for {} of wavelength {:.4g}", designs.size(),
                                 GetTypeName(target), target.wavelength));
  std::vector<std::string> columns = system.parameters();
  columns.insert(columns.end(), {"type", "wavelength", "skewness", "amplitude", "duration"});
  for (const std::string& variable : system.variables()) columns.push_back("uniform_" + variable);
  v1::Table& table = AddWideTable(result, "designs", {"design"}, columns);
  table.set_finding(true);
  for (const Design& design : designs) {
    ONSET_RETURN_IF_ERROR(WriteArray(sink, "simulated", table.rows_size(), design.simulated));
    v1::Row& row = AddRow(table, table.rows_size());
    AddCells(row, design.parameters);
    AddCell(row, GetTypeName(design.texture));
    AddCells(row,
             Vector{design.texture.wavelength, design.texture.skewness,
                    inverse::ComputeMoments(design.simulated.GetRow(options.variable)).deviation,
                    inverse::ComputeDuration(system, design)});
    AddCells(row, design.uniform_state);
  }
  AddRow(AddTable(result, "target", {"type", "wavelength", "skewness"}), GetTypeName(target),
         target.wavelength, target.skewness);
  DescribeUndetermined(spec, system, options, designs, result);
  return result;
}

class DesignJob final : public Job<Spec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const Spec& spec, const Inputs& inputs) const override {
    ONSET_ASSIGN_OR_RETURN(const ReactionSystem system, LoadNamedSystem(spec.system(), inputs));
    ONSET_RETURN_IF_ERROR(MakeOptions(spec, system).status());
    ONSET_RETURN_IF_ERROR(CheckTarget(spec, inputs));
    if (GetDesignCount(spec) < 1 || GetDesignCount(spec) > kMaxDesigns) {
      return MakeInvalidArgumentError("count: {} must be from 1 to {}", GetDesignCount(spec),
                                      kMaxDesigns);
    }
    JobMetadata metadata = {.uses_seed = true};
    SetResultType(metadata.result, ResultType::kDesign);
    return metadata;
  }

  absl::StatusOr<StagePlan> PlanNextStage(const Spec& spec, const StageResults& previous,
                                          Task& task) const override {
    ONSET_ASSIGN_OR_RETURN(const ReactionSystem system,
                           LoadNamedSystem(spec.system(), task.inputs()));
    ONSET_ASSIGN_OR_RETURN(inverse::DesignOptions options, MakeOptions(spec, system));
    ONSET_ASSIGN_OR_RETURN(options.target, GetTargetTexture(spec, task, previous.index == 0));
    // Serialised messages merge by concatenation.
    StagePlan stage = {.state = previous.state + absl::StrJoin(previous.outputs, ""),
                       .progress = 1 - 0.2 / (previous.index + 1)};
    v1::DesignCandidates message;
    message.ParseFromString(stage.state);
    std::vector<Design> designs;
    for (const auto& candidate : message.candidates())
      designs.push_back(UnpackDesign(candidate, options.target.type));
    designs = inverse::ChooseDesigns(std::move(designs), options.target, GetDesignCount(spec));
    for (int i = std::ssize(designs); i < GetDesignCount(spec) && previous.index < kMaxStages;
         ++i) {
      stage.tasks.push_back(std::to_string(previous.index * kMaxDesigns + i));
    }
    if (!stage.tasks.empty()) return stage;
    if (designs.empty()) {
      return MakeFailedPreconditionError(
          "no parameters were found that grow {} of wavelength {:.4g} from a Turing instability; "
          "free more of them, or give wider `ranges`",
          GetTypeName(options.target), options.target.wavelength);
    }
    ONSET_ASSIGN_OR_RETURN(v1::Result result, MakeResult(spec, system, options, designs, task));
    return StagePlan{.result = std::move(result)};
  }

  absl::StatusOr<std::string> RunTask(const Spec& spec, const std::string& task_payload,
                                      Task& task) const override {
    ONSET_ASSIGN_OR_RETURN(const ReactionSystem system,
                           LoadNamedSystem(spec.system(), task.inputs()));
    ONSET_ASSIGN_OR_RETURN(inverse::DesignOptions options, MakeOptions(spec, system));
    ONSET_ASSIGN_OR_RETURN(options.target, GetTargetTexture(spec, task, /*should_store=*/false));
    options.progress = task.progress();
    ONSET_ASSIGN_OR_RETURN(
        const std::optional<Design> design,
        FindDesign(system, options, task.random().Fork(std::stoi(task_payload))));
    return design ? SerializeDesign(*design) : "";
  }
};

}  // namespace

const JobKind& GetDesignJob() {
  static const DesignJob kind;
  return kind;
}

}  // namespace onset
