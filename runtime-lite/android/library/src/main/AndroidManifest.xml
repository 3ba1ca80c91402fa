<manifest xmlns:android="http://schemas.android.com/apk/res/android">
  <!-- Vulkan 1.1. An app that cannot do without vkc declares it again, as required. -->
  <uses-feature
      android:name="android.hardware.vulkan.version"
      android:version="0x401000"
      android:required="false" />
</manifest>
