file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(vkc ${sources})
vkc_enable_warnings(vkc)
vkc_allow_llvm_json(${sources})
target_link_libraries(vkc PRIVATE vkc-compiler vkc-runtime-tools)

# The command carries the code that writes its input, so the Python package needs no build step.
set(graph_schema ${PROJECT_SOURCE_DIR}/schema/graph.fbs)
set(graph_writer ${CMAKE_CURRENT_BINARY_DIR}/graph_generated.py)
add_custom_command(
  OUTPUT ${graph_writer}
  COMMAND ${VKC_FLATC} --python --gen-object-api --gen-onefile -o ${CMAKE_CURRENT_BINARY_DIR}
          ${graph_schema}
  DEPENDS ${graph_schema}
  VERBATIM)
vkc_embed(vkc graphWriterFiles ${graph_writer})

file(GLOB device_tests CONFIGURE_DEPENDS device_tests/*.vkir)
vkc_embed(vkc deviceTestFiles ${device_tests})

include(InstallCompiler)
