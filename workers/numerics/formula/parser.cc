#include "workers/numerics/formula/parser.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <numbers>
#include <optional>
#include <string>
#include <vector>

#include "base/spelling.h"
#include "base/status.h"

namespace onset::formula {
namespace {

using enum Op;
using Operands = std::vector<Expression>;

struct Function {
  int operand_count;
  Expression (*build)(Graph&, const Operands&);
};

template <Op kOp, int kOperands = 1>
constexpr Function kPrimitive = {
    kOperands, [](Graph& graph, const Operands& x) { return graph.AddOp(kOp, x[0], x.back()); }};

Expression AddLog10(Graph& graph, const Operands& x) {
  const Expression natural = graph.AddOp(kLog, x[0]);
  return graph.AddOp(kMultiply, natural, graph.AddConstant(std::numbers::log10e));
}

Expression AddCeiling(Graph& graph, const Operands& x) {
  return graph.AddOp(kNegate, graph.AddOp(kFloor, graph.AddOp(kNegate, x[0])));
}

Expression AddModulo(Graph& graph, const Operands& x) {
  const Expression quotient = graph.AddOp(kFloor, graph.AddOp(kDivide, x[0], x[1]));
  return graph.AddOp(kSubtract, x[0], graph.AddOp(kMultiply, quotient, x[1]));
}

const std::map<std::string, Function>& GetFunctions() {
  static const std::map<std::string, Function> functions = {
      {"abs", kPrimitive<kAbs>},
      {"acos", kPrimitive<kAcos>},
      {"asin", kPrimitive<kAsin>},
      {"atan", kPrimitive<kAtan>},
      {"atan2", kPrimitive<kAtan2, 2>},
      {"ceil", {1, AddCeiling}},
      {"cos", kPrimitive<kCos>},
      {"cosh", kPrimitive<kCosh>},
      {"erf", kPrimitive<kErf>},
      {"exp", kPrimitive<kExp>},
      {"floor", kPrimitive<kFloor>},
      {"if", {3, [](Graph& graph, const Operands& x) { return graph.AddIf(x[0], x[1], x[2]); }}},
      {"ln", kPrimitive<kLog>},
      {"log", kPrimitive<kLog>},
      {"log10", {1, AddLog10}},
      {"max", kPrimitive<kMax, 2>},
      {"min", kPrimitive<kMin, 2>},
      {"mod", {2, AddModulo}},
      {"pow", kPrimitive<kPower, 2>},
      {"sign", {1, [](Graph& graph, const Operands& x) { return graph.AddSign(x[0]); }}},
      {"sin", kPrimitive<kSin>},
      {"sinh", kPrimitive<kSinh>},
      {"sqrt", kPrimitive<kSqrt>},
      {"tan", kPrimitive<kTan>},
      {"tanh", kPrimitive<kTanh>},
  };
  return functions;
}

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsContinuationByte(char c) { return (static_cast<unsigned char>(c) & 0xc0) == 0x80; }

// Bytes past ASCII count as letters, so that Greek names work.
bool IsNameCharacter(char c) {
  return IsDigit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' ||
         static_cast<unsigned char>(c) >= 0x80;
}

std::string FormatHint(const std::string& word, const std::vector<std::string>& candidates) {
  const std::string nearest = FindNearestWord(word, candidates);
  return nearest.empty() ? "" : fmt::format("; did you mean \"{}\"?", nearest);
}

// Recursive descent. The first error moves to the end of the text, so that every rule returns.
class Parser {
 public:
  Parser(std::string_view text, Graph& graph, LetterCase letter_case)
      : text_(text), graph_(graph), letter_case_(letter_case) {}

  absl::StatusOr<Expression> ParseText() {
    const Expression formula = ParseDisjunction();
    if (!SkipWhitespace().empty()) RecordError(offset_, "expected an operator");
    ONSET_RETURN_IF_ERROR(error_);
    return formula;
  }

 private:
  using Rule = Expression (Parser::*)();

