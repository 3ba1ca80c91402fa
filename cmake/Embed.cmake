# vkc_embed(TARGET FUNCTION FILE...) adds to TARGET a definition of
# `llvm::ArrayRef<vkc::EmbeddedFile> vkc::FUNCTION()`, which gives the files as they were at build
# time. The same file, run as a script, writes that definition.

if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(vkc_embed target function)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DFUNCTION=${function} "-DFILES=${ARGN}"
              -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${ARGN} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      VERBATIM)
    target_sources(${target} PRIVATE ${output})
  endfunction()
  return()
endif()

set(arrays "")
set(entries "")
set(count 0)
foreach(file IN LISTS FILES)
  cmake_path(GET file FILENAME name)
  # Bytes, because some compilers limit the length of a string literal.
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${hex}")
  string(APPEND arrays "const char kFile${count}[] = {${bytes}0};\n")
  string(APPEND entries "{\"${name}\", {kFile${count}, sizeof(kFile${count}) - 1}},\n")
  math(EXPR count "${count} + 1")
endforeach()
file(WRITE ${OUTPUT} "#include \"compiler/support/embedded_file.h\"
namespace vkc {
${arrays}
llvm::ArrayRef<EmbeddedFile> ${FUNCTION}() {
static const std::vector<EmbeddedFile> files = {${entries}};
return files;
}
}
")
