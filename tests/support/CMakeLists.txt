file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(vkc-test-support STATIC ${sources})
vkc_enable_warnings(vkc-test-support)
target_link_libraries(vkc-test-support PUBLIC vkc-compiler)
