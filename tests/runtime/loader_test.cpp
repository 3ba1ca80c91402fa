// Opening a bundle, and the host's arithmetic. These need no GPU, so they also run under qemu.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <functional>

#include "runtime-lite/src/convert.h"
#include "runtime-lite/src/crc32.h"
#include "runtime-lite/src/shapes.h"
#include "tests/runtime/assertions.h"
#include "tests/runtime/sample_bundle.h"

namespace vkc::test {
namespace {

using namespace vkb;

vkc_status open(const std::string& file) {
  vkc_bundle* bundle = nullptr;
  const vkc_status status = vkc_bundle_open_memory(file.data(), file.size(), &bundle);
  EXPECT_EQ(status == VKC_OK, bundle != nullptr);
  vkc_bundle_close(bundle);
  return status;
}

TEST(Loader, ComputesZlibsChecksum) {
  EXPECT_EQ(lite::crc32("123456789", 9), 0xcbf43926);
  EXPECT_EQ(lite::crc32("56789", 5, lite::crc32("1234", 4)), 0xcbf43926);
}

TEST(Loader, OpensUnalignedMemoryAndPartOfAFile) {
  const std::string archive = "zip" + SampleBundle().serialize() + "directory";
  const size_t size = archive.size() - 12;
  vkc_bundle* bundle = nullptr;
  ASSERT_TRUE(succeeds(vkc_bundle_open_memory(archive.data() + 3, size, &bundle)));
  vkc_bundle_close(bundle);

  const TemporaryPath path;
  std::ofstream(path.text, std::ios::binary) << archive;
  const int descriptor = ::open(path.text.c_str(), O_RDONLY);
  EXPECT_TRUE(fails(vkc_bundle_open_fd(descriptor, 100, size, &bundle), VKC_ERROR_INVALID_ARGUMENT,
                    "pass the end"));
  ASSERT_TRUE(succeeds(vkc_bundle_open_fd(descriptor, 3, size, &bundle)));
  close(descriptor);
  EXPECT_TRUE(succeeds(vkc_bundle_check_weights(bundle)));

  ASSERT_EQ(truncate(path.text.c_str(), 10), 0);
  EXPECT_TRUE(fails(vkc_bundle_check_weights(bundle), VKC_ERROR_IO, "has shrunk"));
  vkc_bundle_close(bundle);
}

TEST(Loader, NamesWhatIsWrongWithAFile) {
  vkc_bundle* bundle = nullptr;
  const TemporaryPath missing;
  EXPECT_TRUE(fails(vkc_bundle_open_file(missing.text.c_str(), &bundle), VKC_ERROR_IO,
                    missing.text + ": cannot open"));
  EXPECT_TRUE(fails(vkc_bundle_open_file(".", &bundle), VKC_ERROR_IO, "not a regular file"));
  EXPECT_TRUE(fails(vkc_bundle_open_file(nullptr, &bundle), VKC_ERROR_INVALID_ARGUMENT, "null"));
  EXPECT_TRUE(fails(open(""), VKC_ERROR_INVALID_BUNDLE, "empty"));
  EXPECT_TRUE(fails(open("some other kind of file"), VKC_ERROR_INVALID_BUNDLE, "not a vkc bundle"));
  SampleBundle later;
  later.root.version = 3;
  EXPECT_TRUE(fails(open(later.serialize()), VKC_ERROR_INVALID_BUNDLE, "format version 3"));
}

TEST(Loader, RefusesEveryTruncation) {
  const std::string file = SampleBundle({0}).serialize();
  for (size_t size = 8; size < file.size(); ++size) {
    ASSERT_EQ(open(file.substr(0, size)), VKC_ERROR_INVALID_BUNDLE) << size;
  }
  EXPECT_NE(std::string(vkc_last_error()).find("truncated"), std::string::npos);
}

TEST(Loader, SeesAFlippedBitInTheMetadataOrAShader) {
  const SampleBundle sample({0});
  const std::string file = sample.serialize();
  Footer footer;
  std::memcpy(&footer, &file[file.size() - sizeof footer], sizeof footer);
  const auto flipped = [&](size_t at) {
    std::string copy = file;
    copy[at] = static_cast<char>(copy[at] ^ (1 << at % 8));
    return copy;
  };
  for (size_t at = 0; at < footer.metadata_bytes(); ++at) {
    ASSERT_EQ(open(flipped(at)), VKC_ERROR_INVALID_BUNDLE) << at;
  }
  const size_t dataOffset = lite::roundUp(footer.metadata_bytes(), 256);
  for (const auto& shader : sample.root.shaders) {
    EXPECT_TRUE(fails(open(flipped(dataOffset + shader->spirv->offset() + 30)),
                      VKC_ERROR_INVALID_BUNDLE, "checksum of a shader"));
  }

  const std::string badWeight = flipped(file.size() - sizeof footer - 1);
  vkc_bundle* bundle = nullptr;
  ASSERT_TRUE(succeeds(vkc_bundle_open_memory(badWeight.data(), badWeight.size(), &bundle)));
  EXPECT_TRUE(fails(vkc_bundle_check_weights(bundle), VKC_ERROR_INVALID_BUNDLE, "of a weight"));
  vkc_bundle_close(bundle);
}

TEST(Loader, RefusesEachBadIndexRangeAndExpression) {
  const auto refuses = [](const char* message, const std::function<void(SampleBundle&)>& spoil) {
    SampleBundle sample({8});
    sample.expectStep();
    spoil(sample);
    EXPECT_TRUE(fails(open(sample.serialize()), VKC_ERROR_INVALID_BUNDLE, message));
  };
#define REFUSES(message, change) refuses(message, [](SampleBundle& s) { change; })
#define FORWARD s.root.methods[0]
  REFUSES("no program", s.root.programs.clear());
  REFUSES("one schedule for each", s.program().schedules.pop_back());
  REFUSES("blob passes", *s.root.shaders[0]->spirv = Blob(UINT64_MAX - 7, 24, 0));
  REFUSES("not SPIR-V", *s.root.shaders[0]->spirv = s.add(std::vector<int>(5)));
  REFUSES("unknown operation", FORWARD->sizes[2] = SizeOp(static_cast<SizeOpcode>(99), 0, 0));
  REFUSES("come before it", FORWARD->sizes[2] = SizeOp(SizeOpcode::Add, 0, 2));
  REFUSES("symbol that does not exist", FORWARD->sizes[2] = SizeOp(SizeOpcode::Symbol, -1, 0));
  REFUSES("size does not exist", FORWARD->outputs[0]->shape[0] = 3);
  REFUSES("size does not exist", s.root.methods[1]->conditions[0]->size = 7);
  REFUSES("out of range", FORWARD->outputs[0]->max_shape[1] = 3);
  REFUSES("two ranks", FORWARD->inputs[0]->max_shape.pop_back());
  REFUSES("2^31 elements", FORWARD->inputs[0]->max_shape[0] = 1 << 29);
  REFUSES("unknown type", FORWARD->inputs[0]->type = static_cast<ElementType>(9));
  REFUSES("input does not exist", FORWARD->symbols[0]->input = 1);
  REFUSES("dimension does not exist", FORWARD->symbols[0]->position = 2);
  REFUSES("scale of zero", FORWARD->symbols[0]->scale = 0);
  REFUSES("element does not exist", s.root.methods[1]->symbols[0]->position = 1);
  REFUSES("shader does not exist", s.program().pipelines[0]->shader = 5);
  REFUSES("not its program's", s.program().pipelines[3]->required_subgroup_size = 4);
  REFUSES("not whole subgroups", s.program().pipelines[0]->required_subgroup_size = 8);
  REFUSES("end of its buffer", s.program().buffers[0]->size = 271);
  REFUSES("not its size", s.program().images[1]->height = 4);
  REFUSES("image is empty", s.program().images[0]->width = 0);
  REFUSES("arena is not scratch", s.program().images[1]->arena_offset = 0);
  REFUSES("outside 0 to 1 TiB", s.program().images[0]->arena_offset = -2);
  REFUSES("outside 0 to 1 TiB", s.program().images[0]->arena_offset = INT64_MAX);
  REFUSES("discarded image", s.dispatch(0).discards = {3});
  REFUSES("discarded image", s.dispatch(0).discards = {2});
  REFUSES("no barrier comes before", s.dispatch(0).barrier_before = false);
  REFUSES("pipeline does not exist", s.dispatch(0).pipeline = 4);
  REFUSES("three counts", s.dispatch(0).groups.pop_back());
  REFUSES("out of range", s.root.methods[2]->sizes[2] = SizeOp(SizeOpcode::Constant, 65536, 0));
  REFUSES("one binding for each", s.dispatch(0).bindings.pop_back());
  REFUSES("outside its buffer", s.dispatch(0).bindings[1] = Binding(Space::Buffer, 0, 256, 257));
  REFUSES("misaligned", s.dispatch(0).bindings[1] = Binding(Space::Buffer, 0, 16, 16));
  REFUSES("buffer does not exist", s.dispatch(0).bindings[1] = Binding(Space::Buffer, 3, 0, 16));
  REFUSES("image does not exist", s.dispatch(0).bindings[2] = Binding(Space::Image, 3, 0, 0));
  REFUSES("input does not exist", s.dispatch(0).bindings[0] = Binding(Space::Input, 1, 0, 0));
  REFUSES("outside its input", s.dispatch(0).bindings[0] = Binding(Space::Input, 0, 0, 144));
  REFUSES("outside its input", s.dispatch(0).bindings[0] = Binding(Space::Input, 0, 16, 16));
  REFUSES("output does not exist", s.dispatch(1).bindings[2] = Binding(Space::Output, 1, 0, 0));
  REFUSES("check does not exist", FORWARD->checks.clear());
  REFUSES("does not suit", s.dispatch(0).bindings[0] = Binding(Space::Image, 0, 0, 0));
  REFUSES("writes to a constant", s.dispatch(0).bindings[2] = Binding(Space::Image, 1, 0, 0));
  REFUSES("tested method", s.root.known_answers[0]->method = 3);
  REFUSES("wrong size", s.root.known_answers[0]->inputs[0]->shape = {2});
}

/// The rows of `y` for 5 rows of `x`, where they are `opcode`(rows, operand) + 4.
vkc_status rowsOfOutput(SizeOpcode opcode, int operand, int64_t& rows) {
  SampleBundle sample({0});
  MethodT& method = *sample.root.methods[0];
  method.sizes.insert(
      method.sizes.end(),
      {{SizeOpcode::Constant, operand, 0}, {opcode, 2, 3}, {SizeOpcode::Add, 4, 1}});
  method.outputs[0]->shape[0] = 5;
  const std::string file = sample.serialize();
  lite::Bundle bundle;
  VKC_TRY(bundle.openMemory(file.data(), file.size()));
  lite::Shapes shapes(*bundle.root().methods()->Get(0));
  const int64_t shape[] = {5, 4};
  bool changed = false;
  VKC_TRY(shapes.create());
  VKC_TRY(shapes.setInput(0, shape, 2, changed));
  VKC_TRY(shapes.start({}));
  rows = shapes.outputs()[0].shape[0];
  return VKC_OK;
}

TEST(Sizes, RoundAsPythonDoesAndAreCheckedOnEachRun) {
  int64_t rows = 0;
  ASSERT_TRUE(succeeds(rowsOfOutput(SizeOpcode::FloorDiv, -2, rows)));
  EXPECT_EQ(rows, -3 + 4);
  ASSERT_TRUE(succeeds(rowsOfOutput(SizeOpcode::Mod, -3, rows)));
  EXPECT_EQ(rows, -1 + 4);
  ASSERT_TRUE(succeeds(rowsOfOutput(SizeOpcode::Min, 2, rows)));
  EXPECT_EQ(rows, 2 + 4);
  EXPECT_TRUE(fails(rowsOfOutput(SizeOpcode::Max, 2, rows), VKC_ERROR_INVALID_ARGUMENT, "0 to 8"));
  EXPECT_TRUE(fails(rowsOfOutput(SizeOpcode::Mod, 0, rows), VKC_ERROR_INVALID_ARGUMENT, "0 to 8"));
}

TEST(Halves, RoundTripAndRoundTiesToEven) {
  EXPECT_EQ(lite::halfToFloat(0x3c00), 1);
  EXPECT_EQ(lite::halfToFloat(0x8001), -0x1p-24F);
  EXPECT_EQ(lite::halfToFloat(0x7bff), 65504);
  EXPECT_TRUE(std::isnan(lite::halfToFloat(lite::roundToHalf(NAN))));
  EXPECT_EQ(lite::halfToFloat(lite::roundToHalf(-65520)), -INFINITY);
  for (uint16_t half = 0; half < 0x7bff; ++half) {
    const double low = lite::halfToFloat(half);
    const double middle = (low + lite::halfToFloat(half + 1)) / 2;
    ASSERT_EQ(lite::roundToHalf(-low), half | 0x8000);
    ASSERT_EQ(lite::roundToHalf(std::nextafter(middle, 0)), half);
    ASSERT_EQ(lite::roundToHalf(middle), half + half % 2);
    ASSERT_EQ(lite::roundToHalf(std::nextafter(middle, 1e9)), half + 1);
  }
}

}  // namespace
}  // namespace vkc::test
