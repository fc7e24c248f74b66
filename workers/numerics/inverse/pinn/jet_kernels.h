// Activations applied to jets. A point's jet is four consecutive rows: a value, its x and y
// derivatives, and its Laplacian. A linear layer maps all rows alike, so only activations need
// special kernels.
#pragma once

#include "workers/numerics/neural/cpu/kernels.h"

namespace onset::inverse {

inline constexpr int kJetSize = 4;

enum class Unit { kTanh, kSine };

// Writes the jets of σ(z) to `a`, and overwrites the value rows of `z` with σ'.
void ActivateJets(Unit unit, int point_count, int column_count, neural::Block z, neural::Block a);

// After ActivateJets, converts `adjoint` in place from a gradient in `a` to a gradient in `z`.
void PullBackJets(Unit unit, int point_count, int column_count, neural::Block z, neural::Block a,
                  neural::Block adjoint);

}  // namespace onset::inverse
