# find_package(vkc) gives vkc::runtime-lite, vkc::chat, their -shared forms and vkc_add_bundle(), and
# vkc::vkc if the compiler was installed too.

# The static library has a C header, but is linked as C++.
enable_language(CXX)
include(CMakeFindDependencyMacro)
find_dependency(Threads)

include(${CMAKE_CURRENT_LIST_DIR}/vkcRuntimeTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/vkcCompilerTargets.cmake OPTIONAL)
include(${CMAKE_CURRENT_LIST_DIR}/vkcAddBundle.cmake)
