<manifest xmlns:android="http://schemas.android.com/apk/res/android">
  <uses-permission android:name="android.permission.CAMERA" />
  <uses-feature android:name="android.hardware.camera" />
  <uses-feature
      android:name="android.hardware.vulkan.version"
      android:version="0x401000"
      android:required="true" />

  <application android:label="vkc detect" android:theme="@android:style/Theme.Black.NoTitleBar">
    <activity
        android:name=".DetectActivity"
        android:exported="true"
        android:screenOrientation="portrait">
      <intent-filter>
        <action android:name="android.intent.action.MAIN" />
        <category android:name="android.intent.category.LAUNCHER" />
      </intent-filter>
    </activity>
  </application>
</manifest>