  std::string_view SkipWhitespace() {
    offset_ = std::min(text_.find_first_not_of(" \t\r\n", offset_), text_.size());
    return text_.substr(offset_);
  }

  bool ConsumeToken(std::string_view token) {
    const std::string_view rest = SkipWhitespace();
    if (!rest.starts_with(token)) return false;
    const bool inside_word = IsNameCharacter(token.back()) && rest.size() > token.size() &&
                             IsNameCharacter(rest[token.size()]);
    if (!inside_word) offset_ += token.size();
    return !inside_word;
  }

  Expression RecordError(size_t position, const std::string& cause, const std::string& hint = "") {
    constexpr size_t kMaxQuotedLength = 200;
    const std::string_view before = text_.substr(0, position);
    const size_t column = 1 + position - std::ranges::count_if(before, IsContinuationByte);
    const std::string quoted =
        text_.size() > kMaxQuotedLength ? "" : fmt::format(" of \"{}\"", text_);
    error_.Update(MakeInvalidArgumentError("{} at column {}{}{}", cause, column, quoted, hint));
    offset_ = text_.size();
    return graph_.AddConstant(0);
  }

  Expression ParseNested(Rule rule) {
    if (depth_ == kMaxNesting) {
      return RecordError(offset_, fmt::format("more than {} levels of nesting", kMaxNesting));
    }
    ++depth_;
    const Expression formula = (this->*rule)();
    --depth_;
    return formula;
  }

  Expression AddAnd(Expression a, Expression b) {
    return graph_.AddOp(kGate, a, graph_.AddNot(graph_.AddNot(b)));
  }

  Expression ParseDisjunction() {
    Expression formula = ParseConjunction();
    while (ConsumeToken("or") || ConsumeToken("||")) {
      const Expression other = graph_.AddNot(ParseConjunction());
      formula = graph_.AddNot(AddAnd(graph_.AddNot(formula), other));
    }
    return formula;
  }

  Expression ParseConjunction() {
    Expression formula = ParseNegation();
    while (ConsumeToken("and") || ConsumeToken("&&")) formula = AddAnd(formula, ParseNegation());
    return formula;
  }

  Expression ParseNegation() {
    return ConsumeToken("not") || ConsumeToken("!")
               ? graph_.AddNot(ParseNested(&Parser::ParseNegation))
               : ParseComparison();
  }

  // Reads one "< b" that follows `a`, and leaves b in `a`.
  std::optional<Expression> ParseRelation(Expression& a) {
    for (const std::string_view sign : {"<=", ">=", "==", "!=", "<", ">"}) {
      if (!ConsumeToken(sign)) continue;
      Expression b = std::exchange(a, ParseSum());
      Expression c = a;
      if (sign == "==") return graph_.AddOp(kEqual, b, c);
      if (sign == "!=") return graph_.AddNot(graph_.AddOp(kEqual, b, c));
      if (sign[0] == '>') std::swap(b, c);
      return graph_.AddOp(sign.size() == 2 ? kLessEqual : kLess, b, c);
    }
    return std::nullopt;
  }

  Expression ParseComparison() {
    Expression last = ParseSum();
    std::optional<Expression> all;
    while (const std::optional<Expression> next = ParseRelation(last)) {
      all = all ? graph_.AddOp(kGate, *all, *next) : *next;
    }
    return all.value_or(last);
  }

  Expression ParseSum() {
    for (Expression formula = ParseProduct();;) {
      const bool plus = ConsumeToken("+");
      if (!plus && !ConsumeToken("-")) return formula;
      formula = graph_.AddOp(plus ? kAdd : kSubtract, formula, ParseProduct());
    }
  }

  Expression ParseProduct() {
    for (Expression formula = ParseUnary();;) {
      const bool times = ConsumeToken("*");
      if (!times && !ConsumeToken("/")) return formula;
      formula = graph_.AddOp(times ? kMultiply : kDivide, formula, ParseUnary());
    }
  }

