// Preloaded, it makes the processor seem to lack AVX-512. Some peers have no switch for that.
// Linux makes CPUID fault in this process, and the handler answers in the processor's place.
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

template <int... kBits>
constexpr unsigned kMask = ((1U << kBits) | ...);

bool AllowCpuid(bool allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, int{allowed}) == 0; }

void AnswerCpuid(int /*signal*/, siginfo_t* /*info*/, void* context) {
  greg_t* const registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  if (std::memcmp(std::bit_cast<const char*>(registers[REG_RIP]), "\x0f\xa2", 2) != 0) {
    // A real fault, which now ends the process.
    std::signal(SIGSEGV, SIG_DFL);
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto subleaf = static_cast<unsigned>(registers[REG_RCX]);
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  AllowCpuid(true);
  __cpuid_count(leaf, subleaf, a, b, c, d);
  AllowCpuid(false);
  // Every AVX-512 extension, then AMX and AVX10.
  if (leaf == 7 && subleaf == 0) {
    b &= ~kMask<16, 17, 21, 26, 27, 28, 30, 31>;
    c &= ~kMask<1, 6, 11, 12, 14>;
    d &= ~kMask<2, 3, 8, 22, 23, 24, 25>;
  } else if (leaf == 7 && subleaf == 1) {
    a &= ~kMask<5>;
    d &= ~kMask<19>;
  }
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

[[gnu::constructor]] void HideAvx512() {
  struct sigaction action = {};
  action.sa_sigaction = AnswerCpuid;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
  if (AllowCpuid(false)) return;
  std::perror("cannot hide AVX-512, which needs `cpuid_fault` in /proc/cpuinfo");
  std::_Exit(1);
}

}  // namespace
