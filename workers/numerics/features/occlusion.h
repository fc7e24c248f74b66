// Random masks, for testing robustness to occlusion. Each is (height, width), with 1 for a visible
// pixel and 0 for a hidden one.
#pragma once

#include <vector>

#include "base/random.h"

namespace onset {

// The visible region is a randomly rotated regular polygon of 4 to 6 sides, whose vertices lie on
// the image's inscribed ellipse.
std::vector<float> DrawPolygonMask(int height, int width, Random random);

// Hides 3 to 6 squares, whose sides are 1/8 to 5/16 of the image's shorter side.
std::vector<float> DrawSquaresMask(int height, int width, Random random);

}  // namespace onset
