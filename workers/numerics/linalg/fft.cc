#include "workers/numerics/linalg/fft.h"

#include <fftw3.h>

#include <algorithm>
#include <cstring>
#include <mutex>

namespace onset {
namespace {

// FFTW's planner is not thread-safe.
std::mutex planner_mutex;

// Columns are copied out this many at a time. In place, those of an image whose width is a power
// of two fall into the same few cache sets, and take fifteen times as long.
constexpr int kStripWidth = 8;

std::complex<float>* AllocateZeros(size_t count) {
  auto* values = reinterpret_cast<std::complex<float>*>(fftwf_alloc_complex(count));
  std::fill_n(values, count, 0);
  return values;
}

}  // namespace

void Fft2d::Deleter::operator()(std::complex<float>* values) const { fftwf_free(values); }

void Fft2d::Deleter::operator()(fftwf_plan_s* plan) const {
  const std::scoped_lock lock(planner_mutex);
  fftwf_destroy_plan(plan);
}

Fft2d::Fft2d(int height, int width)
    : height_(height),
      width_(width),
      values_(AllocateZeros(size_t{1} * height * width)),
      strips_(AllocateZeros(size_t{2} * kStripWidth * height)),
      forward_(MakePlans(FFTW_FORWARD)),
      backward_(MakePlans(FFTW_BACKWARD)) {}

// By estimate: a measured plan, and so the rounding, would differ from run to run.
Fft2d::Plans Fft2d::MakePlans(int sign) const {
  auto* values = reinterpret_cast<fftwf_complex*>(values_.get());
  auto* strip = reinterpret_cast<fftwf_complex*>(strips_.get());
  Plans plans;
  const std::scoped_lock lock(planner_mutex);
  plans.horizontal.reset(fftwf_plan_many_dft(1, &width_, height_, values, nullptr, 1, width_,
                                             values, nullptr, 1, width_, sign, FFTW_ESTIMATE));
  plans.vertical.reset(fftwf_plan_many_dft(1, &height_, kStripWidth, strip, nullptr, kStripWidth, 1,
                                           strip + kStripWidth * height_, nullptr, kStripWidth, 1,
                                           sign, FFTW_ESTIMATE));
  return plans;
}

void Fft2d::RunPlans(const Plans& plans) {
  fftwf_execute(plans.horizontal.get());
  std::complex<float>* const before = strips_.get();
  std::complex<float>* const after = before + kStripWidth * height_;
  const auto transform = [&](std::complex<float>* first, auto columns) {
    const size_t bytes = columns * sizeof *first;
    for (int64_t y = 0; y < height_; ++y)
      std::memcpy(before + y * kStripWidth, first + y * width_, bytes);
    fftwf_execute(plans.vertical.get());
    for (int64_t y = 0; y < height_; ++y)
      std::memcpy(first + y * width_, after + y * kStripWidth, bytes);
  };
  int x = 0;
  for (; x + kStripWidth <= width_; x += kStripWidth) {
    transform(values_.get() + x, std::integral_constant<int, kStripWidth>());
  }
  if (x < width_) transform(values_.get() + x, width_ - x);
}

}  // namespace onset
