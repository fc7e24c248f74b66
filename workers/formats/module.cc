#include "workers/formats/module.h"

#include <dlfcn.h>

namespace onset::files {

absl::StatusOr<const Module*> LoadModule() {
  const std::filesystem::path directory =
      std::filesystem::read_symlink("/proc/self/exe").parent_path();
  std::filesystem::path path = directory / "onset_formats.so";
  if (!std::filesystem::exists(path)) path = directory / "../lib/onset" / path.filename();
  void* library = dlopen(path.c_str(), RTLD_LAZY);
  const void* module = library == nullptr ? nullptr : dlsym(library, "onset_module");
  if (module == nullptr)
    return MakeFailedPreconditionError("this format needs a module that failed to load: {}",
                                       dlerror());
  return static_cast<const Module*>(module);
}

}  // namespace onset::files
