#include "workers/numerics/continuation/collocation.h"

#include <algorithm>

#include "workers/numerics/continuation/normal_form.h"
#include "workers/numerics/linalg/block_elimination.h"

namespace onset::continuation {
namespace {

// Solves the cyclic system d[j + 1] = M[j] d[j] + ..., with two dense rows, for two right-hand
// sides. It stores the equations that still involve the current edge, as rows that sum to zero.
class CyclicSystem {
 public:
  // The columns: this edge, the next, the first edge, log period, the parameter, and the constant
  // of each right-hand side. The rows: those carried forward, this interval's, and the dense two.
  CyclicSystem(int n, int edges)
      : n_(n), edge_count_(edges), work_(2 * n + 2, 3 * n + 4 + kPaddingColumns) {
    pivots_.reserve(static_cast<size_t>(edges) * n * work_.column_count);
    for (int i = 0; i < n; ++i) {
      work_(i, i) = 1;
      work_(i, 2 * n + i) = -1;
    }
  }

  // Adds `inputs`, the coefficients of (this edge, log period, parameter, 1), to a row.
  void AddToRow(int row, std::span<const double> inputs) {
    AddScaled(1, inputs.first(n_), work_.GetRow(row));
    AddScaled(1, inputs.subspan(n_), work_.GetRow(row).subspan(3 * n_));
  }

  // Eliminates this edge, once the interval's rows are in.
  void EliminateEdge() {
    for (int i = 0; i < n_; ++i) work_(n_ + i, n_ + i) = -1;
    TriangularizeBlock(work_, 2 * n_, n_);
    pivots_.insert(pivots_.end(), work_.GetRow(0).begin(), work_.GetRow(n_ - 1).end());
    for (int row = n_; row < work_.row_count; ++row) {
      for (int k = 0; k < n_; ++k) work_(row, k) = std::exchange(work_(row, n_ + k), 0);
    }
    std::copy(work_.GetRow(n_).begin(), work_.GetRow(2 * n_).begin(), work_.values.begin());
    std::fill(work_.GetRow(n_).begin(), work_.GetRow(2 * n_).begin(), 0);
  }

  // After the last EliminateEdge: each edge's (change, log period, parameter, 1 or 0). The second
  // right-hand side is homogeneous, but for the last dense row, which comes to 1.
  Matrix Solve(int side) {
    work_(2 * n_ + 1, 3 * n_ + 3) = -1;
    Matrix closed(n_ + 2, n_ + 2);
    Vector first(n_ + 2);
    for (int i = 0; i < n_ + 2; ++i) {
      const std::span<const double> row = work_.GetRow(i < n_ ? i : n_ + i);
      AddScaled(1, row.first(n_), closed.GetRow(i));
      AddScaled(1, row.subspan(2 * n_, n_ + 2), closed.GetRow(i));
      first[i] = -row[3 * n_ + 2 + side];
    }
    Lu(std::move(closed)).Solve(first);

    Vector known(work_.column_count - kPaddingColumns);
    std::copy_n(first.begin(), n_, known.begin());
    std::ranges::copy(first, known.begin() + 2 * n_);
    known[3 * n_ + 2 + side] = 1;
    Matrix edges(edge_count_, n_ + 3);
    for (int j = edge_count_ - 1; j >= 0; --j) {
      for (int k = 0; k < n_; ++k) known[n_ + k] = known[k];
      for (int k = n_ - 1; k >= 0; --k) {
        const auto row = std::span(pivots_).subspan((j * n_ + k) * work_.column_count);
        known[k] = -ComputeDot(std::span(known).subspan(k + 1), row.subspan(k + 1)) / row[k];
        edges(j, k) = known[k];
      }
      for (int k = 0; k < 3; ++k) edges(j, n_ + k) = known[3 * n_ + k];
    }
    return edges;
  }

