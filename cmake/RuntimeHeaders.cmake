# Finds the third-party code that is compiled into runtime-lite. VKC_RUNTIME_THIRD_PARTY has one file
# of each package, by which its licence is found.

# Where the compiler finds each package, which may be a folder that holds much else.
function(vkc_find_headers variable target header)
  get_target_property(hints ${target} INTERFACE_INCLUDE_DIRECTORIES)
  find_path(${variable} ${header} HINTS ${hints} NO_CMAKE_PATH REQUIRED)
  mark_as_advanced(${variable})
endfunction()

find_package(VulkanHeaders REQUIRED CONFIG)
vkc_find_headers(VKC_VULKAN_INCLUDE Vulkan::Headers vulkan/vulkan.h)
vkc_find_headers(VKC_FLATBUFFERS_INCLUDE flatbuffers::flatbuffers flatbuffers/flatbuffers.h)
set(VKC_RUNTIME_THIRD_PARTY ${VKC_VULKAN_INCLUDE}/vulkan/vulkan.h ${VKC_VOLK_DIR}/volk.c
                            ${VKC_FLATBUFFERS_INCLUDE}/flatbuffers/flatbuffers.h)
