// Reads the selected frames of a stack in bounded memory, whatever the order of its axes.
#pragma once

#include <functional>
#include <string_view>

#include "client/import/selection.h"

namespace onset::files {

// `bytes` holds `selection.frame_shape()` elements of type `selection.element`.
using FrameVisitor =
    std::function<absl::Status(int64_t run, int64_t frame, std::string_view bytes)>;

// Calls `visit` in (run, frame) order. Both indices are relative to `selection`.
absl::Status ReadFrames(Stack& stack, const Selection& selection, const FrameVisitor& visit);

// Returns a (row, column) mask per frame: 1 where every pixel of the bin is nonzero in some
// channel.
absl::StatusOr<std::vector<Array<uint8_t>>> ReadMasks(Stack& stack, const Selection& selection);

}  // namespace onset::files
