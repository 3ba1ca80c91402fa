// volk, inside a namespace, so that its global function pointers are not those of an app that has
// its own volk or links the Vulkan loader.
#pragma once

#ifdef __GNUC__
#pragma GCC system_header
#endif

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

// volk's own includes must be seen outside the namespace first.
#ifdef VKC_DEFINE_VOLK
#include <stdlib.h>
#include <string.h>
#ifndef _WIN32
#include <dlfcn.h>
#endif
#endif

// On Windows, volk.c declares these two itself. Having C linkage here, they keep it there.
#if defined(VKC_DEFINE_VOLK) && defined(_WIN32)
namespace vkc::lite::volk {
struct HINSTANCE__;
using Procedure = intptr_t(__stdcall*)();
extern "C" __declspec(dllimport) HINSTANCE__* __stdcall LoadLibraryA(const char*);
extern "C" __declspec(dllimport) Procedure __stdcall GetProcAddress(HINSTANCE__*, const char*);
}  // namespace vkc::lite::volk
#endif

// Hiding __cplusplus keeps volk from asking for C linkage, which would ignore the namespace.
#pragma push_macro("__cplusplus")
#undef __cplusplus
namespace vkc::lite::volk {
#include <volk.h>
#ifdef VKC_DEFINE_VOLK
#include <volk.c>
#endif
}  // namespace vkc::lite::volk
#pragma pop_macro("__cplusplus")
