# Before version 16, llvm/Support/JSON.h does not parse as C++20 under Clang, and so not under
# clang-tidy. This makes C++17 of those among the given sources that include it.
function(vkc_allow_llvm_json)
  foreach(source IN LISTS ARGN)
    file(STRINGS ${source} includes REGEX "^#include \"llvm/Support/JSON.h\"")
    if(includes AND NOT MSVC)
      set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS -std=c++17)
    endif()
  endforeach()
endfunction()
