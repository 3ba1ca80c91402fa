plugins { id("com.android.application") }

android {
    namespace = "vkc.sample"
    compileSdk = 35

    defaultConfig {
        minSdk = 28
        targetSdk = 35
    }
    androidResources { noCompress += "vkb" }
    buildTypes["release"].apply {
        isMinifyEnabled = true
        proguardFiles(getDefaultProguardFile("proguard-android-optimize.txt"))
    }
}

dependencies { implementation(project(":library")) }
