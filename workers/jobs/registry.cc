#include "workers/jobs/registry.h"

#include <map>

namespace onset {

// Each is defined in KIND/job.cc.
const JobKind& GetBifurcationsJob();
const JobKind& GetClassifyJob();
const JobKind& GetDesignJob();
const JobKind& GetFeaturesJob();
const JobKind& GetImportJob();
const JobKind& GetInferJob();
const JobKind& GetPatchesJob();
const JobKind& GetPredictJob();
const JobKind& GetProbeJob();
const JobKind& GetReconstructJob();
const JobKind& GetSampleJob();
const JobKind& GetScalesJob();
const JobKind& GetSimulateJob();
const JobKind& GetStabilityJob();
const JobKind& GetSystemJob();
const JobKind& GetTrainJob();

namespace {

const std::map<std::string, const JobKind*>& GetRegistry() {
  static const std::map<std::string, const JobKind*> kinds = {
      {"bifurcations", &GetBifurcationsJob()},
      {"classify", &GetClassifyJob()},
      {"design", &GetDesignJob()},
      {"features", &GetFeaturesJob()},
      {"import", &GetImportJob()},
      {"infer", &GetInferJob()},
      {"patches", &GetPatchesJob()},
      {"predict", &GetPredictJob()},
      {"probe", &GetProbeJob()},
      {"reconstruct", &GetReconstructJob()},
      {"sample", &GetSampleJob()},
      {"scales", &GetScalesJob()},
      {"simulate", &GetSimulateJob()},
      {"stability", &GetStabilityJob()},
      {"system", &GetSystemJob()},
      {"train", &GetTrainJob()},
  };
  return kinds;
}

}  // namespace

const JobKind* FindJobKind(const std::string& name) {
  const auto found = GetRegistry().find(name);
  return found == GetRegistry().end() ? nullptr : found->second;
}

std::string GetJobKindName(const google::protobuf::Any& spec) {
  for (const auto& [name, kind] : GetRegistry()) {
    if (spec.type_url().ends_with("/" + std::string(kind->prototype().GetTypeName()))) return name;
  }
  return "";
}

}  // namespace onset
