#include "runtime-lite/src/validate.h"

#include <algorithm>
#include <cmath>

#include "runtime-lite/src/bundle.h"

namespace vkc::lite {
namespace {

constexpr uint64_t kMaxElements = INT32_MAX;
constexpr uint64_t kMaxBufferBytes = uint64_t{1} << 40;
constexpr uint64_t kMaxShaderBytes = 64 << 20;
constexpr uint32_t kMaxImageExtent = 1 << 16;
constexpr uint32_t kMaxSymbols = 4096;
constexpr uint32_t kMaxTrips = 1 << 20;
/// Tables may share a vector, so the file's size does not bound the entries to be visited.
constexpr uint64_t kMaxEntries = 1 << 26;

/// Keeps `description` and gives up, unless `condition` holds.
#define VKC_REQUIRE(condition, description) \
  if (!(condition)) return reject(description)

bool within(uint64_t offset, uint64_t size, uint64_t limit) {
  return offset <= limit && size <= limit - offset;
}

/// The FlatBuffers verifier aligns a vector's length, which is not enough for 64-bit members.
template <typename T>
bool aligned(const flatbuffers::Vector<const T*>* vector) {
  return sizeOf(vector) == 0 || reinterpret_cast<uintptr_t>(vector->Data()) % alignof(T) == 0;
}

class Validator {
 public:
  Validator(const vkb::Bundle& bundle, uint64_t dataBytes)
      : bundle_(bundle), dataBytes_(dataBytes) {}

  const char* run() { return checkBundle() ? nullptr : fault_; }

 private:
  bool reject(const char* description) {
    fault_ = description;
    return false;
  }

  /// Whether `check` holds for each entry of a vector that may be absent.
  template <typename T, typename Check>
  bool all(const flatbuffers::Vector<T>* vector, Check check) {
    const uint32_t size = sizeOf(vector);
    entries_ += size;
    VKC_REQUIRE(entries_ <= kMaxEntries, "it has more than 2^26 entries");
    for (uint32_t i = 0; i < size; ++i) {
      if (!check(vector->Get(i), i)) return false;
    }
    return true;
  }

  bool checkBundle() {
    VKC_REQUIRE(bundle_.version() > 0, "it has no version");
    VKC_REQUIRE(bundle_.methods()->size() > 0, "it has no method");
    VKC_REQUIRE(bundle_.programs()->size() > 0, "it has no program");
    VKC_REQUIRE(bundle_.programs()->size() <= kMaxPrograms, "it has more than 256 programs");
    return all(bundle_.methods(), [&](auto* method, uint32_t) { return checkMethod(*method); }) &&
           all(bundle_.shaders(), [&](auto* shader, uint32_t) { return checkShader(*shader); }) &&
           all(bundle_.programs(),
               [&](auto* program, uint32_t) { return checkProgram(*program); }) &&
           all(bundle_.known_answers(),
               [&](auto* answer, uint32_t) { return checkAnswer(*answer); }) &&
           all(bundle_.entries(), [&](auto* entry, uint32_t) { return checkBlob(*entry->data()); });
  }

  bool checkBlob(const vkb::Blob& blob) {
    VKC_REQUIRE(within(blob.offset(), blob.size(), dataBytes_),
                "a blob passes the end of the data");
    return true;
  }

  bool checkMethod(const vkb::Method& method) {
    VKC_REQUIRE(method.symbols()->size() <= kMaxSymbols, "a method has more than 4096 symbols");
    const auto tensor = [&](auto* entry, uint32_t) { return checkTensor(method, *entry); };
    return all(method.sizes(), [&](auto* op, uint32_t i) { return checkSize(method, *op, i); }) &&
           all(method.inputs(), tensor) && all(method.outputs(), tensor) &&
           all(method.symbols(),
               [&](auto* entry, uint32_t) { return checkSymbol(method, *entry); }) &&
           all(method.loops(), [&](auto* loop, uint32_t) { return checkLoop(method, *loop); }) &&
           all(method.conditions(), [&](auto* condition, uint32_t) {
             return checkSizeIndex(method, condition->size());
           });
  }