  Expression ParseUnary() {
    if (ConsumeToken("-")) return graph_.AddOp(kNegate, ParseNested(&Parser::ParseUnary));
    if (ConsumeToken("+")) return ParseNested(&Parser::ParseUnary);
    const Expression base = ParseOperand();
    return ConsumeToken("^") || ConsumeToken("**")
               ? graph_.AddOp(kPower, base, ParseNested(&Parser::ParseUnary))
               : base;
  }

  Expression ParseOperand() {
    if (ConsumeToken("(")) {
      const Expression formula = ParseNested(&Parser::ParseDisjunction);
      return ConsumeToken(")") ? formula : RecordError(offset_, "expected an operator or \")\"");
    }
    const std::string_view rest = SkipWhitespace();
    const size_t position = offset_;
    if (rest.starts_with('`')) {
      const size_t end = rest.find('`', 1);
      if (end == std::string_view::npos) return RecordError(position, "unclosed backtick");
      offset_ += end + 1;
      return ResolveName(std::string(rest.substr(1, end - 1)), position);
    }
    if (!rest.empty() && (IsDigit(rest[0]) || rest[0] == '.')) return ParseNumber(rest);
    const std::string word(rest.begin(), std::ranges::find_if_not(rest, IsNameCharacter));
    if (word.empty()) return RecordError(position, "expected a number, a name or \"(\"");
    offset_ += word.size();
    return ConsumeToken("(") ? ParseCall(word, position) : ResolveName(word, position);
  }

  Expression ParseNumber(std::string_view rest) {
    double value = 0;
    const auto [end, error] = std::from_chars(rest.begin(), rest.end(), value);
    if (error != std::errc()) return RecordError(offset_, "malformed or oversized number");
    offset_ += end - rest.begin();
    return graph_.AddConstant(value);
  }

  Expression ResolveName(const std::string& name, size_t position) {
    const std::vector<std::string>& inputs = graph_.inputs();
    const std::optional<int> input = FindNameIndex(name, inputs);
    if (input && (inputs[*input] == name || letter_case_ == LetterCase::kAny)) return *input;
    if (name == "pi") return graph_.AddConstant(std::numbers::pi);
    return RecordError(position, fmt::format("unknown name \"{}\"", name),
                       FormatHint(name, inputs));
  }

  Expression ParseCall(const std::string& name, size_t position) {
    const auto found = GetFunctions().find(name);
    if (found == GetFunctions().end()) {
      std::vector<std::string> names;
      for (const auto& [known, function] : GetFunctions()) names.push_back(known);
      const bool is_input = std::ranges::count(graph_.inputs(), name) > 0;
      return RecordError(position, fmt::format("unknown function \"{}\"", name),
                         is_input ? "; a product needs \"*\"" : FormatHint(name, names));
    }
    Operands operands = {ParseNested(&Parser::ParseDisjunction)};
    while (ConsumeToken(",")) operands.push_back(ParseNested(&Parser::ParseDisjunction));
    if (!ConsumeToken(")")) return RecordError(offset_, "expected an operator, \",\" or \")\"");
    const auto [count, build] = found->second;
    if (operands.size() == count) return build(graph_, operands);
    return RecordError(position, fmt::format("\"{}\" takes {} argument{}, not {},", name, count,
                                             count == 1 ? "" : "s", operands.size()));
  }

  std::string_view text_;
  Graph& graph_;
  LetterCase letter_case_;
  size_t offset_ = 0;
  int depth_ = 0;
  absl::Status error_;
};

}  // namespace

absl::StatusOr<Expression> ParseFormula(std::string_view text, Graph& graph,
                                        LetterCase letter_case) {
  if (text.size() > kMaxLength) {
    return MakeInvalidArgumentError("the formula has {} characters; the limit is {}", text.size(),
                                    kMaxLength);
  }
  return Parser(text, graph, letter_case).ParseText();
}

bool IsIdentifier(std::string_view name) {
  return !name.empty() && !IsDigit(name[0]) && std::ranges::all_of(name, IsNameCharacter) &&
         name != "and" && name != "or" && name != "not";
}

}  // namespace onset::formula
