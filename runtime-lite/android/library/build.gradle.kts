plugins { id("com.android.library") }

android {
    namespace = "vkc.android"
    compileSdk = 35

    defaultConfig {
        // The first version with Vulkan 1.1.
        minSdk = 28
        consumerProguardFiles("../../java/proguard-rules.pro")
        externalNativeBuild {
            cmake {
                arguments += "-DVKC_BUILD_JNI=ON"
                targets += "vkc-jni"
            }
        }
    }
    externalNativeBuild {
        cmake {
            path = file("../../../CMakeLists.txt")
            version = "3.22.1"
        }
    }
    sourceSets["main"].java.srcDir("../../java")
}
