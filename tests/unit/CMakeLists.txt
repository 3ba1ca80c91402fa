find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(vkc-unit-tests ${sources})
vkc_enable_warnings(vkc-unit-tests)
target_link_libraries(vkc-unit-tests PRIVATE vkc-test-support GTest::gmock GTest::gtest_main)
if(NOT MSVC)
  set_source_files_properties(import/stored_list_test.cpp PROPERTIES COMPILE_OPTIONS
                              "-fsanitize=alignment;-fsanitize-undefined-trap-on-error")
endif()
add_test(NAME unit COMMAND vkc-unit-tests)
