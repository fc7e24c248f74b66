// The thresholds for detecting changes in runs, and for the status and interval of a model's
// points. docs/recordings.md gives the resulting error rates.
#pragma once

namespace onset::validation {

struct ValidationOptions {
  // No change is reported unless a permutation test of dependence on the parameter has p <= this.
  double significance_level = 0.01;
  // The assumed probability that a run's regime is misclassified.
  double misclassification_rate = 0.02;
  // The ratio of the amplitudes or contrasts on the two sides of a change.
  double min_effect_ratio = 3;
  // The ratio of a jump to the typical step between neighbouring runs.
  double min_jump_ratio = 4;
  // The same ratio at a model's fold, which the transients support too.
  double min_fold_ratio = 1;

  // The autocorrelation after one period: of an oscillation, and of noise.
  double min_periodicity = 0.8;
  double max_noise_periodicity = 0.4;
  // Minus the autocorrelation from one event to the next, past a map's period doubling.
  double min_alternation = 0.93;
  // The ratio of an amplitude in a run's last quarter to that in the quarter before: if it is
  // sustained, and if it decays.
  double min_persistence = 0.93;
  double max_decay = 0.75;
  // The scatter of the log amplitude from cycle to cycle. Noise-driven cycles have more.
  double max_irregularity = 0.12;
  // The amplitude at half the frequency, relative to the whole, in a doubled oscillation.
  double min_subharmonic = 0.02;

  // The fraction of an ensemble's members that must detect a point.
  double min_member_fraction = 2.0 / 3;
  // The members have a common bias, so an interval widens by this fraction of the distance to the
  // nearest run.
  double bias_fraction = 0.1;
  // A run is on a branch if its tail is within this many standard deviations of it.
  double max_branch_distance = 0.4;
  // The number of runs on each side of a point that are compared with the model.
  int neighbour_count = 8;

  // These are fractions of the sampled range of the parameter.
  double min_half_width = 0.004;
  double max_interval_width = 0.3;
  // A model's point matches a change in the runs within this distance of its interval.
  double match_tolerance = 0.02;
  // A wider gap between runs may hide a change.
  double max_gap_width = 0.1;
};

}  // namespace onset::validation
