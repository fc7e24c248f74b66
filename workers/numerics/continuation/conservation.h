// Conserved linear sums of variables, which must be fixed for equilibria to be isolated.
#pragma once

#include <vector>

#include "workers/numerics/linalg/matrix.h"
#include "workers/numerics/model/vector_field.h"

namespace onset::continuation {

// Returns an orthonormal basis of the w with w . rate = 0 for all `rates`. These are samples of a
// field, many more than its state size.
std::vector<Vector> FindConservedSums(const std::vector<Vector>& rates);

// f(x) - rate * sum of w (w . (x - initial_state)) over w in `sums`. It equals f where the sums
// have their initial values, and each zero eigenvalue becomes -rate.
class ConstrainedField final : public VectorField {
 public:
  // `field` must outlive this object.
  ConstrainedField(const VectorField& field, const std::vector<Vector>& sums, Vector initial_state,
                   double rate);

  int state_size() const override { return field_.state_size(); }
  int parameter_count() const override { return field_.parameter_count(); }
  void Evaluate(std::span<const double> state, std::span<const double> parameters,
                std::span<double> rate) const override;
  void Linearize(std::span<const double> state, std::span<const double> parameters,
                 std::span<double> rate, std::span<double> jacobian) const override;

 private:
  void AddRelaxation(std::span<const double> state, std::span<double> rate) const;

  const VectorField& field_;
  Vector initial_state_;
  Matrix relaxation_;
};

}  // namespace onset::continuation
