#include "client/cli/progress_bars.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "client/cli/print.h"
#include "storage/states.h"

namespace onset {
namespace {

// Narrow and few, since lines that wrap or scroll away cannot be drawn over.
constexpr int kBarWidth = 24;
constexpr size_t kMaxBars = 8;

std::string FormatBar(const std::string& label, double fraction) {
  const int filled = static_cast<int>(std::clamp(fraction, 0.0, 1.0) * kBarWidth);
  return fmt::format("{:<28.28} [{}{}] {:3.0f}%", MaskControlCharacters(label),
                     std::string(filled, '#'), std::string(kBarWidth - filled, '-'),
                     100 * fraction);
}

std::string FormatOutcome(const v1::JobStatus& job) {
  if (storage::kStateNames.Parse(job.state()) != storage::State::kDone) return job.state();
  if (job.reused()) return "reused";
  return job.started() == 0 ? "done"
                            : fmt::format("done in {:.1f} s", job.finished() - job.started());
}

}  // namespace

ProgressBars::ProgressBars() : is_terminal_(isatty(STDERR_FILENO) == 1) {}

ProgressBars::~ProgressBars() { DrawBars({}); }

void ProgressBars::ShowProgress(const v1::StudyStatus& study) {
  std::vector<std::string> bars;
  for (const v1::JobStatus& job : study.jobs()) {
    const std::string label = job.kind() + "." + job.name();
    const auto state = storage::kStateNames.Parse(job.state());
    const bool has_changed = std::exchange(states_[job.id()], state) != state;
    if (job.finished() != 0) {
      if (has_changed && job.kind() != "system" && job.kind() != "import")
        PrintMessage(label + ": " + FormatOutcome(job));
    } else if (state != storage::State::kWaiting && bars.size() < kMaxBars) {
      bars.push_back(FormatBar(label, job.progress()));
    }
  }
  DrawBars(bars);
}

void ProgressBars::ShowProgress(const std::string& label, double fraction) {
  const int percent = static_cast<int>(100 * fraction);
  if (std::exchange(percent_, percent) != percent) DrawBars({FormatBar(label, fraction)});
}

void ProgressBars::PrintMessage(const std::string& line) {
  DrawBars({});
  PrintToStderr(line);
}

void ProgressBars::DrawBars(const std::vector<std::string>& bars) {
  if (!is_terminal_) return;
  // Up over the old bars, and clear from there down.
  std::string text = line_count_ == 0 ? "" : fmt::format("\x1b[{}F\x1b[J", line_count_);
  for (const std::string& bar : bars) text += bar + "\n";
  std::fputs(text.c_str(), stderr);
  line_count_ = bars.size();
}

}  // namespace onset
