# vkc-chat, which uses only runtime-lite's public API. Link vkc::chat, or vkc::chat-shared.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/api\\.cpp$")
add_library(vkc-chat-objects OBJECT EXCLUDE_FROM_ALL ${sources})
add_library(vkc-chat STATIC api.cpp $<TARGET_OBJECTS:vkc-chat-objects>)
add_library(vkc-chat-shared SHARED api.cpp $<TARGET_OBJECTS:vkc-chat-objects>)
add_library(vkc::chat ALIAS vkc-chat)
add_library(vkc::chat-shared ALIAS vkc-chat-shared)
foreach(library vkc-chat-objects vkc-chat vkc-chat-shared)
  vkc_configure_runtime(${library})
  target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:vkc-schema-chat>)
endforeach()
target_link_libraries(vkc-chat PUBLIC vkc-runtime-lite)
target_link_libraries(vkc-chat-shared PUBLIC vkc-runtime-lite-shared)

set_target_properties(vkc-chat PROPERTIES EXPORT_NAME chat)
set_target_properties(vkc-chat-shared PROPERTIES EXPORT_NAME chat-shared OUTPUT_NAME vkc-chat
                      ARCHIVE_OUTPUT_NAME vkc-chat-import
                      INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
vkc_export_api(vkc-chat-shared VKC_CHAT_API)
