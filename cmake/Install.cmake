include(CMakePackageConfigHelpers)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/FastTTS)
get_property(components GLOBAL PROPERTY fasttts_components)
list(TRANSFORM components PREPEND fasttts_ OUTPUT_VARIABLE targets)

install(TARGETS ${targets} EXPORT FastTTSTargets)
install(EXPORT FastTTSTargets NAMESPACE FastTTS:: DESTINATION ${config_dir})
install(DIRECTORY include/fasttts TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

# Every release keeps the API of those before it.
write_basic_package_version_file(FastTTSConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/FastTTSConfig.cmake ${PROJECT_BINARY_DIR}/FastTTSConfigVersion.cmake
        DESTINATION ${config_dir})
