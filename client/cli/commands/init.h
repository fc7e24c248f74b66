// `onset init`: writes a commented study template.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace onset {

struct InitArguments {
  // One of ListTemplateKinds().
  std::string kind = "movies";
  std::filesystem::path file = "study.toml";
};

std::vector<std::string> ListTemplateKinds();

// Never overwrites a file.
absl::Status RunInitCommand(const InitArguments& arguments, bool json);

}  // namespace onset
