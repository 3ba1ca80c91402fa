add_executable(vkc-bench-passes passes.cpp)
vkc_enable_warnings(vkc-bench-passes)
target_link_libraries(vkc-bench-passes PRIVATE vkc-test-support)
