#include "tools/vkc/inspect/bundle_facts.h"

#include "compiler/support/error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

namespace vkc::inspect {
namespace {

/// Sizes share their operands, so a formula can be exponentially longer than its table.
constexpr unsigned kMaxFormulaDepth = 8;

std::string formatOperand(const vkb::Method& method, uint32_t size, unsigned depth) {
  const vkb::SizeOp& op = *method.sizes()->Get(size);
  if (op.opcode() == vkb::SizeOpcode::Constant) return concat(op.a());
  if (op.opcode() == vkb::SizeOpcode::Symbol) return method.symbols()->Get(op.a())->name()->str();
  if (depth == kMaxFormulaDepth) return "...";
  const std::string a = formatOperand(method, op.a(), depth + 1);
  const std::string b = formatOperand(method, op.b(), depth + 1);
  if (op.opcode() >= vkb::SizeOpcode::Min) {
    return concat(snakeCase(EnumNameSizeOpcode(op.opcode())), "(", a, ", ", b, ")");
  }
  constexpr const char* kSigns[] = {" + ", " * ", " // ", " % "};
  const std::string text =
      a + kSigns[static_cast<int>(op.opcode()) - static_cast<int>(vkb::SizeOpcode::Add)] + b;
  return depth == 0 ? text : "(" + text + ")";
}

uint64_t imageBytes(const vkb::Image& image) {
  const uint64_t texelBytes = image.format() == vkb::ImageFormat::Rgba16Float ? 8 : 16;
  return texelBytes * image.width() * image.height();
}

}  // namespace

llvm::raw_ostream& row(llvm::raw_ostream& out, llvm::StringRef key, unsigned indent) {
  return out.indent(indent) << llvm::left_justify(key, 11) << ' ';
}

llvm::StringRef textOf(const flatbuffers::String* text) {
  return text ? llvm::StringRef(text->c_str(), text->size()) : "";
}

std::string formatBytes(uint64_t bytes) {
  if (bytes < 1024) return concat(bytes, " B");
  const bool isLarge = bytes >= 1 << 20;
  return concat(llvm::format("%.1f", static_cast<double>(bytes) / (isLarge ? 1 << 20 : 1024)),
                isLarge ? " MiB" : " KiB");
}

std::string snakeCase(llvm::StringRef name) { return llvm::convertToSnakeFromCamelCase(name); }

std::string formatSize(const vkb::Method& method, uint32_t size) {
  return formatOperand(method, size, 0);
}

std::string formatSizes(const vkb::Method& method, const flatbuffers::Vector<uint32_t>& sizes,
                        llvm::StringRef separator) {
  std::vector<std::string> parts;
  for (const uint32_t size : sizes) parts.push_back(formatSize(method, size));
  return llvm::join(parts, separator);
}

std::string formatTensor(const vkb::Method& method, const vkb::Tensor& tensor) {
  return concat(textOf(tensor.name()), ": ", snakeCase(EnumNameElementType(tensor.type())), "[",
                formatSizes(method, *tensor.shape(), ", "), "]");
}

std::string formatBinding(const vkb::Program& program, const vkb::Binding& binding) {
  const uint32_t index = binding.index();
  switch (binding.space()) {
    case vkb::Space::Buffer:
      return concat(snakeCase(EnumNameLifetime(program.buffers()->Get(index)->lifetime())),
                    " buffer ", index, " [", binding.offset(), ", ",
                    binding.offset() + binding.size(), ")");
    case vkb::Space::Image:
      return concat(snakeCase(EnumNameLifetime(program.images()->Get(index)->lifetime())),
                    " image ", index);
    case vkb::Space::Symbols:
      return "symbols";
    default:
      return concat(snakeCase(EnumNameSpace(binding.space())), " ", index);
  }
}

uint64_t totalBytes(const vkb::Program& program, vkb::Lifetime lifetime) {
  uint64_t bytes = 0;
  for (const vkb::Buffer* buffer : *program.buffers()) {
    if (buffer->lifetime() == lifetime) bytes += buffer->size();
  }
  uint64_t imageArena = 0;
  for (const vkb::Image* image : *program.images()) {
    if (image->lifetime() != lifetime) continue;
    if (image->arena_offset() < 0) {
      bytes += imageBytes(*image);
    } else {
      imageArena = std::max(imageArena, image->arena_offset() + imageBytes(*image));
    }
  }
  return bytes + imageArena;
}

std::vector<std::string> featureNames(const vkb::Requirements& requirements) {
  std::vector<std::string> names;
  for (const vkb::Feature feature : vkb::EnumValuesFeature()) {
    if ((requirements.features() & feature) == feature)
      names.push_back(snakeCase(EnumNameFeature(feature)));
  }
  return names;
}

std::vector<std::string> subgroupOperationNames(const vkb::Requirements& requirements) {
  constexpr const char* kByBit[] = {
      "basic", "vote", "arithmetic", "ballot", "shuffle", "shuffle_relative", "clustered", "quad"};
  std::vector<std::string> names;
  for (size_t bit = 0; bit < std::size(kByBit); ++bit) {
    if (requirements.subgroup_operations() >> bit & 1) names.emplace_back(kByBit[bit]);
  }
  return names;
}

std::vector<std::pair<const char*, uint32_t>> limitsOf(const vkb::Requirements& requirements) {
  return {{"workgroup_invocations", requirements.workgroup_invocations()},
          {"workgroup_subgroups", requirements.workgroup_subgroups()},
          {"shared_memory_bytes", requirements.shared_memory_bytes()},
          {"storage_buffer_bytes", requirements.storage_buffer_bytes()},
          {"storage_buffers", requirements.storage_buffers()},
          {"storage_images", requirements.storage_images()},
          {"sampled_images", requirements.sampled_images()},
          {"image_extent", requirements.image_extent()}};
}

std::vector<llvm::StringRef> operatorsOf(const vkb::Dispatch& dispatch) {
  std::vector<llvm::StringRef> names;
  for (uint32_t i = 0; i < flatbuffers::VectorLength(dispatch.operators()); ++i) {
    names.push_back(textOf(dispatch.operators()->Get(i)));
  }
  return names;
}

Notes notesOf(const flatbuffers::Vector<flatbuffers::Offset<vkb::Note>>* notes) {
  Notes pairs;
  for (uint32_t i = 0; i < flatbuffers::VectorLength(notes); ++i) {
    pairs.emplace_back(textOf(notes->Get(i)->key()), textOf(notes->Get(i)->value()));
  }
  return pairs;
}

}  // namespace vkc::inspect
