#include "compiler/bundle/writer.h"

#include <map>

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"

namespace vkc::bundle {
namespace {

using flatbuffers::Offset;
using flatbuffers::Vector;

constexpr uint64_t kDataAlignment = 256;

bool needsVersion2(const vkb::MethodT& method) {
  const auto isNarrow = [](const auto& tensor) { return tensor->narrow; };
  return !method.loops.empty() ||
         llvm::any_of(method.symbols, [](const auto& each) { return !each->source.empty(); }) ||
         llvm::any_of(method.inputs, isNarrow) || llvm::any_of(method.outputs, isNarrow);
}

bool bindsWindows(const Compilation& compilation) {
  return llvm::any_of(compilation.work, [](const std::vector<Work>& method) {
    return llvm::any_of(method,
                        [](const Work& work) { return llvm::any_of(work.bindings, isWindow); });
  });
}

/// The earliest that has all that the bundle uses, so that older runtimes take what they can run.
uint32_t formatVersion(const Contents& contents) {
  return llvm::any_of(contents.methods, needsVersion2) ||
                 llvm::any_of(contents.compilations, bindsWindows)
             ? 2
             : 1;
}

vkb::Feature flagsOf(const Features& features) {
  const std::pair<bool, vkb::Feature> flags[] = {
      {features.float16, vkb::Feature::Float16},
      {features.storage16, vkb::Feature::Storage16},
      {features.int8, vkb::Feature::Int8},
      {features.hasDotProducts(), vkb::Feature::IntegerDotProduct},
      {features.mixedDotProduct, vkb::Feature::MixedDotProduct},
      {!features.matrixShapes.empty(), vkb::Feature::CooperativeMatrix},
      {features.preserveNan, vkb::Feature::PreserveNan}};
  vkb::Feature all{};
  for (const auto& [isSet, flag] : flags) {
    if (isSet) all |= flag;
  }
  return all;
}

/// Builds the FlatBuffer. Programs repeat one another in most things, so equal strings and lists
/// are written once. The order in which a call's arguments are evaluated is not fixed, so none has
/// two that write.
class Metadata {
 public:
  explicit Metadata(const Contents& contents);

  ArrayRef<uint8_t> bytes() const { return {builder_.GetBufferPointer(), builder_.GetSize()}; }

 private:
  /// A list of what `convert` makes of each item: tables, strings or structs.
  template <typename Items, typename Convert,
            typename Element = std::invoke_result_t<Convert, const typename Items::value_type&>>
  auto list(const Items& items, Convert convert) {
    std::vector<Element> elements;
    for (const auto& item : items) elements.push_back(convert(item));
    const llvm::StringRef bytes(reinterpret_cast<const char*>(elements.data()),
                                elements.size() * sizeof(Element));
    const auto create = [&] {
      if constexpr (std::is_scalar_v<Element> || requires(Element offset) { offset.IsNull(); }) {
        return builder_.CreateVector(elements);
      } else {
        return builder_.CreateVectorOfStructs(elements);
      }
    };
    flatbuffers::uoffset_t& known = lists_[typeid(Element).name()][bytes];
    if (known == 0) known = create().o;
    return decltype(create())(known);
  }

  Offset<flatbuffers::String> string(const std::string& text) {
    Offset<flatbuffers::String>& known = strings_[text];
    if (known.IsNull()) known = builder_.CreateString(text);
    return known;
  }

  vkb::Blob blob(BlobId id) const { return {data_[id].offset, data_[id].size, data_[id].crc}; }

  Offset<vkb::Method> add(const vkb::MethodT& method) {
    return vkb::Method::Pack(builder_, &method);
  }

  Offset<vkb::Shader> add(const Shader& shader) {
    std::vector<vkb::Descriptor> descriptors;
    for (const spirv::Descriptor& descriptor : shader.descriptors) {
      descriptors.emplace_back(static_cast<vkb::DescriptorType>(descriptor.type),
                               descriptor.writable);
    }
    const vkb::Blob spirv = blob(shader.spirv);
    return vkb::CreateShaderDirect(builder_, &spirv, &descriptors, shader.workgroupSize);
  }

  Offset<vkb::Buffer> add(const Buffer& buffer) {
    std::vector<vkb::Upload> uploads;
    for (const Buffer::Upload& upload : buffer.uploads)
      uploads.emplace_back(blob(upload.data), upload.offset);
    return vkb::CreateBufferDirect(builder_, buffer.lifetime, buffer.size, &uploads);
  }

  Offset<vkb::Image> add(const Image& image) {
    const vkb::Blob data = image.data ? blob(*image.data) : vkb::Blob();
    return vkb::CreateImage(builder_, image.lifetime, image.format, image.width, image.height,
                            image.data ? &data : nullptr,
                            static_cast<int64_t>(image.arenaOffset.value_or(-1)));
  }

  Offset<vkb::Requirements> add(const Requirements& needs) {
    const auto shapes = list(needs.features.matrixShapes, [](const MatrixShape& shape) {
      return vkb::MatrixShape(static_cast<vkb::MatrixType>(shape.type), shape.m, shape.n, shape.k);
    });
    const Limits& limits = needs.limits;
    return vkb::CreateRequirements(
        builder_, flagsOf(needs.features), needs.subgroupSize, needs.subgroupOperations,
        limits.workgroupSubgroups, shapes, limits.workgroupInvocations, limits.sharedMemoryBytes,
        static_cast<uint32_t>(limits.storageBufferBytes), limits.storageBuffers,
        limits.storageImages, limits.sampledImages, limits.imageExtent);
  }