  bool checkSize(const vkb::Method& method, const vkb::SizeOp& op, uint32_t position) {
    const auto a = static_cast<uint32_t>(op.a());
    const auto b = static_cast<uint32_t>(op.b());
    VKC_REQUIRE(op.opcode() <= vkb::SizeOpcode::MAX, "a size has an unknown operation");
    if (op.opcode() == vkb::SizeOpcode::Symbol) {
      VKC_REQUIRE(a < method.symbols()->size(), "a size reads a symbol that does not exist");
    } else if (op.opcode() != vkb::SizeOpcode::Constant) {
      VKC_REQUIRE(a < position && b < position, "a size reads one that does not come before it");
    }
    return true;
  }

  bool checkSizeIndex(const vkb::Method& method, uint32_t size) {
    VKC_REQUIRE(size < method.sizes()->size(), "a size does not exist");
    return true;
  }

  /// A size that must lie in [0, most]. One that is not a constant is checked on each run.
  bool checkExtent(const vkb::Method& method, uint32_t size, int64_t most) {
    if (!checkSizeIndex(method, size)) return false;
    const vkb::SizeOp& op = *method.sizes()->Get(size);
    VKC_REQUIRE(op.opcode() != vkb::SizeOpcode::Constant || (op.a() >= 0 && op.a() <= most),
                "an extent or a count of workgroups is out of range");
    return true;
  }

  bool checkTensor(const vkb::Method& method, const vkb::Tensor& tensor) {
    VKC_REQUIRE(tensor.type() <= vkb::ElementType::MAX, "a tensor has an unknown type");
    VKC_REQUIRE(!tensor.narrow() || gpuElementBytes(tensor) <= 2, "a wide tensor is called narrow");
    VKC_REQUIRE(tensor.shape()->size() <= kMaxRank, "a tensor has more than 64 dimensions");
    VKC_REQUIRE(tensor.shape()->size() == tensor.max_shape()->size(), "a tensor has two ranks");
    uint64_t elements = 1;
    return all(tensor.max_shape(), [&](uint32_t most, uint32_t i) {
      elements *= std::max(most, 1U);
      VKC_REQUIRE(elements <= kMaxElements, "a tensor has 2^31 elements or more");
      return checkExtent(method, tensor.shape()->Get(i), most);
    });
  }

  bool checkSymbol(const vkb::Method& method, const vkb::Symbol& symbol) {
    VKC_REQUIRE(symbol.min() <= symbol.max(), "a symbol has no possible value");
    if (symbol.source()) return true;
    VKC_REQUIRE(symbol.input() < method.inputs()->size(), "a symbol's input does not exist");
    const vkb::Tensor& input = *method.inputs()->Get(symbol.input());
    if (symbol.from_data()) {
      VKC_REQUIRE(input.type() >= vkb::ElementType::Bool, "a symbol is read from a floating input");
      VKC_REQUIRE(symbol.position() < maxElements(input), "a symbol's element does not exist");
    } else {
      VKC_REQUIRE(symbol.position() < input.shape()->size(), "a symbol's dimension does not exist");
      VKC_REQUIRE(symbol.scale() != 0, "a symbol has a scale of zero");
    }
    return true;
  }

  bool checkLoop(const vkb::Method& method, const vkb::Loop& loop) {
    VKC_REQUIRE(loop.limit() <= kMaxTrips && loop.again() < int64_t{method.symbols()->size()},
                "a loop has over 2^20 trips, or a symbol that does not exist");
    return checkSizeIndex(method, loop.trips());
  }

