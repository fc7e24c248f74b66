// Writes one scan's points, notes and tables (see bifurcations.proto) to a result.
#pragma once

#include <functional>
#include <string>

#include "onset/v1/result.pb.h"
#include "proto/wire/tables.h"
#include "workers/jobs/bifurcations/plan.h"
#include "workers/numerics/validation/verdict.h"

namespace onset {

// Appends a row to a table. The first row creates the table and defines its columns. NaN is written
// as an empty cell.
class RowWriter {
 public:
  RowWriter(v1::Result& result, const std::string& table);

  template <typename T>
  RowWriter& AddValue(const std::string& column, const T& value) {
    if (table_->rows_size() == 1) table_->add_columns(column);
    AddCell(*row_, value);
    if (row_->cells().rbegin()->has_number() && std::isnan(row_->cells().rbegin()->number())) {
      row_->mutable_cells()->rbegin()->set_text("");
    }
    return *this;
  }
  RowWriter& AddValues(const std::vector<std::string>& columns, const Vector& values);
  RowWriter& AddScannedValues(const ScanPlan& plan, const Vector& parameters);
  void MarkTableForPrinting() { table_->set_finding(true); }

 private:
  v1::Table* table_;
  v1::Row* row_;
};

// Adds nothing if `value` is NaN.
void AddQuantity(const std::string& name, double value, MessageList<v1::Quantity>& quantities);

inline constexpr char kNegativeIgnoredNote[] =
    "The equations look like rate laws, so equilibria with negative values were left out. "
    "`bounds` brings them in.";

class ScanReport {
 public:
  // The references must outlive this object.
  ScanReport(const ScanPlan& plan, int scan, Vector parameters, v1::Result& result)
      : plan_(plan), scan_(scan), parameters_(std::move(parameters)), result_(result) {}

  // A report of the same scan and result, with the names of `plan`.
  ScanReport CloneWithPlan(const ScanPlan& plan, Vector parameters) const {
    return {plan, scan_, std::move(parameters), result_};
  }

  void AddExactPoint(const continuation::Solution& solution);
  v1::BifurcationPoint& AddEstimate(const validation::BifurcationEstimate& estimate);
  // `verdict` applies if the scan has no supported point.
  void SetVerdict(const validation::ScanVerdict& verdict);

  // Subsamples long branches, so that all scans fit in one message. `prefix` precedes the table
  // names. `is_sampled`, if set, returns whether training runs lie near given parameters.
  void AddBranches(const continuation::Diagram& diagram, const std::string& prefix = "",
                   const std::function<bool(const Vector&)>& is_sampled = nullptr);
  // Adds a note for each branch that stalls, reaches a limit, or has a diverging period.
  void AddTerminationNotes(const continuation::Diagram& diagram);
  // Prefixes the values of the scanned parameters to `sentence`, and capitalises the result.
  std::string PrefixSetting(const std::string& sentence) const;
  void AddNote(const std::string& sentence) { result_.add_notes(PrefixSetting(sentence)); }
  // Adds a note that RemoveGapNotes removes.
  void AddGapNote(const std::string& sentence);
  // Adds `gap` to the detail and to the table "gaps".
  void AddGap(validation::Interval gap);
  // The row's first cell is the scan index.
  RowWriter AddRow(const std::string& table);

  const ScanPlan& plan() const { return plan_; }
  const Vector& parameters() const { return parameters_; }
  const std::string& varied() const { return plan_.parameters[plan_.axes[0].parameter]; }

 private:
  v1::BifurcationPoint& AddPoint(const continuation::Solution& solution);
  void AddParameters(const Vector& parameters, RowWriter& row) const;
  RowWriter AddSolution(const std::string& prefix, int branch_index,
                        const continuation::Branch& branch, const continuation::Solution& solution);
  void AddOrbits(int branch_index, const continuation::Branch& branch, int64_t max_count);

  const ScanPlan& plan_;
  int scan_;
  Vector parameters_;
  v1::Result& result_;
};

// Appends the points, detail, notes and rows of `scan` to `merged_result`.
void MergeScan(const v1::Result& scan, v1::Result& merged_result);

void RemoveGapNotes(v1::Result& result);

}  // namespace onset
