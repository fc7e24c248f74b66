#pragma once

#include "onset/v1/import.pb.h"
#include "onset/v1/result.pb.h"

namespace onset {

// Whether `spec` has the files and options that `upload` was first read with.
inline bool MatchesUpload(v1::ImportSpec spec, const v1::Result& upload) {
  v1::ImportSpec original;
  upload.provenance().spec().UnpackTo(&original);
  spec.set_name(original.name());
  spec.set_upload(original.upload());
  return spec.SerializeAsString() == original.SerializeAsString();
}

}  // namespace onset
