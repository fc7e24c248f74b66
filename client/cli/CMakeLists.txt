onset_add_library(onset_cli PRIVATE onset_client onset_figures onset_jobs onset_runtime onset_server
                  CLI11::CLI11 spdlog::spdlog tomlplusplus::tomlplusplus)
set_source_files_properties(command_line.cc PROPERTIES COMPILE_OPTIONS -O0)

add_executable(onset main.cc)
onset_configure_target(onset)
target_link_libraries(onset PRIVATE onset_cli onset_server)
add_dependencies(onset onset_module)
# Results are many small messages, on which glibc's allocator spends a fifth of the time. The
# sanitizers bring their own.
if(NOT ONSET_SANITIZE)
  target_link_libraries(onset PRIVATE mimalloc)
endif()