  bool checkShader(const vkb::Shader& shader) {
    if (!checkBlob(*shader.spirv())) return false;
    const uint64_t size = shader.spirv()->size();
    VKC_REQUIRE(size >= 20 && size % 4 == 0 && size <= kMaxShaderBytes, "a shader has a bad size");
    shaderBytes_ += size;
    VKC_REQUIRE(shaderBytes_ <= dataBytes_, "shaders overlap");
    VKC_REQUIRE(shader.workgroup_size() > 0, "a shader has no workgroup size");
    VKC_REQUIRE(shader.descriptors()->size() <= kMaxDescriptors,
                "a shader has more than 1024 descriptors");
    return all(shader.descriptors(), [&](auto* descriptor, uint32_t) {
      VKC_REQUIRE(descriptor->type() <= vkb::DescriptorType::MAX,
                  "a descriptor is of unknown type");
      return true;
    });
  }

  bool checkProgram(const vkb::Program& program) {
    VKC_REQUIRE(program.schedules()->size() == bundle_.methods()->size(),
                "a program has not one schedule for each method");
    const uint32_t width = program.requirements()->subgroup_size();
    VKC_REQUIRE((width & (width - 1)) == 0, "a subgroup size is not a power of two");
    const vkb::Binding* generator = program.generator();
    VKC_REQUIRE(
        !generator ||
            (generator->index() < program.buffers()->size() && generator->offset() % 4 == 0 &&
             within(generator->offset(), 16, program.buffers()->Get(generator->index())->size())),
        "the generator lies outside the buffers");
    return all(program.requirements()->matrix_shapes(), [](auto*, uint32_t) { return true; }) &&
           all(program.pipelines(),
               [&](auto* one, uint32_t) { return checkPipeline(*one, width); }) &&
           all(program.buffers(), [&](auto* buffer, uint32_t) { return checkBuffer(*buffer); }) &&
           all(program.images(), [&](auto* image, uint32_t) { return checkImage(*image); }) &&
           all(program.schedules(), [&](auto* schedule, uint32_t method) {
             return checkSchedule(program, *bundle_.methods()->Get(method), *schedule);
           });
  }

  bool checkSchedule(const vkb::Program& program, const vkb::Method& method,
                     const vkb::Schedule& schedule) {
    using vkb::StepKind;
    const uint32_t count = sizeOf(schedule.steps());
    hasSteps_ = count > 0;
    uint32_t end = 0;
    const auto isSound = [&](const vkb::Step& step, uint32_t i) {
      if (step.kind() == StepKind::Run)
        return std::exchange(end, step.b()) == step.a() && step.a() < end;
      if (i == 0 || step.kind() > StepKind::MAX) return false;
      if (step.kind() == StepKind::Read) return isComputed(method, step.a());
      if (step.a() >= sizeOf(method.loops()) || step.b() >= count || step.b() == i) return false;
      const vkb::Step& partner = *schedule.steps()->Get(step.b());
      return partner.kind() == (step.b() > i ? StepKind::Repeat : StepKind::Enter) &&
             partner.a() == step.a() && partner.b() == i;
    };
    VKC_REQUIRE(all(schedule.steps(), [&](auto* step, uint32_t i) { return isSound(*step, i); }) &&
                    (count == 0 || end == schedule.dispatches()->size()),
                "a method's steps do not fit its dispatches, symbols or loops");
    return all(schedule.dispatches(),
               [&](auto* dispatch, uint32_t) { return checkDispatch(program, method, *dispatch); });
  }

  static bool isComputed(const vkb::Method& method, uint32_t symbol) {
    return symbol < method.symbols()->size() && method.symbols()->Get(symbol)->source();
  }

  bool checkPipeline(const vkb::Pipeline& pipeline, uint32_t programWidth) {
    VKC_REQUIRE(pipeline.shader() < bundle_.shaders()->size(), "a shader does not exist");
    const vkb::Shader& shader = *bundle_.shaders()->Get(pipeline.shader());
    entries_ += shader.descriptors()->size();
    const uint32_t width = pipeline.required_subgroup_size();
    if (width == 0) return true;
    VKC_REQUIRE(width == programWidth, "a pipeline's subgroup size is not its program's");
    VKC_REQUIRE(shader.workgroup_size() % width == 0, "a workgroup is not whole subgroups");
    return true;
  }

