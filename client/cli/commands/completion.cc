#include "client/cli/commands/completion.h"

#include <algorithm>
#include <cstdio>
#include <map>

#include "absl/strings/str_split.h"

namespace onset {
namespace {

// Each script completes file names if the program prints no candidates.
struct Shell {
  const char* script;
  // Between a word and its help; null if the shell shows none.
  const char* separator;
};

constexpr Shell kBash = {R"sh(_onset() {
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" completion bash --line "${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
}
complete -o default -F _onset onset)sh",
                         nullptr};

constexpr Shell kZsh = {R"sh(#compdef onset
_onset() {
  local -a found
  found=(${(f)"$(${~words[1]} completion zsh --line "${words[1,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then _describe onset found; else _files; fi
}
if [[ $funcstack[1] == _onset ]]; then _onset; else compdef _onset onset; fi)sh",
                        ":"};

constexpr Shell kFish = {R"sh(function __onset_complete
  set -l line (commandline -cp | string collect)
  onset completion fish --line "$line" 2>/dev/null | string match -e ''
  or __fish_complete_path (commandline -ct)
end
complete -c onset -f -a '(__onset_complete)')sh",
                         "\t"};

const std::map<std::string, Shell>& GetShells() {
  static const std::map<std::string, Shell> shells = {
      {"bash", kBash}, {"zsh", kZsh}, {"fish", kFish}};
  return shells;
}

std::vector<CompletionNode> FindCandidates(const CompletionNode& program, const std::string& line) {
  std::vector<std::string> words = absl::StrSplit(line, ' ');
  const std::string partial = words.back();
  words.pop_back();
  std::erase(words, "");
  const CompletionNode* command = &program;
  bool has_argument = false;
  for (size_t i = 1; i < words.size(); ++i) {
    const auto word = std::ranges::find(command->children, words[i], &CompletionNode::text);
    const bool is_known = word != command->children.end();
    if (is_known && !word->children.empty()) {
      command = &*word;
    } else if (is_known && word->takes_value) {
      if (++i == words.size()) return {};
    } else {
      has_argument |= !words[i].starts_with('-');
    }
  }
  std::vector<CompletionNode> found = command->children;
  const bool is_option = partial.starts_with('-');
  std::erase_if(found, [&](const CompletionNode& word) {
    return !word.text.starts_with(partial) ||
           (!is_option && (has_argument || word.text.starts_with('-')));
  });
  return found;
}

}  // namespace

std::vector<std::string> ListShells() {
  std::vector<std::string> names;
  for (const auto& [name, shell] : GetShells()) names.push_back(name);
  return names;
}

absl::Status RunCompletionCommand(const CompletionNode& program,
                                  const CompletionArguments& arguments) {
  const Shell& shell = GetShells().at(arguments.shell);
  if (!arguments.line) {
    std::puts(shell.script);
    return absl::OkStatus();
  }
  for (const CompletionNode& word : FindCandidates(program, *arguments.line)) {
    const bool has_help = shell.separator != nullptr && !word.help.empty();
    std::puts((has_help ? word.text + shell.separator + word.help : word.text).c_str());
  }
  return absl::OkStatus();
}

}  // namespace onset
