onset_add_library(onset_runtime PUBLIC onset_wire PRIVATE onset_jobs spdlog::spdlog)
