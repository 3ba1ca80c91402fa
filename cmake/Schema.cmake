# Defines vkc-schema-NAME for each schema/NAME.fbs. A target that links one can include
# "schema/NAME_generated.h".
include_guard(GLOBAL)

# The package's name changed case in FlatBuffers 23.
find_package(FlatBuffers REQUIRED CONFIG NAMES FlatBuffers flatbuffers Flatbuffers)
# A cross build has no flatc of its own that it could run.
if(TARGET flatbuffers::flatc AND NOT CMAKE_CROSSCOMPILING)
  get_target_property(VKC_FLATC flatbuffers::flatc LOCATION)
else()
  find_program(VKC_FLATC flatc REQUIRED)
endif()

function(vkc_add_schema schema)
  cmake_path(GET schema STEM name)
  set(root ${CMAKE_CURRENT_BINARY_DIR}/generated)
  set(header ${root}/schema/${name}_generated.h)
  add_custom_command(
    OUTPUT ${header}
    COMMAND ${VKC_FLATC} --cpp --scoped-enums --gen-object-api -o ${root}/schema ${schema}
    DEPENDS ${schema}
    VERBATIM)
  add_library(vkc-schema-${name} INTERFACE ${header})
  # Only the headers of FlatBuffers are needed, so its library is not linked.
  # Its target is visible only from this folder down, so the property is read here.
  get_target_property(includes flatbuffers::flatbuffers INTERFACE_INCLUDE_DIRECTORIES)
  target_include_directories(
    vkc-schema-${name} SYSTEM
    INTERFACE ${root} $<$<BOOL:${includes}>:${includes}>)
endfunction()

file(GLOB schemas CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/../schema/*.fbs)
foreach(schema IN LISTS schemas)
  vkc_add_schema(${schema})
endforeach()
