# What runs beside Mesa's drivers. drivers.py builds this folder alone, for amd64 and for arm64.
cmake_minimum_required(VERSION 3.21)
project(vkc-meter LANGUAGES C CXX)
add_subdirectory(../../runtime-lite runtime-lite)
include(../../tests/layer/Layer.cmake)

add_executable(load-bundle load_bundle.c)
target_link_libraries(load-bundle PRIVATE vkc::runtime-lite)

vkc_add_layer(vkc-capture capture capture.cpp)
