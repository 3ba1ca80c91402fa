cmake_minimum_required(VERSION 3.21)
project(vkc VERSION 0.1.0 LANGUAGES C CXX)

option(VKC_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(Warnings)
include(Embed)
include(Json)
include(Schema)

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(VKC_BUILD_TESTS)
  enable_testing()
  set(VKC_BUILD_JNI ON)
endif()

add_subdirectory(compiler)
add_subdirectory(runtime-lite)
include(RuntimeHeaders)
add_subdirectory(tools/vkc)
include(SourceArchive)

if(VKC_BUILD_TESTS)
  add_subdirectory(tests/support)
  add_subdirectory(tests/runtime)
  add_subdirectory(tests/unit)
  add_subdirectory(tests/gpu)
  add_subdirectory(tests/worst_driver)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/compatibility)
  add_subdirectory(bench)
endif()

# What a user of a checkout needs.
add_custom_target(vkc-tools)
add_dependencies(vkc-tools vkc vkc-run vkc-runtime-lite vkc-runtime-lite-shared vkc-chat-shared)
