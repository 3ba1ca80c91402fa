file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(vkc ${sources})
vkc_enable_warnings(vkc)
target_link_libraries(vkc PRIVATE vkc-compiler $<TARGET_NAME_IF_EXISTS:vkc::runtime-lite>)
