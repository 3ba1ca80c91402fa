# The native code finds these by name.
-keepclasseswithmembers,includedescriptorclasses class vkc.Native { native <methods>; }
-keep class vkc.TensorInfo { <init>(...); }
-keep class vkc.VkcException { <init>(...); }