 private:
  int n_;
  int edge_count_;
  Matrix work_;
  Vector pivots_;
};

}  // namespace

Vector Collocation::ComputePhaseRow(const Mesh& mesh, const Vector& scales,
                                    const Vector& reference) {
  Vector row(reference.size());
  for (int j = 0; j < mesh.interval_count(); ++j) {
    for (const GaussStage& stage : GetGaussStages()) {
      for (int i = 0; i < mesh.variable_count(); ++i) {
        const double velocity = stage.weight *
                                mesh.CombineNodes(reference, j, stage.derivative, i) /
                                (scales[i] * scales[i]);
        for (int k = 0; k <= kDegree; ++k) {
          row[mesh.GetOffset(kDegree * j + k) + i] += stage.value[k] * velocity;
        }
      }
    }
  }
  return row;
}

void Collocation::AddBorder(const Mesh& mesh, int interval, const Vector& row,
                            std::span<double> target) const {
  const int n = mesh.variable_count();
  for (int k = 1; k <= kDegree; ++k) {
    const int offset = mesh.GetOffset(kDegree * interval + k);
    for (int i = 0; i < n; ++i) {
      AddScaled(row[offset + i] * scales_[i], GetResponse(interval, k, i), target);
    }
  }
}

void Collocation::ExpandNodes(int interval, std::span<const double> inputs,
                              std::span<double> nodes) const {
  const int n = problem_.size();
  for (int i = 0; i < n; ++i) nodes[i] = inputs[i] * scales_[i];
  for (int k = 1; k < kDegree; ++k) {
    for (int i = 0; i < n; ++i)
      nodes[k * n + i] = ComputeDot(inputs, GetResponse(interval, k, i)) * scales_[i];
  }
}

bool Collocation::SolveNewtonStep(const Mesh& mesh, const Vector& scales, const Vector& z,
                                  const Vector& phase, const Vector& border, NewtonStep& step) {
  scales_ = scales;
  parameter_scale_ = problem_.GetAxisScales(z)[0];
  interval_count_ = mesh.interval_count();
  divergence_ = condenser_.CondenseIntervals(mesh, scales, parameter_scale_, z, responses_);
  if (!std::isfinite(divergence_)) return false;
  const int n = mesh.variable_count();
  const size_t last = z.size() - 1;

  CyclicSystem ring(n, mesh.interval_count());
  Vector inputs(n + 3);
  inputs[n + 2] = ComputeDot(phase, z);
  ring.AddToRow(2 * n, inputs);
  inputs[n] = border[last - 1];
  inputs[n + 1] = border[last] * parameter_scale_;
  inputs[n + 2] = 0;
  ring.AddToRow(2 * n + 1, inputs);
  for (int j = 0; j < mesh.interval_count(); ++j) {
    for (int i = 0; i < n; ++i) ring.AddToRow(n + i, GetResponse(j, kDegree, i));
    for (const int dense : {0, 1}) {
      std::ranges::fill(inputs, 0);
      AddBorder(mesh, j, dense == 0 ? phase : border, inputs);
      ring.AddToRow(2 * n + dense, inputs);
    }
    ring.EliminateEdge();
  }
  for (const int side : {0, 1}) {
    Vector& change = side == 0 ? step.update : step.tangent;
    change.resize(z.size());
    const Matrix edges = ring.Solve(side);
    for (int j = 0; j < mesh.interval_count(); ++j) {
      ExpandNodes(j, edges.GetRow(j), std::span(change).subspan(mesh.GetOffset(kDegree * j)));
    }
    change[last - 1] = edges(0, n);
    change[last] = edges(0, n + 1) * parameter_scale_;
  }
  return std::isfinite(ComputeNorm(step.update) + ComputeNorm(step.tangent));
}

void Collocation::PropagateRows(int interval, const Matrix& before, Matrix& after) const {
  for (int k = 0; k < before.row_count; ++k) {
    for (int i = 0; i < before.column_count; ++i)
      after(k, i) = ComputeDot(before.GetRow(k), GetResponse(interval, kDegree, i));
  }
}

// Removing the direction of the flow at every edge turns the trivial multiplier into 0, and keeps
// its error out of the others.
ComplexVector Collocation::ComputeFloquetExponents(const Vector& z) const {
  const int n = problem_.size();
  // Liouville's formula, which holds however stiff the orbit.
  if (n == 2) return {divergence_};
  const Vector parameters = problem_.GetParameters(z);
  Matrix monodromy = Matrix::MakeIdentity(n);
  Matrix next(n, n);
  double log_factor = 0;
  Vector flow(n);
  for (int j = 0; j < interval_count_; ++j) {
    PropagateRows(j, monodromy, next);
    std::swap(monodromy, next);
    const int edge = (j + 1) % interval_count_;
    problem_.field->Evaluate(std::span(z).subspan(kDegree * edge * n, n), parameters, flow);
    for (int i = 0; i < n; ++i) flow[i] /= scales_[i];
    const double square = ComputeDot(flow, flow);
    for (int k = 0; k < n; ++k)
      AddScaled(-ComputeDot(flow, monodromy.GetRow(k)) / square, flow, monodromy.GetRow(k));
    if (const double size = ComputeNorm(monodromy.values); size > 1e50 || size < 1e-50) {
      for (double& entry : monodromy.values) entry /= size;
      log_factor += std::log(size);
    }
  }
  ComplexVector exponents = ComputeEigenvalues(monodromy);
  for (Complex& value : exponents) value = std::log(value) + log_factor;
  std::ranges::sort(exponents, std::greater<>(), [](Complex v) { return v.real(); });
  exponents.pop_back();
  return exponents;
}

Vector Collocation::ComputeFlipMode() const {
  const int n = problem_.size();
  Matrix monodromy = Matrix::MakeIdentity(n);
  for (int j = 0; j < interval_count_; ++j) PropagateRows(j, Matrix(monodromy), monodromy);
  const ComplexVector flip = FindEigenvector(TransposeMatrix(monodromy), -1);
  Matrix edge(1, n);
  for (int i = 0; i < n; ++i) edge(0, i) = flip[i].real();
  Vector mode(static_cast<size_t>(kDegree) * interval_count_ * n);
  for (int j = 0; j < interval_count_; ++j) {
    ExpandNodes(j, edge.values, std::span(mode).subspan(kDegree * j * n));
    PropagateRows(j, Matrix(edge), edge);
  }
  return mode;
}

}  // namespace onset::continuation
