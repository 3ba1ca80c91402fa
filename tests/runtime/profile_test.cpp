// What a model tells of itself: its profile and its memory.
#include "tests/runtime/gpu_fixture.h"

namespace vkc::test {
namespace {

class Profiling : public GpuTest {
 protected:
  /// Leaves a line for each dispatch in `lines`.
  vkc_status profile(const char* name, uint32_t runs) {
    lines.clear();
    const auto report = [](void* list, const vkc_dispatch_profile* dispatch) {
      std::string line = std::string(dispatch->pipeline) + " in '" + dispatch->module_path + "', " +
                         std::to_string(dispatch->workgroups) + " groups";
      for (uint32_t i = 0; i < dispatch->operator_count; ++i)
        (line += ", ") += dispatch->operators[i];
      if (dispatch->times_ns && dispatch->times_ns[0] > 0) line += ", timed";
      static_cast<Lines*>(list)->push_back(line);
    };
    return vkc_method_profile(method(name), runs, report, &lines);
  }

  using Lines = std::vector<std::string>;
  Lines lines;
};

TEST_F(Profiling, DescribesEachDispatchOfTheLastRun) {
  SampleBundle sample({0});
  sample.dispatch(0).operators = {"mul", "view"};
  sample.dispatch(0).notes.push_back(
      std::make_unique<vkb::NoteT>(vkb::NoteT{{}, "module", "stem"}));
  ASSERT_TRUE(succeeds(load(sample)));
  ASSERT_TRUE(succeeds(forward(3)));
  ASSERT_TRUE(succeeds(profile("forward", 2)));
  EXPECT_EQ(lines,
            Lines({"scale in 'stem', 3 groups, mul, view, timed", "shift in '', 1 groups, timed"}));
  EXPECT_TRUE(succeeds(forward(5)));
}

TEST_F(Profiling, UpdatesTheStateOnceForEachRun) {
  ASSERT_TRUE(succeeds(load()));
  ASSERT_TRUE(succeeds(step(1)));
  ASSERT_TRUE(succeeds(profile("step", 4)));
  ASSERT_TRUE(succeeds(step(0)));
  EXPECT_EQ(total[1], 5);
}

TEST_F(Profiling, GivesAllButTimesWithoutTimestamps) {
  driver.timestamps = false;
  ASSERT_TRUE(succeeds(load()));
  ASSERT_TRUE(succeeds(step(1)));
  ASSERT_TRUE(succeeds(profile("step", 1)));
  EXPECT_EQ(lines, Lines({"step in '', 1 groups"}));
}

TEST_F(Profiling, NeedsARunThatSucceeded) {
  constexpr vkc_status kInvalid = VKC_ERROR_INVALID_ARGUMENT;
  ASSERT_TRUE(succeeds(load()));
  EXPECT_TRUE(fails(profile("step", 1), kInvalid, "until a run succeeds"));
  ASSERT_TRUE(succeeds(step(1)));
  EXPECT_TRUE(fails(profile("step", 0), kInvalid, "at least one run"));
  EXPECT_TRUE(fails(vkc_method_profile(method("step"), 1, nullptr, nullptr), kInvalid, "null"));
  ASSERT_TRUE(succeeds(vkc_method_submit(method("step"))));
  EXPECT_TRUE(fails(profile("step", 1), kInvalid, "until a run succeeds"));
}

TEST_F(Profiling, MemoryGrowsWithTheScratchBuffer) {
  SampleBundle sample({0});
  ASSERT_TRUE(succeeds(load(sample)));
  const uint64_t before = vkc_model_memory_bytes(model);
  EXPECT_GT(before, kWidthElements * sizeof(float));
  sample.program().buffers[2]->size += 1 << 20;
  ASSERT_TRUE(succeeds(load(sample)));
  EXPECT_EQ(vkc_model_memory_bytes(model), before + (1 << 20));
}

}  // namespace
}  // namespace vkc::test
