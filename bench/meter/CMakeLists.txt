# What runs beside Mesa's drivers. drivers.py builds this folder alone, for amd64 and for arm64.
cmake_minimum_required(VERSION 3.21)
project(vkc-meter LANGUAGES C CXX)
add_subdirectory(../../runtime-lite runtime-lite)
find_package(VulkanHeaders REQUIRED CONFIG)

add_executable(load-bundle load_bundle.c)
target_link_libraries(load-bundle PRIVATE vkc::runtime-lite)

add_library(capture MODULE capture.cpp)
target_compile_features(capture PRIVATE cxx_std_17)
target_link_libraries(capture PRIVATE Vulkan::Headers)
vkc_enable_warnings(capture)
configure_file(capture.json layers/capture.json COPYONLY)
