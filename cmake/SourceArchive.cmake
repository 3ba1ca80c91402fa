# The target vkc-runtime-source makes an archive of runtime-lite that needs only a C++ compiler: it
# holds the generated schema and this machine's Vulkan headers, FlatBuffers headers and volk.
set(name vkc-runtime-lite-${PROJECT_VERSION})
set(stage ${PROJECT_BINARY_DIR}/source-archive/${name})
set(archive ${PROJECT_BINARY_DIR}/${name}.tar.gz)

file(GLOB vulkan_headers ${VKC_VULKAN_INCLUDE}/vulkan/*.h)

configure_file(${CMAKE_CURRENT_LIST_DIR}/package/archive-CMakeLists.txt.in archive-CMakeLists.txt @ONLY)
configure_file(${CMAKE_CURRENT_LIST_DIR}/package/archive-README.md.in archive-README.md @ONLY)

set(copy ${CMAKE_COMMAND} -E copy)
set(copy_folder ${CMAKE_COMMAND} -E copy_directory)
set(runtime ${PROJECT_SOURCE_DIR}/runtime-lite)
add_custom_target(
  vkc-runtime-source
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${stage}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${stage}/schema ${stage}/third_party/vulkan
  COMMAND ${copy_folder} ${runtime}/android ${stage}/runtime-lite/android
  COMMAND ${copy_folder} ${runtime}/camera ${stage}/runtime-lite/camera
  COMMAND ${copy} ${PROJECT_BINARY_DIR}/runtime-lite/camera/copy_pixels.inc ${stage}/runtime-lite/camera
  COMMAND ${copy_folder} ${runtime}/chat ${stage}/runtime-lite/chat
  COMMAND ${CMAKE_COMMAND} -E rm ${stage}/runtime-lite/chat/CMakeLists.txt
  COMMAND ${copy_folder} ${runtime}/include ${stage}/runtime-lite/include
  COMMAND ${copy_folder} ${runtime}/java ${stage}/runtime-lite/java
  COMMAND ${copy_folder} ${runtime}/src ${stage}/runtime-lite/src
  COMMAND ${copy_folder} ${runtime}/tools ${stage}/runtime-lite/tools
  COMMAND ${copy} ${runtime}/exports.map ${stage}/runtime-lite
  COMMAND ${copy} ${PROJECT_BINARY_DIR}/generated/schema/bundle_generated.h
          ${PROJECT_BINARY_DIR}/generated/schema/chat_generated.h
          ${PROJECT_SOURCE_DIR}/schema/image_header.h ${stage}/schema
  COMMAND ${copy} ${vulkan_headers} ${stage}/third_party/vulkan
  COMMAND ${copy_folder} ${VKC_VULKAN_INCLUDE}/vk_video ${stage}/third_party/vk_video
  COMMAND ${copy_folder} ${VKC_FLATBUFFERS_INCLUDE}/flatbuffers ${stage}/third_party/flatbuffers
  COMMAND ${copy} ${VKC_VOLK_DIR}/volk.h ${VKC_VOLK_DIR}/volk.c ${stage}/third_party
  COMMAND ${copy} ${CMAKE_CURRENT_LIST_DIR}/package/vkcAddBundle.cmake ${stage}
  COMMAND ${copy} ${PROJECT_SOURCE_DIR}/LICENSE ${stage}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${stage}/third_party/licenses "-DFILES=${VKC_RUNTIME_THIRD_PARTY}"
          -P ${CMAKE_CURRENT_LIST_DIR}/CollectLicenses.cmake
  COMMAND ${copy} archive-CMakeLists.txt ${stage}/CMakeLists.txt
  COMMAND ${copy} archive-README.md ${stage}/README.md
  COMMAND ${CMAKE_COMMAND} -E chdir ${stage}/.. ${CMAKE_COMMAND} -E tar czf ${archive} ${name}
  COMMENT "Making ${archive}"
  VERBATIM)
add_dependencies(vkc-runtime-source vkc-schema-bundle vkc-schema-chat vkc-camera)
