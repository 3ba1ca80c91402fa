# runtime-lite's tests. test_builds.py also builds this folder alone: for arm64, and with sanitizers.
cmake_minimum_required(VERSION 3.21)
project(vkc-runtime-tests LANGUAGES C CXX)
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(../../runtime-lite runtime-lite)
endif()
if(CMAKE_CROSSCOMPILING)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest REQUIRED)
endif()
find_program(VKC_GLSLANG NAMES glslang glslangValidator REQUIRED)

add_library(vkc-test-hooks SHARED hooks/hooks.cpp)
add_library(vkc-sample-bundle STATIC sample_bundle.cpp)
target_include_directories(vkc-sample-bundle PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Makes NAME.inc, which defines the array NAME.
function(embed_shader name source)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/shaders/${source})
  add_custom_command(
    OUTPUT ${name}.inc
    COMMAND ${VKC_GLSLANG} --quiet --target-env vulkan1.1 ${ARGN} --vn ${name} -o ${name}.inc ${source}
    DEPENDS ${source}
    VERBATIM)
  target_sources(vkc-sample-bundle PRIVATE ${name}.inc)
endfunction()
embed_shader(below_ten below_ten.comp)
embed_shader(scale scale.comp)
embed_shader(shift shift.comp)
embed_shader(step step.comp)
embed_shader(plain_width width.comp)
embed_shader(subgroup_width width.comp -DSUBGROUPS)

add_executable(vkc-loader-tests loader_test.cpp)
add_executable(vkc-runtime-tests allocations.cpp endurance_test.cpp fault_test.cpp
               image_arena_test.cpp interop_test.cpp load_test.cpp pacing_test.cpp profile_test.cpp
               progress_test.cpp run_test.cpp steps_test.cpp test_driver.cpp wrapper_test.cpp hooks/hooks.cpp)
# Android's part of vkc::camera is built here too, with declarations that stand in for the NDK's.
set(camera_sources android_driver.cpp camera_test.cpp ../../runtime-lite/camera/hardware_buffer.cpp)
target_sources(vkc-runtime-tests PRIVATE image_test.cpp ${camera_sources})
target_include_directories(vkc-runtime-tests SYSTEM PRIVATE android/include)
target_link_libraries(vkc-runtime-tests PRIVATE vkc::camera)
set_source_files_properties(${camera_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Its classes derive from those of the library, which have no type information.
set_source_files_properties(../../runtime-lite/camera/hardware_buffer.cpp
                            PROPERTIES COMPILE_OPTIONS -fno-rtti)
foreach(operator nwmRKSt9nothrow_t namRKSt9nothrow_t dlPv daPv dlPvm daPvm)
  target_link_options(vkc-runtime-tests PRIVATE LINKER:--wrap=_Z${operator})
endforeach()
# Each has a volk of its own, and one translation unit can have only one.
set_source_files_properties(interop_test.cpp hooks/hooks.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(run_bundle ../../examples/run_bundle.c)
set_target_properties(run_bundle PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
vkc_enable_warnings(run_bundle)
target_link_libraries(run_bundle PRIVATE vkc::runtime-lite)

add_executable(chat-example ../../examples/chat.c)
set_target_properties(chat-example PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
vkc_enable_warnings(chat-example)
target_link_libraries(chat-example PRIVATE vkc::chat)

foreach(target vkc-test-hooks vkc-sample-bundle vkc-loader-tests vkc-runtime-tests)
  vkc_enable_warnings(${target})
  target_link_libraries(${target} PRIVATE vkc-runtime-private vkc::runtime-lite)
endforeach()
foreach(target vkc-loader-tests vkc-runtime-tests)
  target_link_libraries(${target} PRIVATE vkc-sample-bundle GTest::gtest_main)
  add_test(NAME ${target} COMMAND ${target})
endforeach()
