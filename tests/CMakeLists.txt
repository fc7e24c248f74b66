# Built on request (`--target unit_tests`, `--target benchmarks`), so the default build is the program.

find_package(GTest CONFIG)
find_package(benchmark CONFIG)
if(NOT GTest_FOUND OR NOT benchmark_FOUND)
  return()
endif()

# unit/AREA/*.cc become the program AREA_test, linked to the other arguments.
add_custom_target(unit_tests)
function(onset_add_unit_test area)
  file(GLOB sources CONFIGURE_DEPENDS unit/${area}/*.cc)
  if(NOT sources)
    return()
  endif()
  add_executable(${area}_test EXCLUDE_FROM_ALL ${sources})
  onset_configure_target(${area}_test)
  target_compile_options(${area}_test PRIVATE -O1)
  target_compile_definitions(${area}_test PRIVATE ONSET_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
  target_link_libraries(${area}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  add_dependencies(unit_tests ${area}_test)
  add_test(NAME ${area} COMMAND ${area}_test --gtest_brief=1)
endfunction()

foreach(area execution linalg statistics solvers formula simulation features learning continuation
             validation inverse classify)
  onset_add_unit_test(${area} onset_numerics hwy::hwy)
endforeach()
onset_add_unit_test(base onset_base)
onset_add_unit_test(storage onset_storage)
onset_add_unit_test(results onset_results)

add_executable(library_test EXCLUDE_FROM_ALL library/main.cc)
onset_configure_target(library_test)
target_link_libraries(library_test PRIVATE onset_numerics)
add_dependencies(unit_tests library_test)
add_test(NAME library COMMAND library_test)

# Preloaded by the service tests, to make a process run as on a processor without fused multiply-add.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_library(hide_fma MODULE EXCLUDE_FROM_ALL service/hide_fma.cc)
  onset_configure_target(hide_fma)
  target_link_libraries(hide_fma PRIVATE hwy::hwy)
  set_target_properties(hide_fma PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(unit_tests hide_fma)
endif()

# bench/NAME_bench.cc becomes the program NAME_bench.
add_custom_target(benchmarks)
file(GLOB benchmarks CONFIGURE_DEPENDS bench/*_bench.cc)
foreach(source ${benchmarks})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  onset_configure_target(${name})
  target_link_libraries(${name} PRIVATE onset_numerics hwy::hwy PkgConfig::fftw
                        benchmark::benchmark_main)
  add_dependencies(benchmarks ${name})
endforeach()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_library(hide_avx512 MODULE EXCLUDE_FROM_ALL bench/hide_avx512.cc)
  onset_configure_target(hide_avx512)
  set_target_properties(hide_avx512 PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(benchmarks hide_avx512)
endif()
