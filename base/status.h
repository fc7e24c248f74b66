// Early returns for absl::Status, and constructors that format their message.
#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace onset {

// For invalid input. The message names the field, its value and the rule.
template <typename... Args>
absl::Status MakeInvalidArgumentError(fmt::format_string<Args...> format, Args&&... args) {
  return absl::InvalidArgumentError(fmt::format(format, std::forward<Args>(args)...));
}

// For valid input on which the computation fails (divergence, no convergence). It is not retried.
template <typename... Args>
absl::Status MakeFailedPreconditionError(fmt::format_string<Args...> format, Args&&... args) {
  return absl::FailedPreconditionError(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
absl::Status MakeError(absl::StatusCode code, fmt::format_string<Args...> format, Args&&... args) {
  return {code, fmt::format(format, std::forward<Args>(args)...)};
}

// Prefixes the message of an error with "`context`: ".
inline absl::Status AddErrorContext(const std::string& context, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), context + ": " + std::string(status.message())};
}

}  // namespace onset

#define ONSET_RETURN_IF_ERROR(expression)                     \
  do {                                                        \
    if (absl::Status status_ = (expression); !status_.ok()) { \
      return status_;                                         \
    }                                                         \
  } while (false)

#define ONSET_JOIN_TOKENS(a, b) a##b
#define ONSET_JOIN(a, b) ONSET_JOIN_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` is a declaration.
#define ONSET_ASSIGN_OR_RETURN(target, ...)                                             \
  auto ONSET_JOIN(value_, __LINE__) = (__VA_ARGS__);                                    \
  if (!ONSET_JOIN(value_, __LINE__).ok()) return ONSET_JOIN(value_, __LINE__).status(); \
  target = *std::move(ONSET_JOIN(value_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
