// The client reads the files and uploads a result, so this job only refers to that result.
#include "workers/jobs/job.h"

#include "base/status.h"
#include "onset/v1/import.pb.h"
#include "proto/wire/content_ref.h"
#include "proto/wire/import_spec.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

class ImportJob final : public Job<v1::ImportSpec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const v1::ImportSpec& spec,
                                           const Inputs& inputs) const override {
    const auto upload = inputs.find(spec.upload());
    if (upload == inputs.end()) {
      return MakeInvalidArgumentError(
          "files: the server opens no paths; upload the data with `onset import` or a client, and "
          "name the stored result in `upload`");
    }
    const v1::Result& result = upload->second;
    if (GetResultType(result) != ResultType::kDataset &&
        GetResultType(result) != ResultType::kFeatures) {
      return MakeInvalidArgumentError("upload: must be a dataset or features, but is of type {}",
                                      result.type());
    }
    // A client that has read the files names its upload by id. A key comes from an exported study.
    if (ParseContentRef(spec.upload()) && !spec.files().empty() && !MatchesUpload(spec, result)) {
      return MakeInvalidArgumentError(
          "upload: it was read with other `files` or options than this step has, and the server "
          "opens no paths; remove all the step's other keys, or import the files with a client");
    }
    return JobMetadata{.result = result, .is_complete = true};
  }
};

}  // namespace

const JobKind& GetImportJob() {
  static const ImportJob kind;
  return kind;
}

}  // namespace onset
