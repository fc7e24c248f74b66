cmake_minimum_required(VERSION 3.25)

find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  unset(CMAKE_CXX_COMPILER_LAUNCHER CACHE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "Flags of the release build")

project(onset VERSION 0.3.0 LANGUAGES C CXX
        DESCRIPTION "Finds where a pattern-forming system changes behaviour")

option(ONSET_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ONSET_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Targets.cmake)
include(cmake/Dependencies.cmake)

enable_testing()
add_subdirectory(base)
add_subdirectory(proto)
add_subdirectory(storage)
add_subdirectory(workers/numerics)
add_subdirectory(workers/results)
add_subdirectory(workers/formats)
add_subdirectory(workers/formats/module)
add_subdirectory(workers/jobs)
add_subdirectory(workers/runtime)
add_subdirectory(server/figures)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(client/cli)
add_subdirectory(tests)

include(cmake/Install.cmake)
