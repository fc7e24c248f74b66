// Two-dimensional discrete Fourier transforms, by FFTW.
#pragma once

#include <complex>
#include <memory>
#include <span>
#include <vector>

struct fftwf_plan_s;

namespace onset {

// An unnormalised in-place transform of `values()`. Not thread-safe.
class Fft2d {
 public:
  Fft2d(int height, int width);
  // Copies the size, but not the values.
  Fft2d(const Fft2d& other) : Fft2d(other.height_, other.width_) {}
  Fft2d(Fft2d&&) = default;
  Fft2d& operator=(Fft2d&&) = default;

  // (height, width)
  std::span<std::complex<float>> values() { return {values_.get(), size_t{1} * height_ * width_}; }
  // X[k] = sum over n of x[n] exp(-2 pi i k.n / size)
  void RunForward() { RunPlans(forward_); }
  // As above with +i, so a forward and a backward transform multiply by height * width.
  void RunBackward() { RunPlans(backward_); }

 private:
  struct Deleter {
    void operator()(std::complex<float>* values) const;
    void operator()(fftwf_plan_s* plan) const;
  };

  using Buffer = std::unique_ptr<std::complex<float>, Deleter>;
  // For all rows, and for the columns of one strip.
  struct Plans {
    std::unique_ptr<fftwf_plan_s, Deleter> horizontal, vertical;
  };

  Plans MakePlans(int sign) const;
  void RunPlans(const Plans& plans);

  int height_;
  int width_;
  Buffer values_;
  // The input and the output of the vertical plan.
  Buffer strips_;
  Plans forward_;
  Plans backward_;
};

// The frequency of bin `index` in cycles per image, in [-size/2, size/2).
inline int GetSignedFrequency(int index, int size) {
  return 2 * index < size ? index : index - size;
}

}  // namespace onset
