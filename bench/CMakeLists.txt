add_executable(vkc-bench-passes passes.cpp)
vkc_enable_warnings(vkc-bench-passes)
target_link_libraries(vkc-bench-passes PRIVATE vkc-test-support)

add_executable(vkc-bench-display display.cpp)
vkc_enable_warnings(vkc-bench-display)
target_link_libraries(vkc-bench-display PRIVATE vkc-runtime-private vkc::runtime-lite)
