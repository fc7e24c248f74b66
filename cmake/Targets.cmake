# Compiler settings, and the one way in which a directory becomes a target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold ONSET_HAS_MOLD)
if(ONSET_HAS_MOLD)
  add_link_options(-fuse-ld=mold)
endif()
add_link_options(LINKER:--as-needed)

# The kernels keep vectors in arrays and structs, which SVE's sizeless types forbid. Arm uses NEON.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_compile_definitions("HWY_BROKEN_TARGETS=HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128")
endif()

if(ONSET_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=undefined)
  add_link_options(-fsanitize=address,undefined)
endif()

# Gives `target` the project's include root and warnings.
function(onset_configure_target target)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  # GCC 12 reports false overlaps and uninitialised reads inside std::string, std::optional and Eigen.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>
    $<$<BOOL:${ONSET_WERROR}>:-Werror>)
endfunction()

# Makes a static library of every .cc file under the current directory. The other arguments go to
# target_link_libraries. A subdirectory with a CMakeLists.txt of its own is left to that.
#
# The files of a directory compile as one unit, since most of the time goes into headers. Highway's
# kernels include themselves once for each SIMD target, and so compile alone, as does any file that
# has compile options of its own.
function(onset_add_library target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  file(GLOB_RECURSE nested_lists ${CMAKE_CURRENT_SOURCE_DIR}/*/CMakeLists.txt)
  foreach(nested_list ${nested_lists})
    cmake_path(GET nested_list PARENT_PATH directory)
    file(GLOB_RECURSE nested_sources ${directory}/*.cc)
    list(REMOVE_ITEM sources ${nested_sources})
  endforeach()
  foreach(source ${sources})
    file(STRINGS ${source} self_include REGEX "HWY_TARGET_INCLUDE")
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH directory)
    string(MAKE_C_IDENTIFIER ${directory} group)
    if(NOT self_include)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  add_library(${target} STATIC ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  onset_configure_target(${target})
  target_link_libraries(${target} ${ARGN})
endfunction()
