#include "compiler/import/model_file.h"

#include <cmath>
#include <cstring>
#include <set>

#include "compiler/import/stored_list.h"
#include "compiler/import/value.h"
#include "compiler/ir/core/importance.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/MathExtras.h"
#include "schema/graph_generated.h"

namespace vkc {
namespace {

using lowering::kMaxInt;
using lowering::refuse;
using lowering::refuseUnless;

constexpr unsigned kVersion = 2;
constexpr uint64_t kDataAlignment = 256;
constexpr uint64_t kWeightAlignment = 64;
constexpr uint64_t kMaxMetadataBytes = 256 << 20;
/// Calls, values and arguments together.
constexpr unsigned kMaxTables = 8'000'000;
constexpr unsigned kMaxTableDepth = 8;
constexpr unsigned kMaxSymbols = 256;

template <typename... Parts>
void expect(bool condition, const Parts&... parts) {
  refuseUnless(condition, "the file is damaged (", parts..., "); export it again");
}

std::string textOf(const flatbuffers::String* text) { return text != nullptr ? text->str() : ""; }

class Reader {
 public:
  Reader(ArrayRef<uint8_t> file, std::shared_ptr<const void> owner)
      : file_(file), owner_(std::move(owner)) {}

  aten::Graph read(const ImportOptions& options) {
    const fb::Graph& root = openContainer();
    for (const fb::Weight* weight : *root.weights()) {
      weights_.push_back(readWeight(*weight));
      importances_.push_back(readImportance(weight->importance()));
    }
    for (const fb::State* state : *root.states()) graph_.states.push_back(readState(*state));
    std::set<std::string> names;
    for (const fb::Method* method : *root.methods()) {
      expect(names.insert(method->name()->str()).second, "two methods have one name");
      graph_.methods.push_back(readMethod(*method));
    }
    expect(!graph_.methods.empty(), "it has no method");
    for (unsigned i = 0; root.entries() != nullptr && i < root.entries()->size(); ++i) {
      const fb::MetadataEntry& entry = *root.entries()->Get(i);
      expect(entry.weight() < weights_.size() && weights_[entry.weight()], "metadata is missing");
      options.onMetadata(entry.key()->str(), weights_[entry.weight()]);
    }
    return std::move(graph_);
  }

 private:
  const fb::Graph& openContainer() {
    fb::Footer footer;
    expect(file_.size() > sizeof footer + 8, "it is truncated");
    const uint64_t bodyBytes = file_.size() - sizeof footer;
    std::memcpy(&footer, file_.data() + bodyBytes, sizeof footer);
    expect(std::memcmp(file_.take_back(4).data(), fb::GraphIdentifier(), 4) == 0,
           "it is truncated");
    const uint64_t dataStart = llvm::alignTo(footer.metadata_bytes(), kDataAlignment);
    expect(footer.metadata_bytes() <= bodyBytes && dataStart <= bodyBytes &&
               footer.data_bytes() == bodyBytes - dataStart,
           "its size is not the one that it records");
    refuseUnless(footer.metadata_bytes() <= kMaxMetadataBytes, "the graph, weights aside, is over ",
                 kMaxMetadataBytes >> 20, " MiB; export the model in parts");
    const ArrayRef<uint8_t> metadata = file_.take_front(footer.metadata_bytes());
    expect(llvm::crc32(metadata) == footer.metadata_crc(), "the graph's checksum is wrong");
    flatbuffers::Verifier verifier(metadata.data(), metadata.size(), kMaxTableDepth, kMaxTables);
    expect(fb::VerifyGraphBuffer(verifier), "the graph is malformed, or has over ", kMaxTables,
           " calls, values and arguments");
    data_ = file_.slice(dataStart, footer.data_bytes());
    const fb::Graph& root = *fb::GetGraph(metadata.data());
    refuseUnless(root.version() <= kVersion, "its format is version ", root.version(),
                 ", and this vkc reads up to ", kVersion, "; upgrade vkc");
    return root;
  }

  static std::vector<int64_t> readStaticShape(const flatbuffers::Vector<int64_t>& stored,
                                              const flatbuffers::String& name) {
    std::vector<int64_t> shape = itemsOf(&stored);
    double count = 1;
    for (const int64_t extent : shape) {
      expect(extent >= 0, "a negative size");
      count *= static_cast<double>(std::max<int64_t>(extent, 1));
    }
    refuseUnless(count <= kMaxInt, "'", name.str(), "' has 2^31 elements or more; split it");
    return shape;
  }

