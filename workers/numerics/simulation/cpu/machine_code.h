// Compiles a pass to x86 machine code for AVX2 or AVX-512. Users' constants are read from memory,
// never embedded in the code.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "workers/numerics/simulation/cpu/program.h"

namespace onset::simulation {

using MachineCode = std::shared_ptr<void(const KernelArguments&)>;

// For rows of `column_count` sites. Null on other processors, and where the system forbids
// executable memory. Each thread caches its code, which the runs of a parameter sweep reuse.
MachineCode AssemblePass(const std::vector<Instruction>& instructions, int64_t column_count);

}  // namespace onset::simulation
