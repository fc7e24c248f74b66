// The files of server/http/dashboard, built in by assets.cmake.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace onset::http {

// File contents by file name.
const std::map<std::string, std::string_view>& Assets();

}  // namespace onset::http
