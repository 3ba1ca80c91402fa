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

get_target_property(third_party vkc-compiler VKC_THIRD_PARTY)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT tools)
install(CODE "include([[${CMAKE_CURRENT_LIST_DIR}/CollectLicenses.cmake]])
              set(license_folder [[${CMAKE_INSTALL_DOCDIR}/licenses]])
              cmake_path(ABSOLUTE_PATH license_folder BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
              set(third_party [[${third_party};${VKC_RUNTIME_THIRD_PARTY}]])"
        COMPONENT tools)
if(VKC_INSTALL_DEPENDENCIES)
  # The system's C and C++ runtime stays out: a GPU driver may need a newer one than this.
  set(excluded
      PRE_EXCLUDE_REGEXES "^(ld-linux|lib(c|m|dl|rt|pthread)\\.so|api-ms-|ext-ms-)"
      POST_EXCLUDE_REGEXES "^(/usr)?/lib.*/lib(stdc\\+\\+|gcc_s|c\\+\\+|System)\\." "[Ss]ystem32")
  install(RUNTIME_DEPENDENCY_SET vkcDependencies ${excluded}
          LIBRARY DESTINATION ${private_dir} COMPONENT tools
          RUNTIME COMPONENT tools)
  install(CODE "set(excluded [=[${excluded}]=])
                file(GET_RUNTIME_DEPENDENCIES EXECUTABLES [[$<TARGET_FILE:vkc>]] \${excluded}
                     RESOLVED_DEPENDENCIES_VAR libraries)
                list(APPEND third_party \${libraries})"
          COMPONENT tools)
endif()
install(CODE [[vkc_collect_licenses("$ENV{DESTDIR}${license_folder}" ${third_party})]] COMPONENT tools)
