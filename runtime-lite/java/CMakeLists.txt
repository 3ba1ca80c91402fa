# libvkc-jni, which the classes in vkc/ load. It has runtime-lite and vkc-chat inside it.
add_library(vkc-jni SHARED jni.cpp chat_jni.cpp)
target_compile_features(vkc-jni PRIVATE cxx_std_17)
target_link_libraries(vkc-jni PRIVATE vkc-runtime-lite vkc-chat)

# The NDK has jni.h among its system headers. Elsewhere it is in the JDK that javac belongs to.
if(ANDROID)
  target_link_libraries(vkc-jni PRIVATE vkc-camera android)
else()
  find_program(VKC_JAVAC javac HINTS ENV JAVA_HOME PATH_SUFFIXES bin REQUIRED)
  get_filename_component(javac ${VKC_JAVAC} REALPATH)
  get_filename_component(jdk ${javac}/../.. ABSOLUTE)
  target_include_directories(vkc-jni SYSTEM PRIVATE ${jdk}/include ${jdk}/include/linux
                                                    ${jdk}/include/darwin ${jdk}/include/win32)
endif()
if(UNIX AND NOT APPLE)
  target_link_options(vkc-jni PRIVATE LINKER:--gc-sections LINKER:--exclude-libs,ALL
                      LINKER:-z,max-page-size=16384)
endif()
