onset_add_library(onset_formats PUBLIC onset_base
                  PRIVATE PkgConfig::formats Iconv::Iconv ${CMAKE_DL_LIBS})
set_target_properties(onset_formats PROPERTIES POSITION_INDEPENDENT_CODE ON)
