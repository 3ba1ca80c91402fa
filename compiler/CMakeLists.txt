find_package(LLVM REQUIRED CONFIG)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(vkc-compiler STATIC ${sources})
vkc_enable_warnings(vkc-compiler)
target_compile_features(vkc-compiler PUBLIC cxx_std_20)
target_include_directories(vkc-compiler PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
target_include_directories(vkc-compiler SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_link_libraries(vkc-compiler PUBLIC LLVMSupport)