  Offset<Vector<Offset<vkb::Note>>> add(const Notes& notes) {
    return list(notes, [&](const Notes::value_type& note) {
      const auto key = string(note.first);
      const auto value = string(note.second);
      Offset<vkb::Note>& known = notes_[{key.o, value.o}];
      if (known.IsNull()) known = vkb::CreateNote(builder_, key, value);
      return known;
    });
  }

  Offset<vkb::Dispatch> add(const Dispatch& dispatch) {
    const Work& work = *dispatch.work;
    std::vector<Binding> ranges = work.bindings;
    if (dispatch.readsSymbols) ranges.push_back({vkb::Space::Symbols});
    const auto bindings = list(ranges, [](const Binding& range) {
      return vkb::Binding(range.space, range.index, range.offset, range.size);
    });
    const auto groups = list(dispatch.groups, [](uint32_t size) { return size; });
    const auto operators =
        list(work.operators, [&](const std::string& name) { return string(name); });
    Notes notes = dispatch.notes;
    llvm::append_range(notes, work.notes);
    Offset<Vector<uint32_t>> discards;
    if (!dispatch.discards.empty())
      discards = list(dispatch.discards, [](uint32_t image) { return image; });
    return vkb::CreateDispatch(builder_, dispatch.pipeline, bindings, groups,
                               dispatch.barrierBefore, dispatch.submitBefore, operators,
                               dispatch.flops, dispatch.bytes, add(notes), discards);
  }

  Offset<vkb::KnownAnswer> add(const KnownAnswer& answer) {
    const auto value = [&](const KnownAnswer::Value& each) {
      const vkb::Blob data = blob(each.data);
      return vkb::CreateValueDirect(builder_, &each.shape, &data);
    };
    const auto inputs = list(answer.inputs, value);
    const auto outputs = list(answer.outputs, value);
    return vkb::CreateKnownAnswer(builder_, answer.method, inputs, outputs, answer.tolerance);
  }

  void add(const Compilation& compilation, std::vector<Offset<vkb::Program>>& programs) {
    const auto buffers =
        list(compilation.buffers, [&](const Buffer& buffer) { return add(buffer); });
    const auto images = list(compilation.images, [&](const Image& image) { return add(image); });
    const auto notes = add(compilation.notes);
    for (const Program& program : compilation.programs) {
      const auto requirements = add(program.requirements);
      const auto pipelines = list(program.pipelines, [&](const Pipeline& pipeline) {
        return vkb::CreatePipeline(builder_, pipeline.shader, pipeline.subgroupSize,
                                   string(pipeline.name));
      });
      const auto schedules = list(program.schedules, [&](const std::vector<Dispatch>& dispatches) {
        const std::vector<vkb::Step>& steps = program.steps[&dispatches - program.schedules.data()];
        const auto added = list(dispatches, [&](const Dispatch& each) { return add(each); });
        return vkb::CreateSchedule(
            builder_, added,
            steps.empty() ? 0 : list(steps, [](const vkb::Step& step) { return step; }));
      });
      programs.push_back(vkb::CreateProgram(
          builder_, string(program.name), compilation.vendorId, requirements, pipelines, buffers,
          images, schedules, notes, compilation.generator ? &*compilation.generator : nullptr));
    }
  }

  const DataSection& data_;
  flatbuffers::FlatBufferBuilder builder_;
  llvm::StringMap<Offset<flatbuffers::String>> strings_;
  /// By the type of the elements, and then by their bytes.
  llvm::StringMap<llvm::StringMap<flatbuffers::uoffset_t>> lists_;
  std::map<std::pair<uint32_t, uint32_t>, Offset<vkb::Note>> notes_;
};

Metadata::Metadata(const Contents& contents) : data_(contents.data) {
  const auto methods =
      list(contents.methods, [&](const vkb::MethodT& method) { return add(method); });
  const auto shaders = list(contents.shaders, [&](const Shader& shader) { return add(shader); });
  std::vector<Offset<vkb::Program>> programs;
  for (const Compilation& compilation : contents.compilations) add(compilation, programs);
  const auto answers =
      list(contents.knownAnswers, [&](const KnownAnswer& answer) { return add(answer); });
  Offset<Vector<Offset<vkb::MetadataEntry>>> entries;
  if (!contents.entries.empty()) {
    entries = list(contents.entries, [&](const std::pair<std::string, BlobId>& entry) {
      const vkb::Blob data = blob(entry.second);
      return vkb::CreateMetadataEntry(builder_, string(entry.first), &data);
    });
  }
  const auto producer = string("vkc " VKC_VERSION);
  vkb::FinishBundleBuffer(
      builder_, vkb::CreateBundle(builder_, formatVersion(contents), producer, methods, shaders,
                                  builder_.CreateVector(programs), answers, entries));
}

}  // namespace

void writeBundle(Contents& contents, llvm::raw_pwrite_stream& out, const Progress& progress) {
  // The metadata holds the checksums of the data that follows it, but its size does not depend on
  // them.
  const size_t size = Metadata(contents).bytes().size();
  out.write_zeros(llvm::alignTo(size, kDataAlignment));
  contents.data.write(out, progress);

  const Metadata metadata(contents);
  const vkb::Footer footer(size, contents.data.size(), llvm::crc32(metadata.bytes()),
                           llvm::support::endian::read32le(vkb::BundleIdentifier()));
  out.write(reinterpret_cast<const char*>(&footer), sizeof(footer));
  out.pwrite(reinterpret_cast<const char*>(metadata.bytes().data()), size, 0);
}

}  // namespace vkc::bundle
