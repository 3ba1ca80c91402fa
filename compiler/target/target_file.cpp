#include "compiler/target/target_file.h"

#include <limits>

#include "compiler/support/embedded_file.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

namespace vkc {
namespace {

namespace json = llvm::json;
using llvm::StringRef;

constexpr uint64_t kMaxFileBytes = 1 << 20;
/// Bounds the depth of the parser's recursion.
constexpr size_t kMaxBrackets = 1024;

// Each `describe` lists a struct's keys, for both the reader and the writer. A third argument is
// the least value that the compiler can work with.

template <typename Field>
void describe(Limits& limits, Field field) {
  field("workgroup_invocations", limits.workgroupInvocations, 128);
  field("shared_memory_bytes", limits.sharedMemoryBytes, 16384);
  field("storage_buffer_bytes", limits.storageBufferBytes, 256);
  field("storage_buffers", limits.storageBuffers, 4);
  field("storage_images", limits.storageImages, 1);
  field("sampled_images", limits.sampledImages, 4);
  field("image_extent", limits.imageExtent, 1);
  field("workgroup_subgroups", limits.workgroupSubgroups, 1);
}

template <typename Field>
void describe(MatrixShape& shape, Field field) {
  field("type", shape.type);
  field("m", shape.m, 1);
  field("n", shape.n, 1);
  field("k", shape.k, 1);
}

template <typename Field>
void describe(Features& features, Field field) {
  field("float16", features.float16);
  field("storage16", features.storage16);
  field("int8", features.int8);
  field("integer_dot_product", features.integerDotProduct);
  field("mixed_dot_product", features.mixedDotProduct);
  field("preserve_nan", features.preserveNan);
  field("matrix_shapes", features.matrixShapes);
}

template <typename Field>
void describe(Preferences& preferences, Field field) {
  field("textures", preferences.textures);
  field("half_products", preferences.halfProducts);
  field("cooperative_matrices", preferences.cooperativeMatrices);
  field("cached_shared_memory", preferences.cachedSharedMemory);
  field("busy_invocations", preferences.busyInvocations, 1);
  field("accumulators", preferences.accumulators, 4);
  field("registers", preferences.registers, 16);
  field("unrolled_steps", preferences.unrolledSteps, 1);
  field("submission_gflops", preferences.submissionGflops);
  field("matrix_vector_weights", preferences.matrixVectorWeights);
  field("joined_weight_bytes", preferences.joinedWeightBytes);
  field("renormalized_weights", preferences.renormalizedWeights);
}

template <typename Field>
void describe(Costs::Teams& teams, Field field) {
  field("shuffle_steps", teams.shuffleSteps);
  field("barrier_steps", teams.barrierSteps);
  field("coalesced_steps", teams.coalescedSteps);
}

template <typename Field>
void describe(Costs::Tiles& tiles, Field field) {
  field("slots_per_microsecond", tiles.slotsPerMicrosecond);
  field("half_product_slots", tiles.halfProductSlots);
  field("byte_product_slots", tiles.byteProductSlots);
  field("shared_fetch_slots", tiles.sharedFetchSlots);
  field("fetch_slots", tiles.fetchSlots);
  field("slice_slots", tiles.sliceSlots);
}

template <typename Field>
void describe(Costs::Attention& attention, Field field) {
  field("fetch_slots", attention.fetchSlots);
  field("block_slots", attention.blockSlots);
  field("shuffle_slots", attention.shuffleSlots);
}

template <typename Field>
void describe(Costs::Matrix& matrix, Field field) {
  field("core_invocations", matrix.coreInvocations);
  field("core_registers", matrix.coreRegisters);
  field("base_registers", matrix.baseRegisters);
  field("fetch_registers", matrix.fetchRegisters);
  field("round_cycles", matrix.roundCycles);
  field("fetch_cycles", matrix.fetchCycles);
  field("start_rounds", matrix.startRounds);
  field("products_per_cycle", matrix.productsPerCycle);
  field("shared_halves_per_cycle", matrix.sharedHalvesPerCycle);
  field("shared_bytes_per_cycle", matrix.sharedBytesPerCycle);
  field("sums_per_cycle", matrix.sumsPerCycle);
  field("epilogue_slices", matrix.epilogueSlices);
  field("issuing_invocations", matrix.issuingInvocations);
  field("attention_round_cycles", matrix.attentionRoundCycles);
  field("attention_start_rounds", matrix.attentionStartRounds);
  field("attention_block_cycles", matrix.attentionBlockCycles);
  field("attention_products_per_cycle", matrix.attentionProductsPerCycle);
}

template <typename Field>
void describe(Costs& costs, Field field) {
  field("dispatch_microseconds", costs.dispatchMicroseconds);
  field("operations_per_microsecond", costs.operationsPerMicrosecond);
  field("bytes_per_microsecond", costs.bytesPerMicrosecond);
  field("workgroup_elements_per_microsecond", costs.workgroupElementsPerMicrosecond);
  field("teams", costs.teams);
  field("tiles", costs.tiles);
  field("attention", costs.attention);
  field("matrix", costs.matrix);
}

template <typename Field>
void describe(Quirks& quirks, Field field) {
#define VKC_QUIRK(member, key, byDefault) field(key, quirks.member);
#include "compiler/target/quirks.def"
}

template <typename Field>
void describe(Target& target, Field field) {
  field("name", target.name);
  field("vendor_id", target.vendorId);
  field("limits", target.limits);
  field("features", target.features);
  field("subgroup_sizes", target.subgroupSizes, 1);
  field("preferences", target.preferences);
  field("costs", target.costs);
  field("quirks", target.quirks);
}

constexpr StringRef kMatrixTypes[] = {"float16", "int8"};

template <typename T>
constexpr bool kIsList = false;
template <typename T>
constexpr bool kIsList<std::vector<T>> = true;

template <typename T>
Error read(const json::Value& value, const std::string& key, T& out, int64_t least = 0);

template <typename T>
Error readFields(const json::Object& object, const std::string& prefix, T& out) {
  Error errors = Error::success();
  std::vector<StringRef> known;
  describe(out, [&](StringRef name, auto& field, int64_t least = 0) {
    known.push_back(name);
    if (const json::Value* value = object.get(name)) {
      errors = joinErrors(std::move(errors), read(*value, concat(prefix, name), field, least));
    }
  });
  std::vector<StringRef> unknown;
  for (const auto& entry : object) {
    if (!llvm::is_contained(known, StringRef(entry.first))) unknown.push_back(entry.first);
  }
  llvm::sort(unknown);
  for (const StringRef name : unknown) {
    errors = joinErrors(std::move(errors), fail("unknown key '", prefix, name,
                                                "'; the keys here are ", llvm::join(known, ", ")));
  }
  return errors;
}

template <typename T>
Error read(const json::Value& value, const std::string& key, T& out, int64_t least) {
  const auto mustBe = [&](const auto&... what) {
    return fail("'", key, "' must be ", what..., ", not ", value);
  };
  if constexpr (std::is_same_v<T, bool>) {
    if (!value.getAsBoolean()) return mustBe("true or false");
    out = *value.getAsBoolean();
  } else if constexpr (std::is_integral_v<T>) {
    constexpr int64_t kMost = std::numeric_limits<uint32_t>::max();
    const auto number = value.getAsInteger();
    if (!number || *number < least || *number > kMost) {
      return mustBe("an integer from ", least, " to ", kMost);
    }
    out = static_cast<T>(*number);
  } else if constexpr (std::is_same_v<T, double>) {
    const auto number = value.getAsNumber();
    if (!number || !(*number >= 1e-9 && *number <= 1e12))
      return mustBe("a number from 1e-9 to 1e12");
    out = *number;
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (!value.getAsString()) return mustBe("a string");
    out = value.getAsString()->str();
  } else if constexpr (std::is_same_v<T, MatrixShape::Type>) {
    const auto* found = llvm::find_if(kMatrixTypes, [&](StringRef name) { return value == name; });
    if (found == std::end(kMatrixTypes)) return mustBe("\"float16\" or \"int8\"");
    out = static_cast<T>(found - kMatrixTypes);
  } else if constexpr (kIsList<T>) {
    const json::Array* array = value.getAsArray();
    if (!array) return mustBe("a list");
    out.resize(array->size());
    for (size_t i = 0; i < out.size(); ++i) {
      if (Error error = read((*array)[i], concat(key, "[", i, "]"), out[i], least)) return error;
    }
  } else {
    if (!value.getAsObject()) return mustBe("an object");
    return readFields(*value.getAsObject(), key + ".", out);
  }
  return Error::success();
}

template <typename T>
void write(json::OStream& out, T value) {
  if constexpr (std::is_same_v<T, std::string>) {
    out.value(json::isUTF8(value) ? value : json::fixUTF8(value));
  } else if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, double>) {
    out.value(value);
  } else if constexpr (std::is_integral_v<T>) {
    out.value(static_cast<int64_t>(value));
  } else if constexpr (std::is_same_v<T, MatrixShape::Type>) {
    out.value(kMatrixTypes[value]);
  } else if constexpr (kIsList<T>) {
    out.array([&] {
      for (const auto& element : value) write(out, element);
    });
  } else {
    out.object([&] {
      describe(value, [&](StringRef name, const auto& field, int64_t = 0) {
        out.attributeBegin(name);
        write(out, field);
        out.attributeEnd();
      });
    });
  }
}

Error checkValues(const Target& target) {
  for (const uint32_t size : target.subgroupSizes) {
    if (!llvm::isPowerOf2_32(size) || size > 128) {
      return fail("'subgroup_sizes' must hold powers of two up to 128, not ", size);
    }
  }
  for (const MatrixShape& shape : target.features.matrixShapes) {
    if (shape.m == 0 || shape.n == 0 || shape.k == 0) {
      return fail("each of 'features.matrix_shapes' needs 'm', 'n' and 'k'");
    }
  }
  return Error::success();
}

const Target* findBuiltin(StringRef name) {
  for (const Target& target : builtinTargets()) {
    if (target.name == name) return &target;
  }
  return nullptr;
}

Expected<Target> readTargetFile(StringRef path) {
  uint64_t size = 0;
  if (!llvm::sys::fs::file_size(path, size) && size > kMaxFileBytes) {
    return fail("it is larger than a target file's limit of 1 MiB");
  }
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer) return fail(buffer.getError().message());
  return parseTarget((*buffer)->getBuffer());
}

