# A separate project, built against an installed Onset: pass -DCMAKE_PREFIX_PATH=PREFIX.
cmake_minimum_required(VERSION 3.25)
project(onset_library_test LANGUAGES C CXX)

find_package(onset REQUIRED)
add_executable(library_test main.cc)
target_link_libraries(library_test PRIVATE onset::numerics)
