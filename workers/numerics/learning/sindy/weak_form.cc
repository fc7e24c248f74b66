#include "workers/numerics/learning/sindy/weak_form.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace onset::sindy {
namespace {

// Along one axis: a bump that sums to 1, and its second difference.
struct Profile {
  Vector bump = {1};
  Vector curvature = {0};
};

// (1 - s²)³, with a rim of one pixel where it is 0. An axis that is too short gets a single pixel.
Profile MakeProfile(int64_t length, int patch) {
  const int64_t side = std::min<int64_t>(patch + 2, length);
  if (side < 3) return {};
  Profile profile = {Vector(side), Vector(side)};
  for (int64_t i = 0; i < side; ++i) {
    profile.bump[i] = std::pow(1 - std::pow(2.0 * i / (side - 1) - 1, 2), 3);
  }
  const double total = std::reduce(profile.bump.begin(), profile.bump.end());
  for (double& value : profile.bump) value /= total;
  for (int64_t i = 1; i + 1 < side; ++i) {
    AddScaled(profile.bump[i], Vector{1, -2, 1}, std::span(profile.curvature).subspan(i - 1));
  }
  return profile;
}

bool IsEvenlySpaced(std::span<const double> times) {
  const double mean = (times.back() - times.front()) / static_cast<double>(times.size() - 1);
  const auto uneven = [&](double a, double b) { return !(std::abs(b - a - mean) < 0.02 * mean); };
  return std::ranges::adjacent_find(times, uneven) == times.end();
}

}  // namespace

std::vector<Monomial> ListMonomials(int species, int degree) {
  std::vector<Monomial> all(1);
  for (size_t i = 0; i < all.size() && std::ssize(all[i]) < degree; ++i) {
    for (int factor = all[i].empty() ? 0 : all[i].back(); factor < species; ++factor) {
      Monomial raised = all[i];
      raised.push_back(factor);
      all.push_back(std::move(raised));
    }
  }
  return all;
}

DomainSampler::DomainSampler(const Shape& frame_shape, std::vector<double> times, Vector parameters,
                             int count, const DomainOptions& options, Random random)
    : species_count_(frame_shape[0]),
      plane_size_(frame_shape[1] * frame_shape[2]),
      times_(std::move(times)),
      monomials_(ListMonomials(static_cast<int>(species_count_), options.degree)) {
  // In time the bump is C(n, i)². With the harmonic numbers H, Σ C(n, i)²·u'(i) is then
  // Σ 2·C(n, i)²·(H(i) - H(n - i))·u(i) for every polynomial u of degree 2n or less.
  const int n = static_cast<int>(std::min<int64_t>(options.window, std::ssize(times_))) - 1;
  Vector binomial = {1};
  Vector harmonic = {0};
  for (int i = 1; i <= n; ++i) {
    binomial.push_back(binomial.back() * (n - i + 1) / i);
    harmonic.push_back(harmonic.back() + 1.0 / i);
  }
  for (int i = 0; i <= n; ++i) {
    const double unit = binomial[i] / ComputeNorm(binomial);
    average_.push_back(unit * unit);
    derivative_.push_back(2 * unit * unit * (harmonic[i] - harmonic[n - i]));
    difference_.push_back(i % 2 == 0 ? unit : -unit);
  }

  const Profile down = MakeProfile(frame_shape[1], options.patch);
  const Profile across = MakeProfile(frame_shape[2], options.patch);
  for (int64_t y = 0; y < std::ssize(down.bump); ++y) {
    for (int64_t x = 0; x < std::ssize(across.bump); ++x) {
      const double curvature =
          down.curvature[y] * across.bump[x] + down.bump[y] * across.curvature[x];
      pixels_.push_back({y * frame_shape[2] + x, down.bump[y] * across.bump[x],
                         curvature / (options.spacing * options.spacing)});
    }
  }

  const Domain zero = {Vector(monomials_.size()), Vector(species_count_), Vector(species_count_),
                       Vector(species_count_), std::move(parameters)};
  for (int i = 0; i < count; ++i) {
    // Early frames are favoured, since runs tend to reach a steady state.
    const auto first =
        static_cast<int64_t>(std::pow(random.DrawUniform(), 2) * (std::ssize(times_) - n));
    const int64_t top = random.DrawIndex(frame_shape[1] - std::ssize(down.bump) + 1);
    const int64_t left = random.DrawIndex(frame_shape[2] - std::ssize(across.bump) + 1);
    accumulators_.push_back({first, top * frame_shape[2] + left, zero});
  }
  std::ranges::sort(accumulators_, {},
                    [](const Accumulator& p) { return std::pair(p.first_frame, p.corner); });
}

void DomainSampler::AccumulateFrame(int64_t step, std::span<const double> values,
                                    Accumulator& accumulator) const {
  accumulator.differences.resize(pixels_.size() * species_count_);
  Vector state(species_count_);
  for (size_t p = 0; p < pixels_.size(); ++p) {
    const auto [offset, bump, laplacian] = pixels_[p];
    for (int64_t s = 0; s < species_count_; ++s)
      state[s] = values[s * plane_size_ + accumulator.corner + offset];
    AddScaled(average_[step] * laplacian, state, accumulator.sums.laplacians);
    AddScaled(derivative_[step] * bump, state, accumulator.sums.rates);
    AddScaled(difference_[step], state,
              std::span(accumulator.differences).subspan(p * species_count_));
    for (size_t m = 0; m < monomials_.size(); ++m) {
      double term = average_[step] * bump;
      for (const int factor : monomials_[m]) term *= state[factor];
      accumulator.sums.terms[m] += term;
    }
  }
  if (step + 1 < std::ssize(average_)) return;
  for (size_t i = 0; i < accumulator.differences.size(); ++i) {
    accumulator.sums.roughness[i % species_count_] +=
        pixels_[i / species_count_].bump * std::pow(accumulator.differences[i], 2);
  }
  accumulator.differences = Vector();
}

void DomainSampler::AddFrame(int64_t frame, std::span<const double> values) {
  for (size_t i = finished_count_;
       i < accumulators_.size() && accumulators_[i].first_frame <= frame; ++i) {
    const int64_t step = frame - accumulators_[i].first_frame;
    AccumulateFrame(step, values, accumulators_[i]);
    if (step + 1 == std::ssize(average_)) ++finished_count_;
  }
}

std::vector<Domain> DomainSampler::TakeDomains() && {
  std::vector<Domain> domains;
  for (Accumulator& accumulator : std::span(accumulators_).first(finished_count_)) {
    const auto times = std::span(times_).subspan(accumulator.first_frame, average_.size());
    if (!IsEvenlySpaced(times) ||
        !std::isfinite(ComputeNorm(accumulator.sums.terms) + ComputeNorm(accumulator.sums.rates)))
      continue;
    const double interval = (times.back() - times.front()) / static_cast<double>(times.size() - 1);
    for (double& rate : accumulator.sums.rates) rate /= interval;
    for (double& roughness : accumulator.sums.roughness)
      roughness = std::sqrt(roughness) / interval;
    domains.push_back(std::move(accumulator.sums));
  }
  return domains;
}

}  // namespace onset::sindy
