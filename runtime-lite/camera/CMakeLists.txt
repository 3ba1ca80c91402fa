# vkc::camera. It reaches into runtime-lite's classes, so it goes with the static library alone.
add_library(vkc-camera STATIC pixel_copier.cpp transfer.cpp vulkan_objects.cpp)
add_library(vkc::camera ALIAS vkc-camera)
set_target_properties(vkc-camera PROPERTIES EXPORT_NAME camera)
vkc_configure_runtime(vkc-camera)
target_include_directories(vkc-camera PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                           PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(vkc-camera PUBLIC vkc-runtime-lite)
if(ANDROID)
  target_sources(vkc-camera PRIVATE hardware_buffer.cpp)
  target_link_libraries(vkc-camera PRIVATE android)
endif()

# The source archive comes with the shader compiled.
if(NOT EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/copy_pixels.inc)
  add_custom_command(
    OUTPUT copy_pixels.inc
    COMMAND ${VKC_GLSLANG} --quiet --target-env vulkan1.1 --vn kCopyPixels -o copy_pixels.inc
            ${CMAKE_CURRENT_SOURCE_DIR}/copy_pixels.comp
    DEPENDS copy_pixels.comp
    VERBATIM)
  target_sources(vkc-camera PRIVATE copy_pixels.inc)
endif()
