cmake_minimum_required(VERSION 3.20)
project(vkc VERSION 0.1.0 LANGUAGES C CXX)

option(VKC_BUILD_TESTS "Build the tests" ON)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Warnings)

add_subdirectory(compiler)

if(VKC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
