find_package(GTest REQUIRED)

# test_gpu.py runs this, so that the validation layer watches it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(APPEND sources ${PROJECT_SOURCE_DIR}/tools/vkc/loaded_method.cpp
     ${PROJECT_SOURCE_DIR}/tools/vkc/native_target.cpp)
add_executable(vkc-gpu-tests ${sources})
vkc_enable_warnings(vkc-gpu-tests)
target_compile_definitions(vkc-gpu-tests PRIVATE VKC_GPU_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(vkc-gpu-tests PRIVATE vkc-test-support vkc-test-hooks vkc-runtime-tools GTest::gtest)
