# An app's project, which tests/e2e/test_packages.py builds against each way of getting vkc.
cmake_minimum_required(VERSION 3.18)
project(app LANGUAGES C CXX)

if(VKC_SOURCE)
  add_subdirectory(${VKC_SOURCE} vkc)
else()
  find_package(vkc 0.1 REQUIRED)
endif()

vkc_add_bundle(double MODEL double.vkir OUTPUT assets/double.vkb OPTIONS --target portable)

add_executable(app app.c)
target_link_libraries(app PRIVATE vkc::runtime-lite)
target_compile_definitions(app PRIVATE BUNDLE="${double_BUNDLE}")
add_dependencies(app double)
