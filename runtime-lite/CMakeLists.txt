# runtime-lite builds alone: add_subdirectory() this folder and link vkc::runtime-lite.
cmake_minimum_required(VERSION 3.21)
project(vkc-runtime-lite VERSION 0.1.0 LANGUAGES C CXX)

option(VKC_BUILD_JNI "Build libvkc-jni, for the Java API" OFF)

include(${CMAKE_CURRENT_LIST_DIR}/../cmake/Schema.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/../cmake/Warnings.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/../cmake/package/vkcAddBundle.cmake)

find_package(Threads REQUIRED)
if(NOT TARGET Vulkan::Headers)
  find_package(VulkanHeaders REQUIRED CONFIG)
endif()
find_path(VKC_VOLK_DIR volk.c PATH_SUFFIXES volk Volk REQUIRED CMAKE_FIND_ROOT_PATH_BOTH
          DOC "The folder of volk.h and volk.c")

# What runtime-lite's own sources need, as do the tests that see its private headers.
add_library(vkc-runtime-private INTERFACE)
target_compile_features(vkc-runtime-private INTERFACE cxx_std_17)
target_include_directories(vkc-runtime-private INTERFACE .. include)
target_include_directories(vkc-runtime-private SYSTEM INTERFACE ${VKC_VOLK_DIR})
target_compile_definitions(vkc-runtime-private INTERFACE _FILE_OFFSET_BITS=64)
target_link_libraries(vkc-runtime-private INTERFACE vkc-schema-bundle Vulkan::Headers)

function(vkc_configure_runtime target)
  vkc_enable_warnings(${target})
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:vkc-runtime-private>)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON
                                             CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE -fno-exceptions -fno-rtti -ffunction-sections
                                             -fdata-sections)
  endif()
endfunction()

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/api\\.cpp$")
add_library(vkc-runtime-objects OBJECT ${sources})
vkc_configure_runtime(vkc-runtime-objects)
# It must be the first to include volk, so a unity build has to leave it apart.
set_source_files_properties(src/functions.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Only api.cpp is compiled twice, since only the shared library exports it.
add_library(vkc-runtime-lite STATIC src/api.cpp $<TARGET_OBJECTS:vkc-runtime-objects>)
add_library(vkc-runtime-lite-shared SHARED src/api.cpp $<TARGET_OBJECTS:vkc-runtime-objects>)
add_library(vkc::runtime-lite ALIAS vkc-runtime-lite)
add_library(vkc::runtime-lite-shared ALIAS vkc-runtime-lite-shared)
set_target_properties(vkc-runtime-lite PROPERTIES EXPORT_NAME runtime-lite)
set_target_properties(vkc-runtime-lite-shared PROPERTIES EXPORT_NAME runtime-lite-shared
                      OUTPUT_NAME vkc-runtime-lite ARCHIVE_OUTPUT_NAME vkc-runtime-lite-import)
foreach(library vkc-runtime-lite vkc-runtime-lite-shared)
  vkc_configure_runtime(${library})
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_compile_definitions(${library} PRIVATE VKC_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

# A shared library exports only what is declared with `macro`.
function(vkc_export_api target macro)
  if(WIN32)
    target_compile_definitions(${target} PRIVATE "${macro}=__declspec(dllexport)")
  else()
    target_compile_options(${target} PRIVATE "-D${macro}=__attribute__((visibility(\"default\")))")
  endif()
  if(APPLE)
    target_link_options(${target} PRIVATE LINKER:-dead_strip)
  elseif(UNIX)
    # Android requires 16 KiB pages.
    target_link_options(${target} PRIVATE LINKER:--gc-sections
                        LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map
                        LINKER:-z,max-page-size=16384)
  endif()
endfunction()
vkc_export_api(vkc-runtime-lite-shared VKC_API)

add_subdirectory(chat)

file(GLOB sources CONFIGURE_DEPENDS tools/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(vkc-runtime-tools STATIC EXCLUDE_FROM_ALL ${sources})
vkc_configure_runtime(vkc-runtime-tools)
target_compile_features(vkc-runtime-tools PUBLIC cxx_std_17)
target_include_directories(vkc-runtime-tools PUBLIC ..)
target_link_libraries(vkc-runtime-tools PUBLIC vkc-runtime-lite vkc-chat)

# vkc::camera has a shader of its own, and is left out where that cannot be compiled.
find_program(VKC_GLSLANG NAMES glslang glslangValidator)
if(VKC_GLSLANG)
  add_subdirectory(camera)
endif()

if(VKC_BUILD_JNI)
  add_subdirectory(java)
endif()

add_executable(vkc-run tools/main.cpp)
vkc_configure_runtime(vkc-run)
target_link_libraries(vkc-run PRIVATE vkc-runtime-tools)
if(MINGW)
  target_link_options(vkc-run PRIVATE -municode)
elseif(UNIX AND NOT APPLE)
  target_link_options(vkc-run PRIVATE LINKER:-z,max-page-size=16384)
endif()
# An app that adds this folder builds only the library that it links.
if(NOT PROJECT_IS_TOP_LEVEL AND NOT CMAKE_PROJECT_NAME STREQUAL "vkc")
  set_target_properties(vkc-run vkc-runtime-lite vkc-runtime-lite-shared vkc-chat vkc-chat-shared
                        PROPERTIES EXCLUDE_FROM_ALL ON)
  if(TARGET vkc-camera)
    set_target_properties(vkc-camera PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
else()
  include(${CMAKE_CURRENT_LIST_DIR}/../cmake/InstallRuntime.cmake)
endif()
