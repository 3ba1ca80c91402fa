file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(vkc ${sources})
vkc_enable_warnings(vkc)
vkc_allow_llvm_json(${sources})
target_link_libraries(vkc PRIVATE vkc-compiler vkc-runtime-tools)

# The command carries the code that writes its input, so the Python package needs no build step.
foreach(name graph chat)
  set(schema ${PROJECT_SOURCE_DIR}/schema/${name}.fbs)
  set(writer ${CMAKE_CURRENT_BINARY_DIR}/${name}_generated.py)
  add_custom_command(
    OUTPUT ${writer}
    COMMAND ${VKC_FLATC} --python --gen-object-api --gen-onefile -o ${CMAKE_CURRENT_BINARY_DIR}
            ${schema}
    DEPENDS ${schema}
    VERBATIM)
  list(APPEND writers ${writer})
endforeach()
vkc_embed(vkc graphWriterFiles ${writers})

file(GLOB device_tests CONFIGURE_DEPENDS device_tests/*.vkir)
vkc_embed(vkc deviceTestFiles ${device_tests})

include(InstallCompiler)
