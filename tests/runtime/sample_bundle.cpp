#include "tests/runtime/sample_bundle.h"

#include <cstring>

#include "runtime-lite/src/crc32.h"
#include "runtime-lite/src/ownership.h"

namespace vkc::test {
namespace {

using namespace vkb;

#include "below_ten.inc"
#include "plain_width.inc"
#include "scale.inc"
#include "shift.inc"
#include "step.inc"
#include "subgroup_width.inc"

template <typename T>
T& append(std::vector<std::unique_ptr<T>>& list) {
  return *list.emplace_back(std::make_unique<T>());
}

void addTensor(std::vector<std::unique_ptr<TensorT>>& list, const char* name, ElementType type,
               std::vector<uint32_t> sizes, std::vector<uint32_t> maxShape) {
  append(list) = {{}, name, type, std::move(sizes), std::move(maxShape)};
}

SizeOp constant(int value) { return {SizeOpcode::Constant, value, 0}; }

}  // namespace

SampleBundle::SampleBundle(const std::vector<uint32_t>& subgroupSizes) {
  root.version = 1;
  addMethods();
  addShaders();
  const Blob weights = add(std::vector<float>{1, 2, 3, 4});
  std::vector<float> texels(2 * 3 * 4);
  std::fill(texels.end() - 4, texels.end(), 10.0F);
  const Blob bias = add(texels);
  const Blob state = add(std::vector<int32_t>{7});
  for (const uint32_t size : subgroupSizes) addProgram(size, weights, bias, state);
}

Blob SampleBundle::add(const void* bytes, size_t size) {
  data.resize(lite::roundUp(data.size(), 16));
  const Blob blob(data.size(), size, lite::crc32(bytes, size));
  data.append(static_cast<const char*>(bytes), size);
  return blob;
}

void SampleBundle::addMethods() {
  const SizeOp symbol(SizeOpcode::Symbol, 0, 0);
  MethodT& forward = append(root.methods);
  forward.name = "forward";
  forward.sizes = {constant(1), constant(4), symbol};
  addTensor(forward.inputs, "x", ElementType::Float32, {2, 1}, {8, 4});
  addTensor(forward.outputs, "y", ElementType::Float32, {2, 1}, {8, 4});
  append(forward.symbols) = {{}, "rows", 1, 8};
  forward.checks = {"x starts below zero"};

  MethodT& step = append(root.methods);
  step.name = "step";
  step.sizes = {constant(1),
                constant(8),
                symbol,
                constant(-1),
                {SizeOpcode::Mul, 2, 3},
                constant(5),
                {SizeOpcode::Add, 4, 5}};
  addTensor(step.inputs, "amount", ElementType::Int64, {0}, {1});
  addTensor(step.outputs, "total", ElementType::Int32, {1}, {8});
  append(step.symbols) = {{}, "amount", 0, 7, 0, true};
  append(step.conditions) = {{}, 6, "the amount passes 5"};

  MethodT& width = append(root.methods);
  width.name = "width";
  width.sizes = {constant(1), constant(kWidthElements), constant(kWidthElements / 64)};
  addTensor(width.outputs, "width", ElementType::Float32, {1}, {kWidthElements});
}

void SampleBundle::addShaders() {
  const Descriptor read(DescriptorType::StorageBuffer, false);
  const Descriptor write(DescriptorType::StorageBuffer, true);
  const Descriptor uniform(DescriptorType::UniformBuffer, false);
  const Descriptor sampled(DescriptorType::SampledImage, false);
  const auto shader = [&](const auto& words, uint32_t size, std::vector<Descriptor> descriptors) {
    ShaderT& added = append(root.shaders);
    added.spirv = std::make_unique<Blob>(add(words, sizeof words));
    added.workgroup_size = size;
    added.descriptors = std::move(descriptors);
  };
  shader(scale, 1, {read, read, {DescriptorType::StorageImage, true}});
  shader(shift, 8, {sampled, sampled, write, write, uniform});
  shader(step, 8, {write, write, uniform});
  shader(plain_width, 64, {write});
  shader(subgroup_width, 64, {write});
}

void SampleBundle::addProgram(uint32_t subgroupSize, Blob weights, Blob bias, Blob state) {
  ProgramT& program = append(root.programs);
  program.name = subgroupSize ? "pinned" + std::to_string(subgroupSize) : "plain";
  program.requirements = std::make_unique<RequirementsT>();
  program.requirements->subgroup_size = subgroupSize;
  constexpr uint32_t kBasicAndArithmetic = 5;
  program.requirements->subgroup_operations = subgroupSize ? kBasicAndArithmetic : 0;
  append(program.pipelines) = {{}, 0, 0, "scale"};
  append(program.pipelines) = {{}, 1, 0, "shift"};
  append(program.pipelines) = {{}, 2, 0, "step"};
  append(program.pipelines) = {{}, subgroupSize ? 4U : 3U, subgroupSize, "width"};

  append(program.buffers) = {{}, Lifetime::Constant, 512, {{weights, 256}}};
  append(program.buffers) = {{}, Lifetime::State, 32, {{state, 0}}};
  append(program.buffers) = {{}, Lifetime::Scratch, 16, {}};
  for (const Lifetime lifetime : {Lifetime::Scratch, Lifetime::Constant, Lifetime::State}) {
    ImageT& image = append(program.images);
    image.lifetime = lifetime;
    image.width = lifetime == Lifetime::Constant ? 2 : 8;
    image.height = 3;
    if (lifetime == Lifetime::Scratch) image.arena_offset = 0;
    if (lifetime == Lifetime::Constant) image.data = std::make_unique<Blob>(bias);
  }

  const auto whole = [](Space space, uint32_t index = 0) { return Binding(space, index, 0, 0); };
  const auto dispatch = [&](uint32_t pipeline, uint32_t groups, std::vector<Binding> bindings) {
    DispatchT& added = append(program.schedules.back()->dispatches);
    added.pipeline = pipeline;
    added.groups = {groups, 0, 0};
    added.bindings = std::move(bindings);
    added.barrier_before = pipeline <= 1;
    added.submit_before = pipeline == 1;
    if (pipeline == 0) added.discards = {0};
  };
  append(program.schedules);
  dispatch(0, 2, {whole(Space::Input), {Space::Buffer, 0, 256, 16}, whole(Space::Image)});
  dispatch(1, 0,
           {whole(Space::Image), whole(Space::Image, 1), whole(Space::Output), whole(Space::Check),
            whole(Space::Symbols)});
  append(program.schedules);
  dispatch(2, 0, {{Space::Buffer, 1, 0, 32}, whole(Space::Output), whole(Space::Symbols)});
  append(program.schedules);
  dispatch(3, 2, {whole(Space::Output)});
}

void SampleBundle::expectWidth(float width) {
  KnownAnswerT& answer = append(root.known_answers);
  answer.method = 2;
  answer.tolerance = 1e-3F;
  ValueT& output = append(answer.outputs);
  output.shape = {kWidthElements};
  output.data = std::make_unique<Blob>(add(std::vector<float>(kWidthElements, width)));
}

void SampleBundle::expectStep() {
  KnownAnswerT& answer = append(root.known_answers);
  answer.method = 1;
  const auto fill = [&](ValueT& value, const std::vector<int32_t>& elements) {
    value.shape = {static_cast<uint32_t>(elements.size())};
    value.data = std::make_unique<Blob>(add(elements));
  };
  fill(append(answer.inputs), {2});
  fill(append(answer.outputs), {9, 2, 2, 2, 2, 2, 2, 2});
}

void SampleBundle::addLoops() {
  root.version = 2;
  ShaderT& shader = append(root.shaders);
  shader.spirv = std::make_unique<Blob>(add(below_ten, sizeof below_ten));
  shader.workgroup_size = 1;
  shader.descriptors = {{DescriptorType::StorageBuffer, false},
                        {DescriptorType::StorageBuffer, true}};

  MethodT& method = *root.methods[1];
  append(method.symbols) = {{}, "again", 0, 1};
  method.symbols.back()->source = "c.py:3";
  append(method.loops) = {{}, 2, -1, 1000, "a.py:1"};
  append(method.loops) = {{}, 0, 1, 5, "b.py:2"};
  for (const auto& each : root.programs) {
    ScheduleT& schedule = *each->schedules[1];
    schedule.dispatches[0]->barrier_before = true;
    for (int i = 0; i < 3; ++i) {
      schedule.dispatches.push_back(std::make_unique<DispatchT>(*schedule.dispatches[0]));
    }
    schedule.dispatches[3]->pipeline = each->pipelines.size();
    schedule.dispatches[3]->bindings = {{Space::Buffer, 1, 0, 32}, {Space::Readback, 1, 0, 0}};
    append(each->pipelines) = {{}, static_cast<uint32_t>(root.shaders.size() - 1), 0, "below_ten"};
    schedule.steps = {{StepKind::Run, 0, 1},    {StepKind::Enter, 0, 3}, {StepKind::Run, 1, 2},
                      {StepKind::Repeat, 0, 1}, {StepKind::Enter, 1, 7}, {StepKind::Run, 2, 4},
                      {StepKind::Read, 1, 0},   {StepKind::Repeat, 1, 4}};
  }
}

std::string SampleBundle::serialize() const {
  flatbuffers::FlatBufferBuilder builder;
  FinishBundleBuffer(builder, Bundle::Pack(builder, &root));
  std::string file(reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize());
  uint32_t identifier = 0;
  std::memcpy(&identifier, BundleIdentifier(), sizeof identifier);
  const Footer footer(file.size(), data.size(), lite::crc32(file.data(), file.size()), identifier);
  file.resize(lite::roundUp(file.size(), 256));
  return (file += data).append(reinterpret_cast<const char*>(&footer), sizeof footer);
}

}  // namespace vkc::test
