#pragma once

namespace onset {

// An image's boundary condition. In a simulation kReflect means zero flux.
enum class Boundary { kPeriodic, kReflect };

}  // namespace onset
