// The coordinator's state, in the text format of Prometheus.
#pragma once

#include <string>

namespace onset {
struct CoordinatorContext;
}

namespace onset::http {

std::string FormatMetrics(CoordinatorContext& coordinator);

}  // namespace onset::http
