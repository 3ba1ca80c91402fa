file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(vkc ${sources})
vkc_enable_warnings(vkc)
vkc_allow_llvm_json(${sources})
target_link_libraries(vkc PRIVATE vkc-compiler vkc-runtime-tools)

include(InstallCompiler)
