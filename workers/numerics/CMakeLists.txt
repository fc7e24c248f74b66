onset_add_library(onset_numerics PUBLIC onset_base
                  PRIVATE Eigen3::Eigen hwy::hwy TBB::tbb Boost::headers PkgConfig::fftw ${SVM_LIBRARY})
target_include_directories(onset_numerics PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_include_directories(onset_numerics SYSTEM PRIVATE ${XBYAK_INCLUDE_DIR})
# No processor in use has SSSE3 without SSE4, and every target costs compile time.
target_compile_definitions(onset_numerics PUBLIC HWY_DISABLED_TARGETS=HWY_SSSE3)
target_compile_options(onset_numerics PRIVATE -fno-math-errno)
# Replays must give the same bits on every target, so only the source decides what is fused.
set_source_files_properties(simulation/cpu/functions.cc simulation/cpu/interpreter.cc
                            simulation/cpu/kernels.cc PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
# These rely on the compiler to vectorise plain loops, which GCC does fully only at -O3.
set_source_files_properties(formula/tape.cc inverse/image.cc inverse/tile_fit.cc inverse/weak_form.cc
                            linalg/band_matrix.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
set_source_files_properties(classify/svm.cc PROPERTIES COMPILE_OPTIONS "-isystem;${SVM_INCLUDE_DIR}")
