# What `cmake --install` gives of the compiler: the vkc command. The wheel is the component "tools".
option(VKC_INSTALL_DEPENDENCIES "Install the shared libraries that vkc needs along with it" OFF)

add_executable(vkc::vkc ALIAS vkc)
if(VKC_INSTALL_DEPENDENCIES)
  set(dependencies RUNTIME_DEPENDENCY_SET vkcDependencies)
  set(private_dir ${CMAKE_INSTALL_LIBDIR}/vkc)
  if(APPLE)
    set_target_properties(vkc PROPERTIES INSTALL_RPATH @loader_path/../${private_dir})
  elseif(UNIX)
    set_target_properties(vkc PROPERTIES INSTALL_RPATH $ORIGIN/../${private_dir})
    # Unlike a RUNPATH, an RPATH also serves the libraries' own dependencies.
    target_link_options(vkc PRIVATE LINKER:--disable-new-dtags)
    # LLVM names libraries that vkc does not use, such as Z3.
    target_link_options(vkc PRIVATE LINKER:--as-needed)
  endif()
else()
  set_target_properties(vkc PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

install(TARGETS vkc EXPORT vkcCompilerTargets ${dependencies} COMPONENT tools)
install(EXPORT vkcCompilerTargets NAMESPACE vkc:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/vkc
        COMPONENT development)
if(VKC_INSTALL_DEPENDENCIES)
  # The system's C and C++ runtime stays out: a GPU driver may need a newer one than this.
  install(RUNTIME_DEPENDENCY_SET vkcDependencies
          PRE_EXCLUDE_REGEXES "^(ld-linux|lib(c|m|dl|rt|pthread)\\.so|api-ms-|ext-ms-)"
          POST_EXCLUDE_REGEXES "^(/usr)?/lib.*/lib(stdc\\+\\+|gcc_s|c\\+\\+|System)\\." "[Ss]ystem32"
          LIBRARY DESTINATION ${private_dir} COMPONENT tools
          RUNTIME COMPONENT tools)
endif()