Expected<Target> parseOver(Target target, StringRef text) {
  text.consume_front("\xEF\xBB\xBF");
  if (text.count('[') + text.count('{') > kMaxBrackets) {
    return fail("a target may hold at most ", kMaxBrackets, " lists and objects");
  }
  Expected<json::Value> value = json::parse(text);
  if (!value) return fail("it is not valid JSON in UTF-8: ", toString(value.takeError()));
  json::Object* object = value->getAsObject();
  if (!object) return fail("a target must be a JSON object, as `vkc device --json` writes");
  // What `vkc device` adds for people to read.
  object->erase("device");

  if (Error error = readFields(*object, "", target)) return error;
  if (Error error = checkValues(target)) return error;
  return target;
}

}  // namespace

Expected<Target> parseTarget(StringRef text) {
  Expected<Target> plain = parseOver({}, text);
  if (!plain) return plain;
  for (const Target& vendor : builtinTargets()) {
    if (vendor.vendorId == 0 || vendor.vendorId != plain->vendorId) continue;
    return parseOver(
        {.preferences = vendor.preferences, .costs = vendor.costs, .quirks = vendor.quirks}, text);
  }
  return plain;
}

std::string writeTarget(const Target& target) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  json::OStream out(stream, 2);
  write(out, target);
  return text + "\n";
}

const std::vector<Target>& builtinTargets() {
  static const std::vector<Target> targets = [] {
    std::vector<Target> parsed;
    for (const EmbeddedFile& file : targetFiles()) {
      parsed.push_back(llvm::cantFail(parseOver({}, file.text)));
    }
    return parsed;
  }();
  return targets;
}

const Target& defaultTarget() { return *findBuiltin("default"); }

Expected<Target> loadTarget(StringRef nameOrPath) {
  if (const Target* builtin = findBuiltin(nameOrPath)) return *builtin;
  if (!llvm::sys::fs::exists(nameOrPath)) {
    std::string names;
    for (const Target& target : builtinTargets()) names += target.name + ", ";
    return fail(nameOrPath, ": no such target or file; give ", names,
                "native, or a file from `vkc device --json`");
  }
  Expected<Target> target = readTargetFile(nameOrPath);
  if (!target) return fail(nameOrPath, ": ", toString(target.takeError()));
  if (target->name.empty()) target->name = llvm::sys::path::stem(nameOrPath).str();
  return target;
}

}  // namespace vkc
