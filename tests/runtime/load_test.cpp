// Loading: the choice of a program, pinned subgroups, the self-test and the pipeline cache.
#include <fstream>
#include <sstream>

#include "tests/runtime/gpu_fixture.h"

namespace vkc::test {
namespace {

using Loading = GpuTest;

uint32_t requiredSize(const VkComputePipelineCreateInfo& info) {
  const auto* pin =
      static_cast<const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo*>(info.stage.pNext);
  return pin ? pin->requiredSubgroupSize : 0;
}

TEST_F(Loading, PinsTheSizeThatTheShaderThenSees) {
  std::multimap<uint32_t, VkFlags> created;
  driver.onPipeline = [&](const VkComputePipelineCreateInfo& info) {
    created.emplace(requiredSize(info), info.stage.flags);
    return VK_SUCCESS;
  };
  ASSERT_TRUE(succeeds(load()));
  const uint32_t size = width();
  EXPECT_EQ(program(), "pinned" + std::to_string(size));
  const std::multimap<uint32_t, VkFlags> expected = {
      {0, 0}, {0, 0}, {0, 0}, {size, VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT}};
  EXPECT_EQ(created, expected);
}

TEST_F(Loading, RefusesASizeOutOfRangeAndNamesBoth) {
  std::string range;
  driver.editSizeControl = [&](auto& sizes) {
    range = std::to_string(sizes.minSubgroupSize) + " to " + std::to_string(sizes.maxSubgroupSize);
  };
  const vkc_status status = load(SampleBundle({64}));
  const std::string message = "needs subgroups of 64, and the GPU's range is " + range;
  EXPECT_TRUE(fails(status, VKC_ERROR_UNSUPPORTED, message));
  EXPECT_TRUE(fails(vkc_bundle_check_support(bundle, context), VKC_ERROR_UNSUPPORTED, message));
  EXPECT_EQ(driver.calls.count("vkAllocateMemory"), 0U);
}

TEST_F(Loading, NeverGuessesAWidth) {
  driver.editSizeControl = [](auto& sizes) {
    sizes.minSubgroupSize = 4;
    sizes.maxSubgroupSize = 32;
    sizes.requiredSubgroupSizeStages = 0;
  };
  ASSERT_TRUE(succeeds(load()));
  EXPECT_EQ(program(), "plain");
}

TEST_F(Loading, NeedsNoPinWhereThereIsOneWidth) {
  driver.editSizeControl = [](auto& sizes) { sizes.requiredSubgroupSizeStages = 0; };
  driver.onPipeline = [](auto& info) { return requiredSize(info) ? VK_ERROR_UNKNOWN : VK_SUCCESS; };
  ASSERT_TRUE(succeeds(load()));
  EXPECT_EQ(program(), "pinned" + std::to_string(width()));
}

TEST_F(Loading, HoldsAProgramToTheDevicesLimits) {
  driver.editSizeControl = [](auto& sizes) { sizes.maxComputeWorkgroupSubgroups = 1; };
  driver.editProperties = [](auto& gpu) { gpu.limits.maxStorageBufferRange = 32768; };
  ASSERT_TRUE(succeeds(load()));
  EXPECT_EQ(program(), "plain");
  EXPECT_TRUE(succeeds(vkc_bundle_check_support(bundle, context)));

  SampleBundle large({0});
  large.root.methods[2]->outputs[0]->max_shape[0] += 4;
  EXPECT_TRUE(fails(load(large), VKC_ERROR_UNSUPPORTED,
                    "32784 bytes in a storage buffer, and the GPU has 32768"));
  SampleBundle exotic({0});
  exotic.program().requirements->matrix_shapes = {{vkb::MatrixType::Int8, 3, 5, 7}};
  EXPECT_TRUE(fails(load(exotic), VKC_ERROR_UNSUPPORTED, "Int8 matrices of 3x5x7"));
  exotic.program().requirements->features = static_cast<vkb::Feature>(1 << 16);
  EXPECT_TRUE(fails(load(exotic), VKC_ERROR_UNSUPPORTED, "feature of a later runtime"));
}

TEST_F(Loading, TriesTheVendorsOwnProgramFirst) {
  driver.editProperties = [](auto& gpu) { gpu.vendorID = 0x5143; };
  SampleBundle sample;
  sample.program(5).vendor_id = 0x5143;
  ASSERT_TRUE(succeeds(load(sample)));
  EXPECT_EQ(program(), "plain");
}

TEST_F(Loading, TakesAnotherVendorsProgramLastAndWarnsOnARealGpu) {
  for (const auto type : {VK_PHYSICAL_DEVICE_TYPE_CPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU}) {
    closeAll();
    driver.editProperties = [type](auto& gpu) { gpu.deviceType = type; };
    SampleBundle sample({0, 0});
    sample.program().name = "adreno";
    sample.program().vendor_id = 0x5143;
    // Slow is better than wrong.
    sample.program(1).requirements->features = vkb::Feature::IntegerDotProduct;
    ASSERT_TRUE(succeeds(load(sample)));
    EXPECT_EQ(program(), "plain");
    EXPECT_EQ(warnings, "");

    sample.root.programs.pop_back();
    ASSERT_TRUE(succeeds(load(sample)));
    EXPECT_EQ(program(), "adreno");
    EXPECT_EQ(warnings.find("--target default") == std::string::npos,
              type == VK_PHYSICAL_DEVICE_TYPE_CPU);
  }
}

TEST_F(Loading, TakesDotProductsThatAreEmulatedOnlyAsALastResort) {
  driver.editProperties = [](auto& gpu) { gpu.vendorID = 0x5143; };
  SampleBundle sample({0, 0});
  sample.program().name = "dots";
  sample.program().vendor_id = 0x5143;
  sample.program().requirements->features = vkb::Feature::IntegerDotProduct;
  for (const bool fast : {true, false}) {
    closeAll();
    driver.fastDotProducts = fast;
    ASSERT_TRUE(succeeds(load(sample)));
    EXPECT_EQ(program(), fast ? "dots" : "plain");
    EXPECT_EQ(vkc_context_vulkan_gpu(context)->emulated_features == 0, fast);
  }
  sample.root.programs.pop_back();
  ASSERT_TRUE(succeeds(load(sample)));
  EXPECT_EQ(program(), "dots");
}

TEST_F(Loading, TakesMixedDotProductsWhereOnlyThoseAreFast) {
  SampleBundle sample({0, 0, 0});
  sample.program(0).name = "signed";
  sample.program(0).requirements->features = vkb::Feature::IntegerDotProduct;
  sample.program(1).name = "mixed";
  sample.program(1).requirements->features =
      vkb::Feature::IntegerDotProduct | vkb::Feature::MixedDotProduct;
  for (const bool fast : {true, false}) {
    closeAll();
    driver.fastMixedDotProducts = fast;
    ASSERT_TRUE(succeeds(load(sample)));
    EXPECT_EQ(program(), fast ? "mixed" : "plain");
  }
}

TEST_F(Loading, AProgramThatDoesNotBuildGivesWay) {
  for (const VkResult result : {VK_ERROR_UNKNOWN, VK_INCOMPLETE}) {
    warnings.clear();
    driver.onPipeline = [&](auto& info) { return requiredSize(info) ? result : VK_SUCCESS; };
    ASSERT_TRUE(succeeds(load()));
    EXPECT_EQ(program(), "plain");
    EXPECT_NE(warnings.find("pipeline 'width': cannot compile it"), std::string::npos) << warnings;
    EXPECT_TRUE(succeeds(forward(2)));
  }
}

TEST_F(Loading, AProgramThatFailsItsSelfTestGivesWay) {
  SampleBundle sample;
  sample.expectStep();
  sample.expectWidth(1);
  options.self_test_runs = 3;
  ASSERT_TRUE(succeeds(load(sample)));
  EXPECT_EQ(program(), "plain");
  EXPECT_NE(warnings.find("got output 'width' wrong"), std::string::npos) << warnings;
  ASSERT_TRUE(succeeds(step(0)));
  EXPECT_EQ(total[0], 7);

  sample.expectWidth(1.01F);
  EXPECT_TRUE(fails(load(sample), VKC_ERROR_SELF_TEST, "relative error is 0.0099"));
  options.self_test_runs = 0;
  ASSERT_TRUE(succeeds(load(sample)));
  EXPECT_NE(program(), "plain");
}

TEST_F(Loading, TheSelfTestSeesRunsThatDiffer) {
  driver.nonCoherent = true;
  int runs = 0;
  driver.onInvalidate = [&](std::string& bytes) { bytes[0] = static_cast<char>(++runs == 3); };
  SampleBundle sample({0});
  sample.expectWidth(1);
  options.self_test_runs = 4;
  EXPECT_TRUE(fails(load(sample), VKC_ERROR_SELF_TEST, "run 3 of the self-test differs"));
}

class Cache : public GpuTest {
 protected:
  Cache() { options.pipeline_cache_path = path.text.c_str(); }

