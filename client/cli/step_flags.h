// The flags of a one-step command, generated from the fields of the step's spec.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace onset {

struct StepFlag {
  // "--frame-interval".
  std::string flag;
  bool is_switch = false;
  bool takes_list = false;
  // Turns the flag's values into "KEY=VALUE" settings.
  std::function<std::vector<std::string>(const std::vector<std::string>&)> make_settings;
};

// One flag per key of `kind`, except `positional_key`, the step's name and its inputs.
std::vector<StepFlag> ListStepFlags(const std::string& kind, const std::string& positional_key);

}  // namespace onset
