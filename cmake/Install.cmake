# `cmake --install` and the Debian package (`cpack`). The numerics install as a library too.

install(TARGETS onset DESTINATION bin)
install(DIRECTORY docs examples DESTINATION share/doc/onset)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/onset)
install(DIRECTORY proto/onset DESTINATION share/onset/proto)
foreach(unit onset.service onset-worker@.service)
  install(FILES deploy/systemd/${unit} DESTINATION lib/systemd/system)
endforeach()

set_target_properties(onset_base PROPERTIES EXPORT_NAME base)
set_target_properties(onset_numerics PROPERTIES EXPORT_NAME numerics)
install(TARGETS onset_base onset_numerics EXPORT onset_targets ARCHIVE DESTINATION lib
        INCLUDES DESTINATION include)
install(DIRECTORY workers/numerics/include/onset DESTINATION include)
install(EXPORT onset_targets NAMESPACE onset:: DESTINATION lib/cmake/onset)
install(FILES cmake/onset-config.cmake DESTINATION lib/cmake/onset)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Onset maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "gnuplot-nox | gnuplot")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ffmpeg)
include(CPack)
