// For tests alone: the part of the NDK's header of this name that libvkc-jni uses.
#pragma once

#include <android/hardware_buffer.h>
#include <jni.h>

extern "C" AHardwareBuffer* AHardwareBuffer_fromHardwareBuffer(JNIEnv* env, jobject buffer);
