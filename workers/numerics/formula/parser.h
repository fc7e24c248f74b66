// The formula language, by ascending precedence:
//
//   or ||     and &&     not !     < <= > >= == != (they chain: 0 < x < 1)
//   + -       * /        sign      ^ ** (from the right)
//
// Operands are numbers, inputs, `pi`, parenthesised formulas and calls. An input whose name is not
// an identifier is written between backticks.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "workers/numerics/formula/graph.h"

namespace onset::formula {

inline constexpr int kMaxLength = 20000;
inline constexpr int kMaxNesting = 100;

// With kAny, a name also resolves to its unique case-insensitive match among the inputs.
enum class LetterCase { kExact, kAny };

// Adds `text` to `graph`. An error gives the cause, its column and, for an unknown name, the
// nearest known one.
absl::StatusOr<Expression> ParseFormula(std::string_view text, Graph& graph,
                                        LetterCase letter_case = LetterCase::kExact);

// Whether a formula can use `name` without backticks.
bool IsIdentifier(std::string_view name);

}  // namespace onset::formula
