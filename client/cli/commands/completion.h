// `onset completion`: shell scripts that call the program for their candidates.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace onset {

// A command-line token: the program, a command, an option, or a value of a positional argument.
struct CompletionNode {
  std::string text;
  std::string help;
  // True for an option that consumes the next token.
  bool takes_value = false;
  // The tokens that are valid after a command.
  std::vector<CompletionNode> children;
};

struct CompletionArguments {
  // One of ListShells().
  std::string shell;
  // The command line up to the cursor. Without it, the script is printed.
  std::optional<std::string> line;
};

std::vector<std::string> ListShells();

absl::Status RunCompletionCommand(const CompletionNode& program,
                                  const CompletionArguments& arguments);

}  // namespace onset
