// The `sample` step: a pinn's field at any resolution.
#include <cmath>

#include "proto/wire/tables.h"
#include "workers/jobs/infer/pinn.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

using Spec = v1::SampleSpec;

// In one pattern's frame.
constexpr double kMaxValues = 1 << 25;

double GetZoom(const Spec& spec) { return spec.has_zoom() ? spec.zoom() : 4; }

Shape ComputeFrameShape(const Spec& spec, const v1::FitInfo& fit) {
  return {fit.variables_size(), std::lround(fit.height() * GetZoom(spec)),
          std::lround(fit.width() * GetZoom(spec))};
}

v1::Result MakeResult(const Spec& spec, const v1::FitInfo& fit) {
  const Shape shape = ComputeFrameShape(spec, fit);
  v1::DatasetInfo info;
  *info.mutable_channels() = fit.variables();
  info.set_height(shape[1]);
  info.set_width(shape[2]);
  info.set_element_type(v1::FLOAT64);
  info.set_spacing(fit.spacing() / GetZoom(spec));
  info.set_frame_interval(1);
  info.set_boundary(fit.boundary());
  v1::Result result;
  SetResultType(result, ResultType::kDataset);
  result.mutable_detail()->PackFrom(info);
  result.set_summary(fmt::format("the learned field on {}x{} pixels", shape[1], shape[2]));
  for (int pattern = 0; pattern < fit.patterns(); ++pattern)
    result.mutable_runs()->add_rows()->set_frames(1);
  return result;
}

class SampleJob final : public Job<Spec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const Spec& spec, const Inputs& inputs) const override {
    if (spec.from().empty())
      return MakeInvalidArgumentError("from: the key is missing; it must name an infer step");
    const auto fit = UnpackDetail<v1::FitInfo>(inputs.at(spec.from()), "fit");
    if (!fit.ok()) return AddErrorContext("from", fit.status());
    if (fit->hidden().empty())
      return MakeInvalidArgumentError("from: only a fit with method = \"pinn\" can be sampled");
    const double min_zoom = 1.0 / std::min(fit->height(), fit->width());
    const double max_zoom =
        std::sqrt(kMaxValues / (fit->variables_size() * fit->height() * fit->width()));
    if (!(GetZoom(spec) >= min_zoom && GetZoom(spec) <= max_zoom)) {
      return MakeInvalidArgumentError("zoom: {} must be from {:.3g} to {:.3g}", GetZoom(spec),
                                      min_zoom, max_zoom);
    }
    const int64_t bytes = 8 * CountElements(ComputeFrameShape(spec, *fit));
    return JobMetadata{.result = MakeResult(spec, *fit),
                       .memory_bytes = bytes,
                       .storage_bytes = bytes * fit->patterns()};
  }

  absl::StatusOr<StagePlan> PlanNextStage(const Spec& spec, const StageResults& /*previous*/,
                                          Task& task) const override {
    const v1::Result& source = task.inputs().at(spec.from());
    ONSET_ASSIGN_OR_RETURN(const auto fit, UnpackDetail<v1::FitInfo>(source, "fit"));
    if (fit.networks().empty())
      return MakeFailedPreconditionError("the fit found no pattern, so it trained no network");
    const inverse::Architecture architecture = inverse::MakeArchitecture(
        {.paper = fit.paper(), .hidden = {fit.hidden().begin(), fit.hidden().end()}},
        fit.variables_size());
    const Shape shape = ComputeFrameShape(spec, fit);
    for (int pattern = 0; pattern < fit.patterns(); ++pattern) {
      inverse::Field frame(shape, Vector(CountElements(shape), inverse::kHidden));
      for (int i = 0; i < fit.networks_size(); ++i) {
        if (fit.networks(i).pattern() != pattern) continue;
        if (!task.progress()(1.0 * i / fit.networks_size()))
          return absl::CancelledError("cancelled");
        inverse::TileNetwork network = UnpackNetwork(fit.networks(i));
        ONSET_ASSIGN_OR_RETURN(Array<float> weights,
                               ReadArray<float>(task, {source.id(), "weights", i}));
        network.weights = std::move(weights.values);
        RenderTile(architecture, network, GetZoom(spec), frame);
      }
      frame.shape.insert(frame.shape.begin(), 1);
      ONSET_RETURN_IF_ERROR(WriteArray(task, "frames", pattern, frame));
    }
    return StagePlan{.result = MakeResult(spec, fit)};
  }
};

}  // namespace

const JobKind& GetSampleJob() {
  static const SampleJob kind;
  return kind;
}

}  // namespace onset
