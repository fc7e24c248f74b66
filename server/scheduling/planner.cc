#include "server/scheduling/planner.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/cancellation.h"
#include "base/digest.h"
#include "base/spelling.h"
#include "base/status.h"
#include "base/version.h"
#include "proto/wire/content_ref.h"
#include "proto/wire/study_text.h"
#include "workers/jobs/registry.h"
#include "workers/jobs/steps.h"
#include "workers/results/system.h"

namespace onset {
namespace {

constexpr size_t kMaxSteps = 1000;
constexpr size_t kMaxNameBytes = 200;

constexpr std::chrono::seconds kMaxPlanningTime(60);
constexpr size_t kMaxRetainedBytes = 64 << 20;

class Planner {
 public:
  explicit Planner(const PlanScope& scope) : scope_(scope) {}

  absl::Status DeclareStep(Step step) {
    const std::string name = step.name();
    const std::string path = step.kind() + "." + name;
    ONSET_RETURN_IF_ERROR(AddErrorContext(path, CheckName("a step's name", name)));
    if (scope_.parent.empty() && name.find('.') != std::string::npos) {
      return MakeInvalidArgumentError("{}: a step's name cannot hold '.'", path);
    }
    for (const std::string& input : step.ListInputs()) ++reader_counts_[input];
    if (!nodes_.try_emplace(name, std::move(step)).second) {
      return MakeInvalidArgumentError("{}: another step has this name", path);
    }
    names_.push_back(name);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<storage::NewJob>> PlanSteps() {
    for (const std::string& name : std::vector(names_))
      ONSET_RETURN_IF_ERROR(VisitNode(nodes_.at(name)));
    return std::move(jobs_);
  }

 private:
  struct Node {
    explicit Node(Step spec) : step(std::move(spec)) {}
    Step step;
    bool is_visiting = false;
    // The index in jobs_.
    std::optional<size_t> index;
    // The result's metadata, serialized to save memory.
    std::string metadata;
  };

  absl::Status VisitNode(Node& node) {
    if (node.index) return absl::OkStatus();
    const std::string path = node.step.kind() + "." + node.step.name();
    if (node.is_visiting) return MakeInvalidArgumentError("{}: the step depends on itself", path);
    node.is_visiting = true;

    storage::NewJob job;
    std::map<std::string, const std::string*> serialized_inputs;
    for (const std::string& name : node.step.ListInputs()) {
      ONSET_ASSIGN_OR_RETURN(Node * earlier, FindStep(name, node, path));
      if (earlier != nullptr) {
        ONSET_RETURN_IF_ERROR(VisitNode(*earlier));
        serialized_inputs[name] = &earlier->metadata;
        job.job_inputs[name] = *earlier->index;
      } else {
        serialized_inputs[name] = &stored_.at(name);
      }
    }
    Inputs inputs;
    for (const auto& [name, bytes] : serialized_inputs) {
      inputs[name].ParseFromString(*bytes);
      // An import would only copy the runs, for the steps that read it.
      if (node.step.kind() == "import" && reader_counts_[node.step.name()] == 0)
        inputs[name].clear_runs();
      if (!job.job_inputs.contains(name)) job.stored_inputs[name] = inputs[name].id();
    }
    if (!CancellationScope::GetProgress()(0)) return absl::CancelledError();
    job.name = (scope_.parent.empty() ? "" : scope_.parent + ".") + node.step.name();
    job.kind = node.step.kind();
    job.spec = node.step.Pack();
    job.stream = Random(scope_.seed).Fork(job.name).DrawBits();
    absl::StatusOr<JobMetadata> metadata =
        FindJobKind(job.kind)->ValidatePackedSpec(job.spec, inputs);
    if (!metadata.ok())
      return MakeInvalidArgumentError("{}: {}", path, std::string(metadata.status().message()));
    job.memory = metadata->memory_bytes;
    job.storage = metadata->storage_bytes;
    if (metadata->is_complete && metadata->result.id() != 0) {
      job.key = metadata->result.provenance().key();
    } else {
      job.key = ComputeKey(node.step, inputs, metadata->uses_seed ? job.stream : 0);
      if (metadata->is_complete) job.result = metadata->result;
    }
    inputs.clear();
    metadata->result.mutable_provenance()->set_key(job.key);
    node.index = jobs_.size();
    jobs_.push_back(std::move(job));
    for (const std::string& name : node.step.ListInputs()) {
      --reader_counts_[name];
      ReleaseIfUnused(name);
    }
    if (reader_counts_[node.step.name()] == 0) metadata->result.clear_runs();
    return AddErrorContext(path, RetainMetadata(metadata->result, node.metadata));
  }

  absl::Status RetainMetadata(const v1::Result& metadata, std::string& bytes) {
    bytes = metadata.SerializeAsString();
    retained_bytes_ += bytes.size();
    if (retained_bytes_ <= kMaxRetainedBytes) return absl::OkStatus();
    return MakeInvalidArgumentError(
        "the tables of runs that later steps read take {} bytes, and the limit is {}; split the "
        "study",
        retained_bytes_, kMaxRetainedBytes);
  }

  // Most metadata lists every run, so it is released after its last reader.
  void ReleaseIfUnused(const std::string& name) {
    if (reader_counts_[name] > 0) return;
    if (const auto stored = stored_.extract(name)) retained_bytes_ -= stored.mapped().size();
    const auto node = nodes_.find(name);
    // A built-in system is read under other names too, and has no runs.
    if (node == nodes_.end() || node->second.step.kind() == "system") return;
    retained_bytes_ -= std::exchange(node->second.metadata, {}).size();
  }

  // The step that `name` stands for, or null for a result that is now in stored_.
  absl::StatusOr<Node*> FindStep(const std::string& name, const Node& reader,
                                 const std::string& path) {
    const std::vector<std::string> builtins = ListBuiltinSystems();
    const std::string lower = absl::AsciiStrToLower(name);
    const bool is_builtin = std::ranges::count(builtins, lower) > 0;
    // [simulate.brusselator] may name the system that it is called after.
    const auto step = nodes_.find(name);
    if (step != nodes_.end() && !(is_builtin && &step->second == &reader)) return &step->second;
    if (is_builtin && scope_.parent.empty()) return &AddBuiltin(lower);
    if (stored_.contains(name)) return nullptr;
    const absl::StatusOr<v1::Result> stored = scope_.find_stored(name);
    if (stored.ok()) {
      ONSET_RETURN_IF_ERROR(AddErrorContext(path, RetainMetadata(*stored, stored_[name])));
      return nullptr;
    }
    if (is_builtin) return &AddBuiltin(lower);
    if (int64_t id = 0; name.find('/') != std::string::npos || absl::SimpleAtoi(name, &id) ||
                        ParseContentRef(name)) {
      return MakeInvalidArgumentError("{}: {}", path, std::string(stored.status().message()));
    }
    std::vector<std::string> known = names_;
    std::erase(known, reader.step.name());
    known.insert(known.end(), builtins.begin(), builtins.end());
    return MakeInvalidArgumentError(
        "{}: '{}' is no step, stored result or built-in system; the nearest is '{}'", path, name,
        FindNearestWord(name, known));
  }

  Node& AddBuiltin(const std::string& system) {
    Step step = Step::MakeBuiltinSystem(system);
    const auto same_name = nodes_.find(system);
    if (same_name != nodes_.end() && same_name->second.step.Serialize() != step.Serialize()) {
      step.set_name(system + "-system");
    }
    const std::string name = step.name();
    return nodes_.try_emplace(name, std::move(step)).first->second;
  }

  // Names do not enter a key, except through the random stream.
  static std::string ComputeKey(const Step& named, const Inputs& inputs, uint64_t stream) {
    Step step = *Step::Unpack(named.Pack());
    step.set_name("");
    step.RenameInputs([&](const std::string& name) { return inputs.at(name).provenance().key(); });
    return Digest()
        .Add(fmt::format("{} {} {}", step.kind(), kNumericsVersion, stream))
        .Add(step.Serialize())
        .Finish();
  }

  const PlanScope& scope_;
  std::map<std::string, Node> nodes_;
  std::vector<std::string> names_;
  // For each name, how many of its uses are still to be planned.
  std::map<std::string, int> reader_counts_;
  // Serialized, by name.
  std::map<std::string, std::string> stored_;
  // In stored_ and the nodes' metadata.
  size_t retained_bytes_ = 0;
  std::vector<storage::NewJob> jobs_;
};

}  // namespace

absl::StatusOr<std::vector<storage::NewJob>> PlanJobs(
    const std::vector<google::protobuf::Any>& specs, const PlanScope& scope) {
  if (specs.size() > kMaxSteps) {
    return MakeInvalidArgumentError("the study has {} steps; the limit is {}", specs.size(),
                                    kMaxSteps);
  }
  Planner planner(scope);
  for (const google::protobuf::Any& spec : specs) {
    ONSET_ASSIGN_OR_RETURN(Step step, Step::Unpack(spec));
    ONSET_RETURN_IF_ERROR(planner.DeclareStep(std::move(step)));
  }
  const auto deadline = std::chrono::steady_clock::now() + kMaxPlanningTime;
  const auto is_overdue = [&] { return std::chrono::steady_clock::now() > deadline; };
  const CancellationScope cancellation([&] { return is_overdue() || scope.is_cancelled(); });
  absl::StatusOr<std::vector<storage::NewJob>> jobs = planner.PlanSteps();
  if (jobs.ok()) return jobs;
  if (scope.is_cancelled()) return absl::CancelledError("the planning was cancelled");
  if (!is_overdue()) return jobs;
  return MakeInvalidArgumentError(
      "checking the study took over the limit of {} s; take fewer `samples` or steps, or narrow "
      "the parameters' ranges so that `where` rejects fewer candidates",
      kMaxPlanningTime.count());
}

absl::Status CheckName(const std::string& what, const std::string& name) {
  if (name.empty() || name.size() > kMaxNameBytes) {
    return MakeInvalidArgumentError("{} must have 1 to {} bytes, but has {}", what, kMaxNameBytes,
                                    name.size());
  }
  if (std::ranges::any_of(name, [](char c) { return c == '/' || absl::ascii_iscntrl(c); })) {
    return MakeInvalidArgumentError("{} cannot hold '/' or a control character, but is {}", what,
                                    QuoteToml(name));
  }
  if (int64_t id = 0; absl::SimpleAtoi(name, &id)) {
    return MakeInvalidArgumentError(
        "{} is {}; it cannot be an integer, which would be read as an id", what, name);
  }
  return absl::OkStatus();
}

}  // namespace onset
