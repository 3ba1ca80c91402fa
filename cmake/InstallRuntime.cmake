# What `cmake --install` gives of runtime-lite: its libraries, headers and CMake package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/vkc)
install(TARGETS vkc-runtime-lite vkc-runtime-lite-shared vkc-chat vkc-chat-shared
        EXPORT vkcRuntimeTargets
        RUNTIME COMPONENT tools
        LIBRARY COMPONENT tools
        ARCHIVE COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET vkc-camera)
  install(TARGETS vkc-camera EXPORT vkcRuntimeTargets ARCHIVE COMPONENT development)
  install(DIRECTORY camera/include/ TYPE INCLUDE COMPONENT development)
endif()
install(TARGETS vkc-run COMPONENT runner)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT development)
install(EXPORT vkcRuntimeTargets NAMESPACE vkc:: DESTINATION ${package_dir} COMPONENT development)

# Every release can stand in for an earlier one.
write_basic_package_version_file(vkcConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/package/vkcConfig.cmake
              ${CMAKE_CURRENT_LIST_DIR}/package/vkcAddBundle.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/vkcConfigVersion.cmake
        DESTINATION ${package_dir} COMPONENT development)
