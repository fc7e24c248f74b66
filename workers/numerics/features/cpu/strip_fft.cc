#include "workers/numerics/features/cpu/strip_fft.h"

#include <bit>
#include <numbers>

namespace onset {
namespace {

// The odd prime factors, then radices 8 and 4, with a 2 only if `size` has a single factor of 2.
std::vector<int> ChooseRadices(int size) {
  std::vector<int> radices;
  int twos = std::countr_zero(static_cast<unsigned>(size));
  for (int odd = size >> twos, prime = 3; odd > 1; prime += 2) {
    for (; odd % prime == 0; odd /= prime) radices.push_back(prime);
  }
  while (twos > 0) {
    const int bits = twos % 3 == 0 ? 3 : std::min(twos, 2);
    radices.push_back(1 << bits);
    twos -= bits;
  }
  return radices;
}

std::complex<float> ComputeUnitRoot(int numerator, int denominator) {
  return std::complex<float>(std::polar(1.0, 2 * std::numbers::pi * numerator / denominator));
}

}  // namespace

StripFft::StripFft(int row_count) : size(row_count), row_of_bin(RoundUp(row_count, kMaxLanes)) {
  int block = size;
  for (const int radix : ChooseRadices(size)) {
    Pass& pass = passes.emplace_back(Pass{.radix = radix, .stride = block / radix});
    for (int k = 0; k < pass.stride; ++k) {
      for (int m = 1; m < radix; ++m) pass.twiddles.push_back(ComputeUnitRoot(-k * m, block));
    }
    for (int m = 0; m < radix; ++m) pass.roots.push_back(ComputeUnitRoot(m, radix));
    block = pass.stride;
  }
  for (int bin = 0; bin < size; ++bin) {
    int digits = bin;
    for (const Pass& pass : passes) {
      row_of_bin[bin] += digits % pass.radix * pass.stride;
      digits /= pass.radix;
    }
  }
}

}  // namespace onset