  /// A weight of a type that vkc lacks is absent; the calls that use it are refused by name.
  Tensor readWeight(const fb::Weight& weight) const {
    const std::optional<DType> part = lowering::parseComplexType(weight.dtype()->str());
    const std::optional<DType> dtype =
        part ? part : lowering::parseTorchType(weight.dtype()->str());
    if (!dtype) return {};
    std::vector<int64_t> shape = readStaticShape(*weight.shape(), *weight.name());
    if (part) shape.push_back(2);
    uint64_t bits = bitWidth(*dtype);
    for (const int64_t extent : shape) bits *= extent;
    const uint64_t size = llvm::divideCeil(bits, 8);
    expect(weight.offset() % kWeightAlignment == 0 && weight.offset() <= data_.size() &&
               size <= data_.size() - weight.offset(),
           "a weight lies outside it");
    const ArrayRef<uint8_t> bytes = data_.slice(weight.offset(), size);
    expect(llvm::crc32(bytes) == weight.crc(), "the checksum of '", weight.name()->str(),
           "' is wrong");
    return {*dtype, std::move(shape), bytes.data(), owner_};
  }

  static std::shared_ptr<const Importance> readImportance(const fb::Importance* stored) {
    if (stored == nullptr) return nullptr;
    const auto figures = [](const flatbuffers::Vector<float>* list) {
      std::vector<float> items = itemsOf(list);
      expect(llvm::all_of(items, [](float x) { return x >= 0 && std::isfinite(x); }),
             "an importance is negative or not finite");
      return items;
    };
    return std::make_shared<Importance>(
        Importance{figures(stored->outputs()), figures(stored->inputs())});
  }

  const Tensor& weightAt(int index) const {
    expect(static_cast<size_t>(index) < weights_.size(), "a weight is missing");
    return weights_[index];
  }

  State readState(const fb::State& stored) const {
    const std::optional<DType> dtype = lowering::parseTorchType(stored.dtype()->str());
    if (!dtype || dtype == DType::I4) {
      refuse("the buffer '", stored.name()->str(), "' has the element type ", stored.dtype()->str(),
             ", which is not supported");
    }
    const std::vector<int64_t> shape = readStaticShape(*stored.shape(), *stored.name());
    State state{stored.name()->str(), *dtype, Shape(shape.begin(), shape.end())};
    if (stored.initial() >= 0) {
      state.initial = weightAt(stored.initial());
      expect(
          state.initial && state.initial.dtype() == *dtype && state.initial.shape().equals(shape),
          "a state and its first value differ in shape or type");
    }
    return state;
  }

  static std::optional<Shape> readShape(const fb::Value& value, ArrayRef<Symbol> symbols) {
    if (value.shape() == nullptr) return std::nullopt;
    Shape shape;
    for (const fb::Extent& extent : itemsOf(value.shape())) {
      if (extent.offset() < -kMaxInt || extent.offset() > kMaxInt) return std::nullopt;
      shape.emplace_back(extent.offset());
      if (extent.scale() == 0) continue;
      if (extent.symbol() < 0) return std::nullopt;
      const auto id = static_cast<unsigned>(extent.symbol());
      expect(id < symbols.size(), "a symbol is missing");
      shape.back() = shape.back() + IntExpr::symbol(id, symbols[id].range) * extent.scale();
    }
    return shape;
  }

  aten::Value readValue(const fb::Value& stored, ArrayRef<Symbol> symbols) const {
    aten::Value value{stored.name()->str()};
    if (stored.dtype() != nullptr) {
      const std::optional<DType> part = lowering::parseComplexType(stored.dtype()->str());
      value.isComplex = part.has_value();
      value.dtype = part ? part : lowering::parseTorchType(stored.dtype()->str());
      if (!value.dtype) value.unsupportedType = stored.dtype()->str();
      value.shape = readShape(stored, symbols);
    }
    if (stored.weight() >= 0) {
      value.constant = weightAt(stored.weight());
      value.importance = importances_[stored.weight()];
    }
    if (stored.state() >= 0) {
      expect(static_cast<size_t>(stored.state()) < graph_.states.size(), "a state is missing");
      value.state = stored.state();
    }
    if (const fb::Bounds* bounds = stored.bounds()) {
      expect(bounds->min() <= bounds->max(), "an empty range");
      value.bounds = Range{bounds->min(), bounds->max()};
    }
    if (const fb::Statistics* seen = stored.statistics()) {
      expect(seen->largest() >= 0 && seen->rms() >= 0 && seen->spread() >= 0 &&
                 seen->least() >= 0 && seen->density() >= 0,
             "a negative magnitude");
      value.statistics = {seen->largest(), seen->rms(),     seen->spread(),
                          seen->least(),   seen->density(), seen->whole()};
    }
    return value;
  }

