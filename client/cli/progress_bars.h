#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "onset/v1/records.pb.h"
#include "storage/states.h"

namespace onset {

// Progress on stderr: a line per finished step and, on a terminal, a bar per active step.
class ProgressBars {
 public:
  ProgressBars();
  ProgressBars(const ProgressBars&) = delete;
  ProgressBars& operator=(const ProgressBars&) = delete;
  ~ProgressBars();

  void ShowProgress(const v1::StudyStatus& study);
  // Shows one bar, for work outside a job. `fraction` is in [0, 1].
  void ShowProgress(const std::string& label, double fraction);
  void PrintMessage(const std::string& line);

 private:
  void DrawBars(const std::vector<std::string>& bars);

  const bool is_terminal_;
  size_t line_count_ = 0;
  int percent_ = -1;
  std::map<int64_t, std::optional<storage::State>> states_;
};

}  // namespace onset
