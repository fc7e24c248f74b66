onset_add_library(onset_base PUBLIC absl::statusor absl::strings fmt::fmt PkgConfig::sodium
                  Threads::Threads)
set_target_properties(onset_base PROPERTIES POSITION_INDEPENDENT_CODE ON)