  /// Loads, and tells whether the driver was given the file.
  bool isUsed(const SampleBundle& sample = SampleBundle()) {
    EXPECT_TRUE(succeeds(load(sample)));
    EXPECT_TRUE(succeeds(forward(1)));
    return driver.initialCacheBytes > 0;
  }

  std::string contents() const {
    std::ostringstream bytes;
    bytes << std::ifstream(path.text, std::ios::binary).rdbuf();
    return bytes.str();
  }

  TemporaryPath path;
};

TEST_F(Cache, IsReplacedWhenDamaged) {
  EXPECT_FALSE(isUsed());
  EXPECT_TRUE(isUsed());
  EXPECT_TRUE(isUsed());
  std::string flipped = contents();
  flipped.back() ^= 1;
  for (const std::string& damaged : {flipped, flipped.substr(0, 70), std::string()}) {
    std::ofstream(path.text, std::ios::binary) << damaged;
    EXPECT_FALSE(isUsed());
    EXPECT_TRUE(isUsed());
  }
  EXPECT_NE(warnings.find("it is damaged"), std::string::npos);
}

TEST_F(Cache, BelongsToOneProgramAndDriver) {
  EXPECT_FALSE(isUsed());
  EXPECT_FALSE(isUsed(SampleBundle({0})));
  EXPECT_FALSE(isUsed());
  closeAll();
  driver.editProperties = [](auto& gpu) { ++gpu.driverVersion; };
  EXPECT_FALSE(isUsed());
  EXPECT_TRUE(isUsed());
}

TEST_F(Cache, WouldNotOutliveACrashInTheDriver) {
  EXPECT_FALSE(isUsed());
  driver.onPipeline = [&](auto&) {
    EXPECT_EQ(contents(), "");
    return VK_SUCCESS;
  };
  EXPECT_TRUE(isUsed());
  EXPECT_NE(contents(), "");
}

TEST_F(Cache, ThatCannotBeWrittenOnlyWarns) {
  const std::string nowhere = path.text + "/no/such/folder";
  options.pipeline_cache_path = nowhere.c_str();
  EXPECT_FALSE(isUsed());
  EXPECT_NE(warnings.find("not saved"), std::string::npos);
}

}  // namespace
}  // namespace vkc::test
