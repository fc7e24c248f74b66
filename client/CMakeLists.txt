onset_add_library(onset_client PUBLIC onset_wire onset_formats
                  PRIVATE onset_results tomlplusplus::tomlplusplus)
