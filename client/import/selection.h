// The part of a stack that an import reads, and the roles of its axes.
#pragma once

#include <string>
#include <vector>

#include "onset/v1/import.pb.h"
#include "workers/formats/stack.h"

namespace onset::files {

struct Selection {
  // A letter for each axis of the stack, as stored; '?' only for axes of length 1.
  std::string axes;
  // Along the axes N, T, Z, Y and X.
  Range runs, frames, depth, rows, columns;
  std::vector<int64_t> channels;
  // A weight for each of `channels`, if they are merged into one.
  std::vector<double> grey_weights;
  int64_t bin = 1;

  // Of the output frames, after binning and merging.
  std::vector<std::string> channel_names;
  Element element;
  // (channel, row, column).
  Shape frame_shape() const {
    return {std::ssize(channel_names), rows.count / bin, columns.count / bin};
  }
  // True if there are no spatial axes, so that the channels are features.
  bool is_series() const { return axes.find_first_of("YX") == std::string::npos; }
};

// The length of the axis `letter`, which is 1 if there is none.
int64_t GetAxisLength(const Header& header, const std::string& axes, char letter);

// Appends each assumption that it makes to `notes`.
absl::StatusOr<Selection> MakeSelection(const Header& header, const v1::ImportSpec& spec,
                                        std::vector<std::string>& notes);

}  // namespace onset::files
