find_package(LLVM REQUIRED CONFIG)
find_package(Threads REQUIRED)
find_package(SPIRV-Tools REQUIRED CONFIG)
find_package(SPIRV-Tools-opt REQUIRED CONFIG)
find_package(glslang REQUIRED CONFIG)
find_package(spirv_cross_core REQUIRED CONFIG)
find_path(VKC_PROTOZERO_INCLUDE protozero/pbf_reader.hpp REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(vkc-compiler STATIC ${sources})
vkc_enable_warnings(vkc-compiler)
vkc_allow_llvm_json(${sources})
target_compile_features(vkc-compiler PUBLIC cxx_std_20)
target_include_directories(vkc-compiler PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(vkc-compiler SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_include_directories(vkc-compiler SYSTEM PRIVATE ${VKC_PROTOZERO_INCLUDE})
target_compile_definitions(vkc-compiler PUBLIC VKC_VERSION="${PROJECT_VERSION}")
target_link_libraries(
  vkc-compiler
  PUBLIC LLVMSupport Threads::Threads SPIRV-Tools-opt glslang::glslang glslang::SPIRV
         glslang::glslang-default-resource-limits spirv-cross-core)

# One file of each package that is linked in, by which its licence is found.
foreach(library LLVMSupport SPIRV-Tools-opt glslang::glslang spirv-cross-core)
  get_target_property(location ${library} LOCATION)
  set_property(TARGET vkc-compiler APPEND PROPERTY VKC_THIRD_PARTY ${location})
endforeach()
set_property(TARGET vkc-compiler APPEND PROPERTY VKC_THIRD_PARTY
                                                 ${VKC_PROTOZERO_INCLUDE}/protozero/pbf_reader.hpp)

# A glslang from conda-forge needs the newer C++ runtime that lies beside it.
get_target_property(glslang_library glslang::glslang LOCATION)
cmake_path(GET glslang_library PARENT_PATH glslang_folder)
if(EXISTS ${glslang_folder}/libstdc++.so)
  target_link_directories(vkc-compiler PUBLIC ${glslang_folder})
endif()

file(GLOB schemas CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/schema/*.fbs)
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM name)
  target_link_libraries(vkc-compiler PUBLIC vkc-schema-${name})
endforeach()

file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.glsl)
vkc_embed(vkc-compiler kernelFiles ${kernels})
file(GLOB targets CONFIGURE_DEPENDS target/builtin/*.json)
vkc_embed(vkc-compiler targetFiles ${targets})
