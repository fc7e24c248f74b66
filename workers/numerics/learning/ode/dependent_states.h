// Finds the states that are functions of the others, such as a reporter's signal. The data then lie
// on a manifold and do not constrain the field off it, so a model with such a state as an input
// would have an arbitrary eigenvalue.
#pragma once

#include <vector>

#include "workers/numerics/linalg/matrix.h"

namespace onset::learning {

// `samples` is (frame, variable): the states, and then the parameters, each of order 1. Returns for
// each state whether a polynomial in the parameters and the independent states fits it to within
// its `tolerance`. Earlier states are preferred as independent.
std::vector<bool> FindDependentStates(const Matrix& samples, const Vector& tolerance);

}  // namespace onset::learning
