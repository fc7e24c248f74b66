// The server's log, on stderr: one JSON object a line.
#pragma once

#include <initializer_list>
#include <string>
#include <utility>

namespace onset {

using LogFields = std::initializer_list<std::pair<const char*, std::string>>;

// Nothing is logged until this is called, so that `onset run` stays quiet.
void StartLog();
void LogInfo(const char* message, LogFields fields = {});
void LogWarning(const char* message, LogFields fields = {});

}  // namespace onset
