#include "workers/jobs/infer/pinn.h"

#include <algorithm>

#include "proto/wire/tables.h"
#include "workers/jobs/infer/report.h"

namespace onset {
namespace {

using inverse::PinnState;

void PackNetwork(const inverse::TileNetwork& network, v1::FitInfo::Network& message) {
  message.set_pattern(network.pattern);
  message.set_top(network.window.top);
  message.set_left(network.window.left);
  message.set_height(network.window.height);
  message.set_width(network.window.width);
  message.mutable_offsets()->Assign(network.offsets.begin(), network.offsets.end());
  message.mutable_scales()->Assign(network.scales.begin(), network.scales.end());
  message.mutable_weights()->Assign(network.weights.begin(), network.weights.end());
}

std::string SerializeState(const PinnState& state) {
  v1::PinnCheckpoint message;
  message.mutable_unknowns()->Assign(state.unknowns.begin(), state.unknowns.end());
  message.mutable_mean()->Assign(state.mean.begin(), state.mean.end());
  message.mutable_mean_square()->Assign(state.mean_square.begin(), state.mean_square.end());
  for (const inverse::TileNetwork& network : state.networks)
    PackNetwork(network, *message.add_networks());
  for (const auto& [epoch, losses] : state.history) {
    v1::PinnCheckpoint::Record& record = *message.add_history();
    record.set_epoch(epoch);
    record.set_data(losses.data);
    record.set_residual(losses.residual);
    record.set_boundary(losses.boundary);
  }
  return message.SerializeAsString();
}

// The state, or the failure that the message records.
absl::StatusOr<PinnState> ParseState(const std::string& bytes) {
  v1::PinnCheckpoint message;
  if (!message.ParseFromString(bytes))
    return absl::DataLossError("the PinnCheckpoint message cannot be parsed");
  if (!message.failure().empty()) return MakeFailedPreconditionError("{}", message.failure());
  PinnState state = {.unknowns = {message.unknowns().begin(), message.unknowns().end()},
                     .mean = {message.mean().begin(), message.mean().end()},
                     .mean_square = {message.mean_square().begin(), message.mean_square().end()}};
  for (const auto& network : message.networks()) state.networks.push_back(UnpackNetwork(network));
  for (const auto& record : message.history()) {
    state.history.push_back(
        {record.epoch(), {record.data(), record.residual(), record.boundary()}});
  }
  return state;
}

absl::StatusOr<PinnState> TrainRestart(const InferPlan& plan, const inverse::Problem& problem,
                                       int restart, Task& task) {
  const Random random = task.random().Fork(restart);
  const Progress poll_cancellation = [&](double /*done*/) { return task.progress()(0); };
  ONSET_ASSIGN_OR_RETURN(
      PinnState state, task.checkpoint().empty()
                           ? inverse::InitializePinn(problem, *plan.pinn, random, poll_cancellation)
                           : ParseState(task.checkpoint()));
  if (state.epoch() > 0)
    task.WriteLog(fmt::format("restart {} resumes at epoch {}", restart, state.epoch()));
  const auto save = [&] {
    const absl::Status saved = task.SaveCheckpoint(SerializeState(state));
    const inverse::Losses& losses = state.history.back().losses;
    task.WriteLog(fmt::format("restart {}, epoch {}: data {:.3g}, residual {:.3g}, boundary {:.3g}",
                              restart, state.epoch(), losses.data, losses.residual,
                              losses.boundary));
    return saved;
  };
  ONSET_RETURN_IF_ERROR(
      inverse::TrainPinn(problem, *plan.pinn, random, task.progress(), save, state));
  state.mean.clear();
  state.mean_square.clear();
  return state;
}

}  // namespace

absl::StatusOr<std::string> RunPinnRestart(const InferPlan& plan, const inverse::Problem& problem,
                                           int restart, Task& task) {
  const absl::StatusOr<PinnState> state = TrainRestart(plan, problem, restart, task);
  if (state.ok()) return SerializeState(*state);
  if (!absl::IsFailedPrecondition(state.status())) return state.status();
  v1::PinnCheckpoint failed;
  failed.set_failure(std::string(state.status().message()));
  return failed.SerializeAsString();
}

absl::StatusOr<PinnRestarts> PinnRestarts::ParseOutputs(const InferPlan& plan,
                                                        std::span<const std::string> outputs) {
  PinnRestarts restarts;
  restarts.plan_ = &plan;
  for (int index = 0; index < std::ssize(outputs); ++index) {
    absl::StatusOr<PinnState> state = ParseState(outputs[index]);
    if (state.ok()) {
      const double loss = state->history.back().losses.ComputeTotal(plan.pinn->residual_weight);
      restarts.restarts_.push_back({index, loss, *std::move(state)});
    } else {
      restarts.failures_.push_back(
          fmt::format("Restart {} failed: {}.", index, std::string(state.status().message())));
    }
  }
  if (restarts.restarts_.empty())
    return MakeFailedPreconditionError("{}", restarts.failures_.front());
  std::ranges::sort(restarts.restarts_, {}, &inverse::PinnRestart::loss);
  return restarts;
}

absl::Status PinnRestarts::AddToResult(ChunkSink& sink, v1::FitInfo& info,
                                       v1::Result& result) const {
  for (const std::string& failure : failures_) result.add_notes(failure);
  v1::Table& table =
      AddWideTable(result, "restarts", {"restart", "loss", "data_loss"}, plan_->GetUnknownNames());
  v1::Table& history =
      AddTable(result, "losses", {"restart", "epoch", "data", "residual", "boundary"});
  for (const auto& [index, loss, state] : restarts_) {
    AddCells(AddRow(table, index, loss, state.history.back().losses.data), state.unknowns);
    for (const auto& [epoch, losses] : state.history) {
      AddRow(history, index, epoch, losses.data, losses.residual, losses.boundary);
    }
  }
  for (const inverse::TileNetwork& network : restarts_[0].state.networks) {
    const Array<float> weights({std::ssize(network.weights)}, network.weights);
    ONSET_RETURN_IF_ERROR(WriteArray(sink, "weights", info.networks_size(), weights));
    v1::FitInfo::Network& message = *info.add_networks();
    PackNetwork(network, message);
    message.clear_weights();
  }
  return absl::OkStatus();
}

inverse::TileNetwork UnpackNetwork(const v1::FitInfo::Network& message) {
  return {.pattern = message.pattern(),
          .window = {message.top(), message.left(), message.height(), message.width()},
          .offsets = {message.offsets().begin(), message.offsets().end()},
          .scales = {message.scales().begin(), message.scales().end()},
          .weights = {message.weights().begin(), message.weights().end()}};
}

}  // namespace onset
