// Random streams that are identical on every platform, unlike the standard's distributions.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>
#include <utility>
#include <vector>

namespace onset {

// SplitMix64 (Steele, Lea and Flood, 2014). Cheap to copy; not cryptographically secure.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  // An independent stream, keyed by `index` or `name`. This stream does not advance.
  Random Fork(uint64_t index) const {
    return Random(MixBits(state_ ^ MixBits(index + kIncrement)));
  }
  Random Fork(std::string_view name) const {
    Random stream = Fork(name.size());
    for (const unsigned char byte : name) stream = stream.Fork(byte);
    return stream;
  }

  uint64_t DrawBits() { return MixBits(state_ += kIncrement); }
  // In [0, 1).
  double DrawUniform() { return static_cast<double>(DrawBits() >> 11) * 0x1p-53; }
  double DrawUniform(double low, double high) { return low + (high - low) * DrawUniform(); }
  // In [0, count).
  int64_t DrawIndex(int64_t count) { return static_cast<int64_t>(DrawUniform() * count); }
  // Standard normal, by the Box-Muller transform.
  double DrawNormal() {
    const double radius = std::sqrt(-2 * std::log(1 - DrawUniform()));
    return radius * std::cos(2 * std::numbers::pi * DrawUniform());
  }

  template <typename T>
  void ShuffleItems(std::vector<T>& items) {
    for (int64_t i = std::ssize(items); i > 1; --i) std::swap(items[i - 1], items[DrawIndex(i)]);
  }

 private:
  static constexpr uint64_t kIncrement = 0x9e3779b97f4a7c15;

  static uint64_t MixBits(uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  uint64_t state_;
};

}  // namespace onset
