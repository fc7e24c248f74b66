#pragma once

#include <sodium.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace onset {

inline std::string EncodeHex(const unsigned char* bytes, size_t count) {
  std::string text(2 * count, '\0');
  sodium_bin2hex(text.data(), text.size() + 1, bytes, count);
  return text;
}

// BLAKE2b of a list of strings.
class Digest {
 public:
  Digest() { crypto_generichash_init(&state_, nullptr, 0, crypto_generichash_BYTES); }

  // The length is hashed too, so that ("ab", "c") differs from ("a", "bc").
  Digest& Add(std::string_view part) { return StartPart(part.size()).AddBytes(part); }

  // For a part that is not in memory at once: its size, then its bytes in any number of calls.
  Digest& StartPart(uint64_t size) {
    return AddBytes({reinterpret_cast<const char*>(&size), sizeof size});
  }
  Digest& AddBytes(std::string_view bytes) {
    crypto_generichash_update(&state_, reinterpret_cast<const unsigned char*>(bytes.data()),
                              bytes.size());
    return *this;
  }

  // In hexadecimal.
  std::string Finish() {
    std::array<unsigned char, crypto_generichash_BYTES> hash = {};
    crypto_generichash_final(&state_, hash.data(), hash.size());
    return EncodeHex(hash.data(), hash.size());
  }

 private:
  crypto_generichash_state state_ = {};
};

}  // namespace onset