  static aten::ValueId valueId(int64_t id, const aten::Method& method) {
    expect(static_cast<uint64_t>(id) < method.values.size(), "a value is missing");
    return id;
  }

  static aten::Argument readPlainArgument(const fb::Argument& stored, const aten::Method& method) {
    static_assert(static_cast<int>(fb::ArgumentKind::List) == aten::Argument::List);
    expect(stored.kind() < fb::ArgumentKind::List, "an argument of an unknown kind");
    if (stored.kind() == fb::ArgumentKind::Value) valueId(stored.integer(), method);
    return {static_cast<aten::Argument::Kind>(stored.kind()), stored.integer(), stored.real(),
            textOf(stored.text())};
  }

  static aten::Argument readArgument(const fb::Argument& stored, const aten::Method& method) {
    if (stored.kind() != fb::ArgumentKind::List) return readPlainArgument(stored, method);
    aten::Argument list{aten::Argument::List};
    if (stored.items() == nullptr) return list;
    for (const fb::Argument* item : *stored.items()) {
      list.items.push_back(readPlainArgument(*item, method));
    }
    return list;
  }

  static aten::Call readCall(const fb::Call& stored, const aten::Method& method) {
    aten::Call call{{stored.name()->str(), stored.op()->str(), textOf(stored.module_path()),
                     textOf(stored.source_line())}};
    for (const fb::Argument* argument : *stored.arguments()) {
      call.arguments.push_back(readArgument(*argument, method));
    }
    for (const uint32_t id : *stored.results()) call.results.push_back(valueId(id, method));
    return call;
  }

  /// Finds the input dimension from which the runtime reads a symbol.
  static void locateSymbol(unsigned id, const fb::Method& stored, aten::Method& method) {
    for (unsigned input = 0; input < method.inputs.size(); ++input) {
      const fb::Value& value = *stored.values()->Get(method.inputs[input].value);
      for (unsigned axis = 0; value.shape() != nullptr && axis < value.shape()->size(); ++axis) {
        const fb::Extent extent = itemAt(*value.shape(), axis);
        if (extent.scale() <= 0 || extent.symbol() != static_cast<int>(id)) continue;
        Symbol& symbol = method.symbols[id];
        symbol.input = input;
        symbol.position = axis;
        symbol.scale = extent.scale();
        symbol.offset = extent.offset();
        return;
      }
    }
    expect(false, "no input has the size '", method.symbols[id].name, "'");
  }

  aten::Method readMethod(const fb::Method& stored) const {
    aten::Method method{stored.name()->str()};
    refuseUnless(stored.symbols()->size() <= kMaxSymbols, "a method has over ", kMaxSymbols,
                 " dynamic sizes; let inputs share a Dim");
    for (const fb::Symbol* symbol : *stored.symbols()) {
      expect(0 <= symbol->min() && symbol->min() <= symbol->max(), "an empty range");
      refuseUnless(symbol->max() <= kMaxInt, "the size '", symbol->name()->str(),
                   "' may reach 2^31; give its Dim a smaller max");
      method.symbols.push_back({symbol->name()->str(), {symbol->min(), symbol->max()}});
    }
    for (const fb::Value* value : *stored.values()) {
      method.values.push_back(readValue(*value, method.symbols));
    }
    for (const fb::Port* port : *stored.inputs()) {
      method.inputs.push_back(
          {port->name()->str(), valueId(port->value(), method), textOf(port->alias())});
    }
    for (const fb::Port* port : *stored.outputs()) {
      method.outputs.push_back({port->name()->str(), valueId(port->value(), method)});
    }
    for (unsigned id = 0; id < method.symbols.size(); ++id) locateSymbol(id, stored, method);
    for (const fb::Call* call : *stored.calls()) method.calls.push_back(readCall(*call, method));
    std::set<unsigned> updated;
    for (const fb::StateUpdate* update : *stored.state_updates()) {
      expect(update->state() < graph_.states.size(), "a state is missing");
      expect(updated.insert(update->state()).second, "a state is updated twice");
      method.stateUpdates.push_back({update->state(), valueId(update->value(), method)});
    }
    return method;
  }

  ArrayRef<uint8_t> file_;
  std::shared_ptr<const void> owner_;
  ArrayRef<uint8_t> data_;
  std::vector<Tensor> weights_;
  std::vector<std::shared_ptr<const Importance>> importances_;
  aten::Graph graph_;
};

}  // namespace

Expected<aten::Graph> parseModelFile(ArrayRef<uint8_t> file, std::shared_ptr<const void> owner,
                                     const ImportOptions& options) {
  try {
    return Reader(file, std::move(owner)).read(options);
  } catch (const lowering::Refusal& refusal) {
    return fail(refusal.what());
  }
}

}  // namespace vkc
