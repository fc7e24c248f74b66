#include "workers/numerics/validation/run_statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "workers/numerics/features/bad_frames.h"
#include "workers/numerics/statistics/descriptive.h"

namespace onset::validation {
namespace {

using statistics::ComputeMean;
using statistics::RemoveTrend;
using Series = std::span<const double>;

// A shorter period is aliased, or the alternation of a map.
constexpr double kMinPeriod = 2.5;
// The period is the first peak of the autocorrelation to reach this fraction of the highest.
constexpr double kPeakFraction = 0.6;
constexpr double kMinRingingPeriodicity = 0.5;
// A Hann window resolves half the frequency from the fundamental with this many cycles.
constexpr int kMinSubharmonicCycleCount = 8;
constexpr int kWindowCycleCount = 6;
constexpr int kMaxWindowCount = 48;

// The signal on an even grid of as many times, without bad frames.
Vector ResampleSignal(const learning::Trajectory& run, int signal) {
  Vector values = ExtractColumn(run.states, signal);
  RepairBadFrames(values);
  Vector even = values;
  for (int i = 1, right = 1; i + 1 < run.frame_count(); ++i) {
    const double time =
        std::lerp(run.times.front(), run.times.back(), i / (run.frame_count() - 1.0));
    while (right + 1 < run.frame_count() && run.times[right] < time) ++right;
    const double fraction =
        (time - run.times[right - 1]) / (run.times[right] - run.times[right - 1]);
    even[i] = std::lerp(values[right - 1], values[right], fraction);
  }
  return even;
}

double ComputeAmplitude(Series deviations) {
  return std::numbers::sqrt2 * statistics::ComputeStandardDeviation(deviations);
}

// Each lag is normalised by the energy of the two overlapping parts, so decay does not lower it.
Vector ComputeAutocorrelation(const Vector& deviations, size_t lag_count) {
  const size_t size = deviations.size();
  Vector padded = deviations;
  padded.resize(std::bit_ceil(size + lag_count));
  thread_local Eigen::FFT<double> fft;
  std::vector<std::complex<double>> spectrum;
  fft.fwd(spectrum, padded);
  for (std::complex<double>& value : spectrum) value = std::norm(value);
  fft.inv(padded, spectrum);
  Vector energy(size + 1);
  for (size_t i = 0; i < size; ++i) energy[i + 1] = energy[i] + deviations[i] * deviations[i];
  Vector correlation(lag_count);
  for (size_t lag = 0; lag < lag_count; ++lag) {
    const double normalizer = std::sqrt(energy[size - lag] * (energy[size] - energy[lag]));
    correlation[lag] = normalizer > 1e-3 * energy[size] ? padded[lag] / normalizer : 0;
  }
  return correlation;
}

struct Periodicity {
  double height = 0;
  // In frames.
  double period = 0;
  double first_negative_lag = 0;
  double first_lag_correlation = 0;
};

Periodicity MeasurePeriodicity(const Vector& deviations) {
  const Vector correlation = ComputeAutocorrelation(deviations, 2 + 11 * deviations.size() / 20);
  const size_t first =
      std::ranges::find_if(correlation, [](double r) { return r < 0; }) - correlation.begin();
  Periodicity result{.first_negative_lag = static_cast<double>(first),
                     .first_lag_correlation = correlation[1]};
  // Parabolas through the peaks: (lag, height).
  std::vector<std::pair<double, double>> peaks;
  for (size_t lag = first + 1; lag + 1 < correlation.size(); ++lag) {
    const double rise = correlation[lag] - correlation[lag - 1];
    const double fall = correlation[lag] - correlation[lag + 1];
    if (rise <= 0 || fall < 0) continue;
    const double shift = (rise - fall) / (2 * (rise + fall));
    peaks.emplace_back(static_cast<double>(lag) + shift,
                       correlation[lag] + shift * (rise - fall) / 4);
  }
  if (peaks.empty()) return result;
  const double highest = std::ranges::max(peaks, {}, &std::pair<double, double>::second).second;
  const auto peak = std::ranges::find_if(
      peaks, [&](const auto& candidate) { return candidate.second >= kPeakFraction * highest; });
  if (highest <= 0 || peak->first < kMinPeriod) return result;
  result.period = peak->first;
  // Noise has high peaks at long lags by chance, so only the first two periods count.
  for (const auto& [lag, height] : peaks) {
    if (lag < 2.5 * result.period) result.height = std::max(result.height, height);
  }
  return result;
}

double MeasureIrregularity(Series deviations, double period) {
  Vector log_amplitudes;
  const auto length = static_cast<size_t>(std::lround(period));
  for (size_t first = 0; first + length <= deviations.size(); first += length) {
    log_amplitudes.push_back(
        std::log(ComputeAmplitude(deviations.subspan(first, length)) + 1e-300));
  }
  return statistics::ComputeStandardDeviation(RemoveTrend(log_amplitudes, 1));
}

// The amplitude at `frequency`, in cycles per frame, of a series under a Hann window.
double ComputeSpectralAmplitude(const Vector& windowed, double frequency) {
  const std::complex<double> rotation = std::polar(1.0, 2 * std::numbers::pi * frequency);
  std::complex<double> sum = 0;
  for (const double value : windowed) sum = sum * rotation + value;
  return 4 * std::abs(sum) / static_cast<double>(windowed.size());
}

// Without the first quarter of a transient, since the tail alone has too few cycles.
void MeasureSubharmonic(Series series, double period, RunStatistics& statistics) {
  if (static_cast<double>(series.size()) < kMinSubharmonicCycleCount * period) return;
  Vector windowed = RemoveTrend(series, 2);
  const auto size = static_cast<double>(windowed.size());
  for (size_t i = 0; i < windowed.size(); ++i) {
    windowed[i] *= std::pow(std::sin(std::numbers::pi * (static_cast<double>(i) + 0.5) / size), 2);
  }
  double frequency = 0;
  double fundamental = 0;
  for (int step = -12; step <= 12; ++step) {
    const double candidate = (1 + 0.004 * step) / period;
    const double amplitude = ComputeSpectralAmplitude(windowed, candidate);
    if (amplitude > fundamental) std::tie(frequency, fundamental) = std::pair(candidate, amplitude);
  }
  Vector background;
  for (const double ratio : {0.25, 0.29, 0.33, 0.67, 0.71, 0.75}) {
    background.push_back(ComputeSpectralAmplitude(windowed, ratio * frequency));
  }
  statistics.subharmonic = ComputeSpectralAmplitude(windowed, frequency / 2) / fundamental;
  statistics.subharmonic_background = statistics::ComputeMedian(background) / fundamental;
}

// Compares whole numbers of cycles, and scales the ratio to half the tail's length.
void MeasurePersistence(Series tail, const Vector& deviations, double period,
                        RunStatistics& statistics) {
  const size_t half = tail.size() / 2;
  const double cycle_count = period > 0 ? std::floor(static_cast<double>(half) / period) : 0;
  const size_t length = cycle_count > 0 ? std::lround(cycle_count * period) : half;
  const double early = ComputeAmplitude(Series(deviations).first(length));
  statistics.amplitude = ComputeAmplitude(Series(deviations).last(length));
  if (!(early > 0)) return;
  const double early_level = ComputeMean(tail.first(length));
  const double bleaching = early_level > early ? ComputeMean(tail.last(length)) / early_level : 1;
  statistics.persistence =
      std::pow(statistics.amplitude / early / std::clamp(bleaching, 0.8, 1.0),
               static_cast<double>(half) / static_cast<double>(tail.size() - length));
}

}  // namespace

RunStatistics MeasureRun(const learning::Trajectory& run, int signal, bool is_window) {
  RunStatistics statistics{.frame_count = static_cast<double>(run.frame_count())};
  const size_t tail_length = is_window ? run.frame_count() : (run.frame_count() + 1) / 2;
  const size_t half = (tail_length + 1) / 2;
  for (int feature = 0; feature < run.states.row_size(); ++feature) {
    Vector values = ExtractColumn(run.states, feature);
    RepairBadFrames(values);
    statistics.levels.push_back(ComputeMean(Series(values).last(half)));
    statistics.early_levels.push_back(ComputeMean(Series(values).last(tail_length).first(half)));
  }
  if (run.frame_count() < kMinAnalysedFrameCount) return statistics;

  const double interval = (run.times.back() - run.times.front()) / (run.frame_count() - 1);
  const Vector series = ResampleSignal(run, signal);
  const Vector detrended = RemoveTrend(series, 2);
  statistics.overall_amplitude = ComputeAmplitude(detrended);
  if (const Periodicity ringing = MeasurePeriodicity(detrended);
      ringing.height > kMinRingingPeriodicity) {
    statistics.ringing_period = ringing.period * interval;
  }
  const Series tail = Series(series).last(tail_length);
  const Vector deviations = RemoveTrend(tail, 1);
  const Periodicity periodicity = MeasurePeriodicity(deviations);
  statistics.periodicity = periodicity.height;
  statistics.period = periodicity.period * interval;
  statistics.correlation_time = periodicity.first_negative_lag / static_cast<double>(tail_length);
  statistics.alternation = -periodicity.first_lag_correlation;
  MeasurePersistence(tail, deviations, periodicity.period, statistics);
  if (periodicity.period > 0) {
    statistics.irregularity = MeasureIrregularity(deviations, periodicity.period);
    MeasureSubharmonic(is_window ? tail : Series(series).subspan(series.size() / 4),
                       periodicity.period, statistics);
  }
  return statistics;
}

int ChooseWindowLength(const learning::Trajectory& run, int signal) {
  constexpr int kPartCount = 6;
  constexpr double kMinPeriodicity = 0.7;
  double length = std::max(kMinAnalysedFrameCount, run.frame_count() / kMaxWindowCount);
  const size_t part_length = run.frame_count() / kPartCount;
  if (part_length < kMinAnalysedFrameCount) return static_cast<int>(length);
  const Vector series = ResampleSignal(run, signal);
  Periodicity best;
  for (int part = 0; part < kPartCount; ++part) {
    const Periodicity periodicity =
        MeasurePeriodicity(RemoveTrend(Series(series).subspan(part * part_length, part_length), 2));
    if (periodicity.height > best.height) best = periodicity;
  }
  if (best.height > kMinPeriodicity) {
    // A long oscillating run can afford the cycles that show a subharmonic.
    const double cycle_count = std::clamp<double>(run.frame_count() / (24 * best.period),
                                                  kWindowCycleCount, 2 * kMinSubharmonicCycleCount);
    length = std::max(length, std::min(cycle_count * best.period, run.frame_count() / 8.0));
  }
  return static_cast<int>(length);
}

}  // namespace onset::validation
