// Simulates and continues systems through the installed headers. Exits with 1 unless the results
// match their closed forms.
#include <onset/continuation.h>
#include <onset/cores.h>
#include <onset/equation_system.h>
#include <onset/simulation.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <numbers>

namespace {

using std::numbers::pi;
using Kind = onset::ContinuationSummary::Kind;
using TerminationReason = onset::SimulationSummary::TerminationReason;

void ExpectTrue(bool condition, const char* description) {
  if (condition) return;
  std::cerr << "expected " << description << "\n";
  std::exit(1);
}

void ExpectNear(const char* name, double actual, double expected, double tolerance) {
  if (std::abs(actual - expected) <= tolerance) return;
  std::cerr << name << " is " << actual << "; expected " << expected << " ± " << tolerance << "\n";
  std::exit(1);
}

template <typename T>
T GetOrExit(absl::StatusOr<T> value) {
  if (value.ok()) return *std::move(value);
  std::cerr << value.status() << "\n";
  std::exit(1);
}

// A cosine is an eigenvector of the five-point Laplacian, with either boundary condition.
void CheckDiffusion(bool is_periodic) {
  constexpr int kWidth = 20;
  const double wavenumber = (is_periodic ? 2 : 3) * pi / kWidth;
  const auto system =
      GetOrExit(onset::EquationSystem::Parse({{"u", "-k*u", "D"}}, {{"k", 0.1}, {"D", 0.7}}));
  std::vector<float> initial_state(size_t{3} * kWidth);
  for (int i = 0; i < 3 * kWidth; ++i) {
    initial_state[i] = static_cast<float>(std::cos(wavenumber * (i % kWidth + 0.5)));
  }
  int frame_count = 0;
  const auto count_frame = [&](int64_t, std::span<const float>) {
    ++frame_count;
    return absl::OkStatus();
  };
  const auto summary = GetOrExit(SimulateEquations(system, initial_state,
                                                   {.height = 3,
                                                    .width = kWidth,
                                                    .spacing = 0.5,
                                                    .is_periodic = is_periodic,
                                                    .duration = 2,
                                                    .frame_count = 5,
                                                    .visit_frame = count_frame}));
  ExpectTrue(summary.termination_reason == TerminationReason::kFinished, "a finished run");
  ExpectNear("frame_count", frame_count, 5, 0);
  const double decay = std::exp(-2 * (0.1 + 0.7 * (2 - 2 * std::cos(wavenumber)) / 0.25));
  for (int i = 0; i < 3 * kWidth; ++i) {
    ExpectNear("u", summary.last_frame.at(i), decay * initial_state[i], 2e-5);
  }
}

// u = 1 / (2.5 - t).
void CheckDivergence() {
  const auto system = GetOrExit(onset::EquationSystem::Parse({{"u", "u^2"}}));
  const auto summary = GetOrExit(SimulateEquations(system, std::vector{0.4F}, {.duration = 5}));
  ExpectTrue(summary.termination_reason == TerminationReason::kDiverged, "divergence");
  ExpectNear("the time of divergence", summary.time, 2.5, 1e-3);
}

// The Brusselator's equilibrium (a, b / a) has a Hopf point of frequency a at b = 1 + a², and a
// Turing point with k² = a / sqrt(Du·Dv) at b = (1 + a·sqrt(Du / Dv))².
void CheckBrusselator() {
  const auto system = GetOrExit(onset::EquationSystem::Parse(
      {{"u", "a - (b + 1)*u + u^2*v", "1"}, {"v", "b*u - u^2*v", "16"}}, {{"a", 2}, {"b", 1}}));
  const auto summary =
      GetOrExit(ContinueEquations(system, {.parameter = "b", .low = 1, .high = 6}));
  ExpectTrue(summary.is_complete && summary.points.size() == 2, "two bifurcation points");
  const auto find_point = [&](Kind kind) {
    const auto point =
        std::ranges::find_if(summary.points, [&](const auto& p) { return p.kind == kind; });
    ExpectTrue(point != summary.points.end(), "a Hopf point and a Turing point");
    return *point;
  };
  const auto hopf = find_point(Kind::kHopf);
  ExpectNear("b at the Hopf point", hopf.parameter, 5, 1e-6);
  ExpectNear("v at the Hopf point", hopf.state.at(1), 2.5, 1e-6);
  ExpectNear("the frequency", hopf.frequency, 2, 1e-6);
  const auto turing = find_point(Kind::kTuring);
  ExpectNear("b at the Turing point", turing.parameter, 2.25, 1e-6);
  ExpectNear("the wavenumber", turing.wavenumber, std::sqrt(0.5), 1e-6);
}

// For m > 0 the Hopf normal form has a cycle of period 2π / 3.
void CheckCycles() {
  const auto system = GetOrExit(onset::EquationSystem::Parse(
      {{"x", "m*x - 3*y - x*(x^2 + y^2)"}, {"y", "3*x + m*y - y*(x^2 + y^2)"}}, {{"m", 0}}));
  const auto summary =
      GetOrExit(ContinueEquations(system, {.parameter = "m", .low = -1, .high = 1}));
  int orbit_count = 0;
  for (const auto& branch : summary.branches) {
    for (const auto& solution : branch) {
      if (!solution.period) continue;
      ExpectNear("the period", *solution.period, 2 * pi / 3, 1e-6);
      ++orbit_count;
    }
  }
  ExpectTrue(orbit_count > 1, "a branch of periodic orbits");
}

void CheckErrors() {
  const auto system = GetOrExit(onset::EquationSystem::Parse({{"u", "a - u"}}, {{"a", 1}}));
  const auto negative = GetOrExit(onset::EquationSystem::Parse({{"u", "0", "-1"}}));
  const std::vector<float> state = {1};
  for (const absl::Status& status :
       {onset::EquationSystem::Parse({{"u", "b*u"}}).status(),
        SimulateEquations(system, state, {.width = 2}).status(),
        SimulateEquations(system, state, {.duration = INFINITY}).status(),
        SimulateEquations(negative, state, {}).status(),
        ContinueEquations(system, {.parameter = "b"}).status(),
        ContinueEquations(system, {.parameter = "a", .low = 2, .high = 1}).status(),
        ContinueEquations(system, {.parameter = "a", .initial_state = {1, 2}}).status()}) {
    ExpectTrue(absl::IsInvalidArgument(status), "an InvalidArgument error");
  }
}

}  // namespace

int main() {
  onset::SetCores(2);
  CheckDiffusion(/*is_periodic=*/true);
  CheckDiffusion(/*is_periodic=*/false);
  CheckDivergence();
  CheckBrusselator();
  CheckCycles();
  CheckErrors();
  std::cout << "all results match their closed forms\n";
}