  bool checkBuffer(const vkb::Buffer& buffer) {
    VKC_REQUIRE(buffer.lifetime() <= vkb::Lifetime::MAX, "a buffer has an unknown lifetime");
    VKC_REQUIRE(buffer.size() <= kMaxBufferBytes, "a buffer passes 1 TiB");
    VKC_REQUIRE(aligned(buffer.uploads()), "a vector is misaligned");
    return all(buffer.uploads(), [&](auto* upload, uint32_t) {
      VKC_REQUIRE(within(upload->offset(), upload->data().size(), buffer.size()),
                  "an upload passes the end of its buffer");
      return checkBlob(upload->data());
    });
  }

  bool checkImage(const vkb::Image& image) {
    VKC_REQUIRE(image.lifetime() <= vkb::Lifetime::MAX, "an image has an unknown lifetime");
    VKC_REQUIRE(image.format() <= vkb::ImageFormat::MAX, "an image has an unknown format");
    VKC_REQUIRE(std::min(image.width(), image.height()) > 0 &&
                    std::max(image.width(), image.height()) <= kMaxImageExtent,
                "an image is empty or passes 65536 texels a side");
    VKC_REQUIRE(image.arena_offset() == -1 ||
                    (image.lifetime() == vkb::Lifetime::Scratch &&
                     static_cast<uint64_t>(image.arena_offset()) <= kMaxBufferBytes),
                "an image of the arena is not scratch, or lies outside 0 to 1 TiB");
    if (!image.data()) return true;
    VKC_REQUIRE(image.data()->size() == imageBytes(image), "an image's data is not its size");
    return checkBlob(*image.data());
  }

  bool checkDispatch(const vkb::Program& program, const vkb::Method& method,
                     const vkb::Dispatch& dispatch) {
    VKC_REQUIRE(dispatch.pipeline() < program.pipelines()->size(), "a pipeline does not exist");
    const uint32_t shader = program.pipelines()->Get(dispatch.pipeline())->shader();
    const auto& descriptors = *bundle_.shaders()->Get(shader)->descriptors();
    VKC_REQUIRE(dispatch.bindings()->size() == descriptors.size(),
                "a dispatch has not one binding for each descriptor");
    VKC_REQUIRE(aligned(dispatch.bindings()), "a vector is misaligned");
    VKC_REQUIRE(dispatch.groups()->size() == 3, "a dispatch has not three counts of workgroups");
    VKC_REQUIRE(dispatch.barrier_before() || sizeOf(dispatch.discards()) == 0,
                "no barrier comes before an image is discarded");
    return all(dispatch.discards(),
               [&](uint32_t image, uint32_t) { return checkDiscard(program, image); }) &&
           all(dispatch.groups(),
               [&](uint32_t size, uint32_t) { return checkExtent(method, size, kMaxGroups); }) &&
           all(dispatch.bindings(), [&](auto* binding, uint32_t i) {
             return checkBinding(program, method, *binding, *descriptors.Get(i));
           });
  }

  bool checkDiscard(const vkb::Program& program, uint32_t image) {
    VKC_REQUIRE(image < program.images()->size() &&
                    program.images()->Get(image)->lifetime() == vkb::Lifetime::Scratch,
                "a discarded image does not exist, or is not scratch");
    return true;
  }

  bool checkWindow(const vkb::Binding& binding, const vkb::Tensor& tensor) {
    VKC_REQUIRE(
        binding.offset() % 256 == 0 && within(binding.offset(), binding.size(), boundBytes(tensor)),
        "a bound range is misaligned, or outside its input or output");
    return true;
  }

