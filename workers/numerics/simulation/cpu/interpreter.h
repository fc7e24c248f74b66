// Executes a pass on any processor, with results bit-identical to those of its machine code.
#pragma once

#include <span>

#include "workers/numerics/simulation/cpu/program.h"

namespace onset::simulation {

void InterpretPass(std::span<const Instruction> instructions, const KernelArguments& arguments);

}  // namespace onset::simulation
