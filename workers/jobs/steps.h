// Reflection over studies and their steps.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "google/protobuf/any.pb.h"
#include "workers/jobs/job.h"

namespace onset {

namespace v1 {
class Study;
}

// An unpacked spec of any kind.
class Step {
 public:
  static absl::StatusOr<Step> Unpack(const google::protobuf::Any& spec);
  static Step MakeBuiltinSystem(const std::string& system);

  google::protobuf::Any Pack() const;
  const std::string& kind() const { return kind_; }
  std::string name() const;
  void set_name(const std::string& name);
  // The names in its `(input)` fields.
  std::vector<std::string> ListInputs() const;
  void RenameInputs(const std::function<std::string(const std::string&)>& rename);
  // The same bytes for equal specs.
  std::string Serialize() const;
  void AddToStudy(v1::Study& study) const;

 private:
  std::string kind_;
  std::unique_ptr<google::protobuf::Message> spec_;
};

// The specs of a study's steps, with the `holdout` of train steps copied to their fitted features.
absl::StatusOr<std::vector<google::protobuf::Any>> ListSteps(v1::Study study);

// The steps that produced `result`, as a study. An input made with another seed is referenced by
// its key.
absl::StatusOr<v1::Study> MakeReproducingStudy(ResultSource& source, const v1::Result& result);

}  // namespace onset
