# vkc_add_bundle(NAME MODEL model.fb [OUTPUT model.vkb] [OPTIONS flag...] [DEPENDS file...])
#
# Adds the target NAME, which compiles MODEL during the build, and again whenever the model, the
# compiler or one of DEPENDS changes. OUTPUT is relative to the current build folder, and defaults to
# NAME.vkb; the variable NAME_BUNDLE is set to its full path. OPTIONS go to `vkc compile`, which runs
# in the current source folder. Set VKC_EXECUTABLE to choose the compiler.
include_guard(GLOBAL)

function(vkc_add_bundle name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MODEL;OUTPUT" "OPTIONS;DEPENDS")
  if(NOT arg_MODEL OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: vkc_add_bundle(NAME MODEL model.fb [OUTPUT model.vkb] "
                        "[OPTIONS flag...] [DEPENDS file...])")
  endif()
  if(NOT arg_OUTPUT)
    set(arg_OUTPUT ${name}.vkb)
  endif()
  get_filename_component(model "${arg_MODEL}" ABSOLUTE)
  get_filename_component(bundle "${arg_OUTPUT}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  get_filename_component(folder "${bundle}" DIRECTORY)

  if(NOT VKC_EXECUTABLE AND TARGET vkc::vkc AND NOT CMAKE_CROSSCOMPILING)
    set(compiler $<TARGET_FILE:vkc::vkc>)
  else()
    find_program(VKC_EXECUTABLE vkc NO_CMAKE_FIND_ROOT_PATH DOC "The vkc of the build machine")
    if(NOT VKC_EXECUTABLE)
      message(FATAL_ERROR "vkc_add_bundle needs the vkc command: put it on PATH, or set VKC_EXECUTABLE")
    endif()
    set(compiler ${VKC_EXECUTABLE})
  endif()

  add_custom_command(
    OUTPUT "${bundle}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND "${compiler}" compile "${model}" -o "${bundle}" ${arg_OPTIONS}
    DEPENDS "${model}" "${compiler}" ${arg_DEPENDS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    VERBATIM)
  add_custom_target(${name} ALL DEPENDS "${bundle}")
  set(${name}_BUNDLE "${bundle}" PARENT_SCOPE)
endfunction()