  bool checkBinding(const vkb::Program& program, const vkb::Method& method,
                    const vkb::Binding& binding, const vkb::Descriptor& descriptor) {
    using vkb::DescriptorType;
    const uint32_t index = binding.index();
    bool suits = descriptor.type() == DescriptorType::StorageBuffer;
    bool readOnly = false;
    switch (binding.space()) {
      case vkb::Space::Buffer: {
        VKC_REQUIRE(index < program.buffers()->size(), "a bound buffer does not exist");
        const vkb::Buffer& buffer = *program.buffers()->Get(index);
        VKC_REQUIRE(binding.size() > 0 && binding.offset() % 256 == 0 &&
                        within(binding.offset(), binding.size(), buffer.size()),
                    "a bound range is empty, misaligned or outside its buffer");
        readOnly = buffer.lifetime() == vkb::Lifetime::Constant;
        break;
      }
      case vkb::Space::Image:
        VKC_REQUIRE(index < program.images()->size(), "a bound image does not exist");
        suits = descriptor.type() == DescriptorType::StorageImage ||
                descriptor.type() == DescriptorType::SampledImage;
        readOnly = program.images()->Get(index)->lifetime() == vkb::Lifetime::Constant;
        break;
      case vkb::Space::Input:
        VKC_REQUIRE(index < method.inputs()->size(), "a bound input does not exist");
        if (!checkWindow(binding, *method.inputs()->Get(index))) return false;
        readOnly = true;
        break;
      case vkb::Space::Output:
        VKC_REQUIRE(index < method.outputs()->size(), "a bound output does not exist");
        if (!checkWindow(binding, *method.outputs()->Get(index))) return false;
        break;
      case vkb::Space::Check:
        VKC_REQUIRE(index < method.checks()->size(), "a bound check does not exist");
        break;
      case vkb::Space::Readback:
        VKC_REQUIRE(hasSteps_ && isComputed(method, index), "a bound symbol is not read");
        break;
      case vkb::Space::Symbols:
        suits = descriptor.type() == DescriptorType::UniformBuffer;
        break;
      default:
        return reject("a binding has an unknown space");
    }
    VKC_REQUIRE(suits, "a binding does not suit its descriptor");
    VKC_REQUIRE(!readOnly || !descriptor.writable(), "a shader writes to a constant or an input");
    return true;
  }

  bool checkAnswer(const vkb::KnownAnswer& answer) {
    VKC_REQUIRE(answer.method() < bundle_.methods()->size(), "a tested method does not exist");
    VKC_REQUIRE(std::isfinite(answer.tolerance()) && answer.tolerance() >= 0,
                "a known answer has a bad tolerance");
    const vkb::Method& method = *bundle_.methods()->Get(answer.method());
    return checkValues(*answer.inputs(), *method.inputs()) &&
           checkValues(*answer.outputs(), *method.outputs());
  }

  bool checkValues(const flatbuffers::Vector<flatbuffers::Offset<vkb::Value>>& values,
                   const flatbuffers::Vector<flatbuffers::Offset<vkb::Tensor>>& tensors) {
    VKC_REQUIRE(values.size() == tensors.size(), "a known answer has the wrong number of values");
    return all(&values, [&](auto* value, uint32_t index) {
      const auto& maxShape = *tensors.Get(index)->max_shape();
      VKC_REQUIRE(value->shape()->size() == maxShape.size(), "a known value has the wrong rank");
      uint64_t bytes = gpuElementBytes(*tensors.Get(index));
      const bool fits = all(value->shape(), [&](uint32_t extent, uint32_t i) {
        bytes *= extent;
        return extent <= maxShape.Get(i);
      });
      VKC_REQUIRE(fits && bytes == value->data()->size(), "a known value has the wrong size");
      return checkBlob(*value->data());
    });
  }

  const vkb::Bundle& bundle_;
  const uint64_t dataBytes_;
  uint64_t entries_ = 0;
  uint64_t shaderBytes_ = 0;
  /// Of the schedule that is being checked.
  bool hasSteps_ = false;
  const char* fault_ = nullptr;
};

}  // namespace

const char* findFault(const vkb::Bundle& bundle, uint64_t dataBytes) {
  return Validator(bundle, dataBytes).run();
}

}  // namespace vkc::lite
