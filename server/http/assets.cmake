# A script that writes OUTPUT: the definition of Assets(), from the files in dashboard/.
file(GLOB files ${CMAKE_CURRENT_LIST_DIR}/dashboard/*)
foreach(file ${files})
  cmake_path(GET file FILENAME name)
  file(READ ${file} text)
  string(APPEND entries "{\"${name}\", R\"asset(${text})asset\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"server/http/assets.h\"
const std::map<std::string, std::string_view>& onset::http::Assets() {
  static const std::map<std::string, std::string_view> assets = {\n${entries}};
  return assets;
}\n")
