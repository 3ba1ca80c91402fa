include(../layer/Layer.cmake)
find_package(spirv_cross_core REQUIRED CONFIG)

vkc_add_layer(vkc-worst-driver worst_driver editor.cpp faults.cpp hooks.cpp)
# Only for SPIR-V's headers.
target_include_directories(vkc-worst-driver SYSTEM
                           PRIVATE $<TARGET_PROPERTY:spirv-cross-core,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(vkc-worst-driver PRIVATE SPV_ENABLE_UTILITY_CODE)

add_custom_command(
  OUTPUT probe.inc
  COMMAND ${VKC_GLSLANG} --quiet --target-env vulkan1.1 --vn probe -o probe.inc
          ${CMAKE_CURRENT_SOURCE_DIR}/probe.comp
  DEPENDS probe.comp
  VERBATIM)
add_executable(vkc-write-probe write_probe.cpp probe.inc)
vkc_enable_warnings(vkc-write-probe)
target_include_directories(vkc-write-probe PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(vkc-write-probe PRIVATE vkc-sample-bundle vkc-runtime-private vkc::runtime-lite)
