#include "server/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>

#include "proto/wire/study_text.h"

namespace onset {
namespace {

std::unique_ptr<spdlog::logger> logger;

void WriteLogLine(spdlog::level::level_enum level, const char* message, LogFields fields) {
  if (!logger) return;
  // A TOML string is a JSON string too.
  std::string line = "\"message\": " + QuoteToml(message);
  for (const auto& [key, value] : fields) line += ", " + QuoteToml(key) + ": " + QuoteToml(value);
  logger->log(level, line);
}

}  // namespace

void StartLog() {
  logger =
      std::make_unique<spdlog::logger>("onset", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern(R"({"time": "%Y-%m-%dT%H:%M:%S.%eZ", "level": "%l", %v})",
                      spdlog::pattern_time_type::utc);
}

void LogInfo(const char* message, LogFields fields) {
  WriteLogLine(spdlog::level::info, message, fields);
}

void LogWarning(const char* message, LogFields fields) {
  WriteLogLine(spdlog::level::warn, message, fields);
}

}  // namespace onset
