# find_package(onset) gives the target onset::numerics.

include(CMakeFindDependencyMacro)
foreach(package absl Boost Eigen3 fmt hwy TBB)
  find_dependency(${package} CONFIG)
endforeach()
find_dependency(Threads)
find_dependency(PkgConfig)
pkg_check_modules(fftw REQUIRED IMPORTED_TARGET fftw3f)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
include(${CMAKE_CURRENT_LIST_DIR}/onset_targets.cmake)
set_property(TARGET onset::numerics APPEND PROPERTY INTERFACE_COMPILE_FEATURES cxx_std_20)
