onset_add_library(onset_server PUBLIC onset_storage
                  PRIVATE onset_figures onset_jobs absl::btree gRPC::grpc++_reflection Boost::headers
                          OpenSSL::SSL spdlog::spdlog)
configure_file(release.h.in ${PROJECT_BINARY_DIR}/generated/server/release.h)

file(GLOB dashboard CONFIGURE_DEPENDS http/dashboard/*)
set(assets ${PROJECT_BINARY_DIR}/generated/server/assets.cc)
add_custom_command(
  OUTPUT ${assets}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${assets} -P ${CMAKE_CURRENT_SOURCE_DIR}/http/assets.cmake
  DEPENDS http/assets.cmake ${dashboard})
target_sources(onset_server PRIVATE ${assets})
