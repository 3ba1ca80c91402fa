add_library(vkc-test-hooks SHARED hooks/hooks.cpp)
vkc_enable_warnings(vkc-test-hooks)
target_link_libraries(vkc-test-hooks PRIVATE vkc-runtime-private vkc::runtime-lite)
