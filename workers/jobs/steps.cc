#include "workers/jobs/steps.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/reflection.h>

#include <algorithm>
#include <set>

#include "base/status.h"
#include "onset/v1/study.pb.h"
#include "proto/wire/content_ref.h"
#include "proto/wire/conventions.h"
#include "workers/jobs/registry.h"

namespace onset {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

std::vector<const FieldDescriptor*> ListSetFields(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return fields;
}

// Whether anything in these features is fitted to the runs.
bool IsFitted(const v1::FeaturesSpec& features) {
  return features.select() == v1::FeaturesSpec::TOP || features.pca() > 0 || features.log() ||
         features.kind() == v1::FeaturesSpec::FOURIER || !features.preset().empty();
}

// Runs that a model is tested on must not affect how its features are chosen or scaled.
void PropagateHoldouts(v1::Study& study) {
  for (v1::FeaturesSpec& features : *study.mutable_features()) {
    if (!IsFitted(features) || !features.holdout().empty() || !features.like().empty()) continue;
    std::set<std::string> holdouts;
    for (const v1::TrainSpec& train : study.train()) {
      if (!train.holdout().empty() && std::ranges::count(train.from(), features.name()) > 0) {
        holdouts.insert(train.holdout());
      }
    }
    std::string combined;
    for (const std::string& holdout : holdouts)
      combined += (combined.empty() ? "(" : " or (") + holdout + ")";
    features.set_holdout(combined);
  }
}

class Lineage {
 public:
  Lineage(ResultSource& source, uint64_t seed) : source_(source) { study_.set_seed(seed); }

  // Returns what later steps call `result`.
  absl::StatusOr<std::string> AddResult(const v1::Result& result) {
    if (const auto known = names_.find(result.id()); known != names_.end()) return known->second;
    const v1::Provenance& provenance = result.provenance();
    std::string& name = names_[result.id()] = MakeContentRef(provenance.key());
    if (provenance.kind() == "import") {
      // A name of its own: uploads are shared between studies.
      v1::ImportSpec& step = *study_.add_import();
      provenance.spec().UnpackTo(&step);
      step.set_upload(name);
      step.set_name(name = fmt::format("{}-{}", step.name(), provenance.key().substr(0, 8)));
      return name;
    }
    // The seed and the step's name make its random stream, so neither may change.
    if (provenance.seed() != study_.seed() || provenance.step().find('.') != std::string::npos ||
        !used_names_.insert(provenance.step()).second) {
      return name;
    }
    ONSET_ASSIGN_OR_RETURN(Step step, Step::Unpack(provenance.spec()));
    std::map<std::string, std::string> inputs;
    for (const std::string& input : step.ListInputs()) {
      const auto id = provenance.inputs().find(input);
      if (id == provenance.inputs().end())
        return MakeFailedPreconditionError("the provenance of result {} lacks its input \"{}\"",
                                           result.id(), input);
      ONSET_ASSIGN_OR_RETURN(const v1::Result earlier, source_.GetResult(id->second));
      ONSET_ASSIGN_OR_RETURN(inputs[input], AddResult(earlier));
    }
    step.RenameInputs([&](const std::string& input) { return inputs[input]; });
    step.AddToStudy(study_);
    return name = provenance.step();
  }

  v1::Study& study() { return study_; }

 private:
  ResultSource& source_;
  v1::Study study_;
  std::map<int64_t, std::string> names_;
  std::set<std::string> used_names_;
};

}  // namespace

absl::StatusOr<Step> Step::Unpack(const google::protobuf::Any& spec) {
  Step step;
  step.kind_ = GetJobKindName(spec);
  if (step.kind_.empty())
    return MakeInvalidArgumentError("no kind of job takes a {}", spec.type_url());
  step.spec_.reset(FindJobKind(step.kind_)->prototype().New());
  if (!spec.UnpackTo(step.spec_.get()))
    return MakeInvalidArgumentError("a {} step is malformed", step.kind_);
  return step;
}

Step Step::MakeBuiltinSystem(const std::string& system) {
  auto spec = std::make_unique<v1::SystemSpec>();
  spec->set_name(system);
  spec->set_builtin(system);
  Step step;
  step.kind_ = "system";
  step.spec_ = std::move(spec);
  return step;
}

google::protobuf::Any Step::Pack() const {
  google::protobuf::Any packed;
  packed.PackFrom(*spec_);
  return packed;
}

std::string Step::name() const {
  return spec_->GetReflection()->GetString(*spec_, spec_->GetDescriptor()->field(0));
}

void Step::set_name(const std::string& name) {
  spec_->GetReflection()->SetString(spec_.get(), spec_->GetDescriptor()->field(0), name);
}

std::vector<std::string> Step::ListInputs() const {
  std::vector<std::string> names;
  const google::protobuf::Reflection& reflection = *spec_->GetReflection();
  for (const FieldDescriptor* field : ListSetFields(*spec_)) {
    if (!IsInput(*field)) continue;
    if (!field->is_repeated()) names.push_back(reflection.GetString(*spec_, field));
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(*spec_, field); ++i) {
      names.push_back(reflection.GetRepeatedString(*spec_, field, i));
    }
  }
  return names;
}

void Step::RenameInputs(const std::function<std::string(const std::string&)>& rename) {
  const google::protobuf::Reflection& reflection = *spec_->GetReflection();
  for (const FieldDescriptor* field : ListSetFields(*spec_)) {
    if (!IsInput(*field)) continue;
    if (!field->is_repeated()) {
      reflection.SetString(spec_.get(), field, rename(reflection.GetString(*spec_, field)));
    }
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(*spec_, field); ++i) {
      reflection.SetRepeatedString(spec_.get(), field, i,
                                   rename(reflection.GetRepeatedString(*spec_, field, i)));
    }
  }
}

std::string Step::Serialize() const {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    spec_->SerializeToCodedStream(&coded);
  }
  return bytes;
}

void Step::AddToStudy(v1::Study& study) const {
  v1::Study::GetReflection()
      ->AddMessage(&study, v1::Study::descriptor()->FindFieldByName(kind_))
      ->CopyFrom(*spec_);
}

absl::StatusOr<std::vector<google::protobuf::Any>> ListSteps(v1::Study study) {
  PropagateHoldouts(study);
  std::vector<google::protobuf::Any> steps;
  for (const FieldDescriptor* field : ListSetFields(study)) {
    if (!field->is_repeated()) continue;
    for (const Message& spec :
         v1::Study::GetReflection()->GetRepeatedFieldRef<Message>(study, field)) {
      steps.emplace_back().PackFrom(spec);
    }
  }
  if (steps.empty())
    return MakeInvalidArgumentError("the study has no steps; a step starts with [KIND.NAME]");
  return steps;
}

absl::StatusOr<v1::Study> MakeReproducingStudy(ResultSource& source, const v1::Result& result) {
  Lineage lineage(source, result.provenance().seed());
  ONSET_ASSIGN_OR_RETURN(const std::string name, lineage.AddResult(result));
  if (ParseContentRef(name)) {
    return MakeInvalidArgumentError(
        "result {} was made as part of another step; export that step's study", result.id());
  }
  lineage.study().set_name(name);
  return lineage.study();
}

}  // namespace onset
