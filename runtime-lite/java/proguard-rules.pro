# The native code finds these by name.
-keepclasseswithmembers,includedescriptorclasses class vkc.Native { native <methods>; }
-keepclasseswithmembers,includedescriptorclasses class vkc.ChatNative { native <methods>; }
-keepclassmembers,includedescriptorclasses class vkc.Native {
  static void log(...);
  static boolean report(...);
}
-keep class vkc.TensorInfo { <init>(...); }
-keep class vkc.VkcException { <init>(...); }

# Nothing in Java reads these. They keep a bundle's bytes from being freed under the native code.
-keepclassmembers class vkc.Bundle { java.nio.ByteBuffer memory; }
-keepclassmembers class vkc.Model { vkc.Bundle bundle; }
