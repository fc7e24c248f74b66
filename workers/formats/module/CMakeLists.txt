# The formats whose libraries are slow to load; see ../module.h.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(onset_module MODULE ${sources})
onset_configure_target(onset_module)
target_link_libraries(onset_module PRIVATE onset_formats PkgConfig::heavy_formats HDF5::HDF5
                      ${MATIO_LIBRARY})
set_target_properties(onset_module PROPERTIES
  PREFIX "" OUTPUT_NAME onset_formats LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS onset_module LIBRARY DESTINATION lib/onset)
