#include "workers/formats/module/entry.h"

namespace onset::files {

extern "C" const Module onset_module = {OpenHdf5, OpenMat, OpenVideo, WriteHdf5};

}  // namespace onset::files
