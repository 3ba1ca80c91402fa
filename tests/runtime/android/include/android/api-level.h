// For tests alone: what FlatBuffers wants of the NDK's header of this name.
#pragma once

#define __ANDROID_API__ 28
