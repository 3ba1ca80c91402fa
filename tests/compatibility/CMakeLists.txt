add_executable(vkc-first-app app.c)
set_target_properties(vkc-first-app PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF)
vkc_enable_warnings(vkc-first-app)
target_link_libraries(vkc-first-app PRIVATE vkc::runtime-lite)
