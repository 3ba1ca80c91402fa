#include "compiler/ir/text/parse.h"

#include <algorithm>

#include "compiler/ir/core/random_tensor.h"
#include "compiler/ir/core/verify.h"
#include "compiler/ir/text/evidence_text.h"
#include "compiler/ir/text/parse_expr.h"
#include "compiler/ir/text/text_names.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {
namespace {

using llvm::StringRef;

/// Of one node's iteration space.
constexpr double kMaxPoints = 0x1p48;
/// Of all the constants and states together, since a few characters can ask for any number.
constexpr int64_t kMaxDataElements = int64_t{1} << 26;

/// The value from 0 to `last` whose name comes next.
template <typename Enum, typename Namer>
Enum parseEnum(Lexer& lexer, Enum last, Namer nameFor) {
  std::vector<StringRef> names;
  for (unsigned i = 0; i <= static_cast<unsigned>(last); ++i) {
    names.push_back(nameFor(static_cast<Enum>(i)));
    if (lexer.accept(names.back())) return static_cast<Enum>(i);
  }
  lexer.expected("one of " + llvm::join(names, ", "));
}

template <typename Enum>
Enum parseEnum(Lexer& lexer, Enum last) {
  return parseEnum(lexer, last, [](Enum value) { return nameOf(value); });
}

class Parser {
 public:
  Parser(StringRef text, StringRef fileName)
      : lexer_(text), fileName_(fileName), counted_(text.data()) {}

  Module parse() {
    while (lexer_.accept("state")) parseState(/*carried=*/false);
    if (lexer_.peek() != "method") {
      parseBody("forward", "");
      return std::move(module_);
    }
    while (!lexer_.peek().empty()) {
      lexer_.expect("method");
      std::string name = lexer_.name('@');
      lexer_.expect("{");
      parseBody(name, "}");
    }
    return std::move(module_);
  }

 private:
  Function& function() { return module_.functions.back(); }

  TextScope scope(ArrayRef<IntExpr> space = {}, std::optional<ScalarType> accumulator = {}) {
    ArrayRef<Symbol> symbols;
    if (!module_.functions.empty()) symbols = function().symbols;
    return {nodes_, symbols, space, accumulator};
  }

  /// `{key=value, flag}`, if it is there. `parseOne` reads the rest of those that it knows.
  void parseAttributes(llvm::function_ref<bool()> parseOne) {
    if (lexer_.peek() != "{") return;
    lexer_.list("{", "}", [&] {
      if (!parseOne()) lexer_.expected("an attribute that applies here");
    });
  }

  /// If the attribute `name` is next, sets `field` to what `parseValue` reads.
  template <typename Field, typename ParseValue>
  bool attribute(StringRef name, Field& field, ParseValue parseValue) {
    if (!lexer_.accept(name)) return false;
    lexer_.expect("=");
    field = parseValue();
    return true;
  }
  bool attribute(StringRef name, unsigned& field) {
    return attribute(name, field, [&] { return lexer_.count(); });
  }
  bool attribute(StringRef name, int64_t& field) {
    return attribute(name, field, [&] { return lexer_.integer(INT32_MIN, INT32_MAX); });
  }
  bool attribute(StringRef name, double& field) {
    return attribute(name, field, [&] { return lexer_.real(); });
  }
  bool attribute(StringRef name, std::string& field) {
    return attribute(name, field, [&] { return lexer_.string(); });
  }
  bool attribute(StringRef name, DType& field) {
    return attribute(name, field, [&] { return parseEnum(lexer_, DType::F64); });
  }
  bool flag(StringRef name, bool& field) { return lexer_.accept(name) && (field = true); }
  bool portAttribute(Port& port) {
    return attribute("name", port.name) || attribute("alias", port.alias) ||
           flag("image", port.isImage) || attribute("as", port.dtype);
  }

  /// `(first)` or `(first, second)`.
  std::pair<unsigned, int64_t> parseArguments() {
    lexer_.expect("(");
    unsigned first = lexer_.count();
    int64_t second = lexer_.accept(",") ? lexer_.integer(0, UINT32_MAX) : 0;
    lexer_.expect(")");
    return {first, second};
  }

  Layout parseLayout() {
    Storage storage = parseEnum(lexer_, Storage::Texture,
                                [](Storage s) { return kStorageNames[static_cast<size_t>(s)]; });
    auto [axis, block] = parseArguments();
    return {storage, axis, static_cast<unsigned>(block)};
  }

  Placement parsePlacement() {
    auto space = parseEnum(lexer_, Placement::Readback, [](auto s) { return kSpaceNames[s]; });
    auto [index, offset] = parseArguments();
    return {space, index, static_cast<uint64_t>(offset)};
  }

  /// `points` is the product of the extents that have been read, and of the earlier ones.
  Shape parseShape(double& points) {
    Shape shape;
    lexer_.list("[", "]", [&] {
      StringRef where = lexer_.peek();
      if (shape.size() == kMaxRank)
        Lexer::reject(where, "the rank is over the limit of ", kMaxRank);
      shape.push_back(parseIndex(lexer_, scope()));
      if (shape.back().max() < 0) Lexer::reject(where, "the extent is negative");
      points *= static_cast<double>(std::max<int64_t>(shape.back().max(), 1));
      if (points > kMaxPoints) Lexer::reject(where, "the size is over the limit of 2^48");
    });
    return shape;
  }

  /// Reads one value, for the positions [first, end) of `data`.
  void parseElement(Tensor& data, int64_t first, int64_t end) {
    const DType dtype = data.dtype();
    if (scalarTypeOf(dtype) == ScalarType::Float) {
      for (const double value = lexer_.real(); first < end; ++first) data.set(first, value);
      return;
    }
    const auto nameOfTruth = [](bool value) { return value ? "true" : "false"; };
    const unsigned bits = bitWidth(dtype);
    const int64_t value = dtype == DType::Bool ? parseEnum(lexer_, true, nameOfTruth)
                          : dtype == DType::U8
                              ? lexer_.integer(0, UINT8_MAX)
                              : lexer_.integer(llvm::minIntN(bits), llvm::maxIntN(bits));
    for (; first < end; ++first) data.setInteger(first, value);
  }

  Tensor parseData(DType dtype, const Shape& shape) {
    StringRef where = lexer_.peek();
    if (where == "...") Lexer::reject(where, "the elements were left out when this was printed");
    if (!isStatic(shape)) Lexer::reject(where, "data cannot have a dynamic shape");
    const int64_t count = elementCount(shape).offset();
    dataElements_ += count;
    if (dataElements_ > kMaxDataElements) {
      Lexer::reject(where, "the file's data is over the limit of ", kMaxDataElements, " elements");
    }
    if (lexer_.accept("random")) {
      return randomTensor(dtype, maxExtents(shape), parseArguments().first);
    }
    Tensor data(dtype, maxExtents(shape));
    int64_t filled = 0;
    if (where != "[") {
      parseElement(data, 0, count);
      return data;
    }
    lexer_.list("[", "]", [&] {
      parseElement(data, filled, std::min(filled + 1, count));
      ++filled;
    });
    if (filled != count) Lexer::reject(where, "expected ", count, " elements, not ", filled);
    return data;
  }

  void parseState(bool carried) {
    StringRef where = lexer_.peek();
    State state{
        .name = lexer_.name('@'), .dtype = parseEnum(lexer_, DType::F64), .carried = carried};
    if (!states_.try_emplace(state.name, module_.states.size()).second) {
      Lexer::reject(where, where, " is already defined");
    }
    double points = 1;
    state.shape = parseShape(points);
    if (lexer_.accept("=")) state.initial = parseData(state.dtype, state.shape);
    parseAttributes(
        [&] { return attribute("layout", state.layout, [&] { return parseLayout(); }); });
    module_.states.push_back(std::move(state));
  }

  unsigned parseStateName() {
    StringRef where = lexer_.peek();
    auto found = states_.find(lexer_.name('@'));
    if (found == states_.end()) Lexer::reject(where, where, " is not defined");
    return found->second;
  }

  void parseSymbol() {
    Symbol symbol{.name = concat('s', function().symbols.size())};
    lexer_.expect(symbol.name);
    lexer_.expect("in");
    lexer_.expect("[");
    symbol.range.min = lexer_.integer(INT32_MIN, INT32_MAX);
    lexer_.expect(",");
    symbol.range.max = lexer_.integer(symbol.range.min, INT32_MAX);
    lexer_.expect("]");
    parseAttributes([&] {
      symbol.fromData |= lexer_.peek() == "element";
      return attribute("name", symbol.name) || attribute("input", symbol.input) ||
             attribute("dim", symbol.position) || attribute("element", symbol.position) ||
             attribute("scale", symbol.scale) || attribute("offset", symbol.offset) ||
             attribute("source", symbol.source);
    });
    function().symbols.push_back(std::move(symbol));
  }

  unsigned parseSymbolName() {
    StringRef where = lexer_.peek();
    StringRef digits = lexer_.take();
    unsigned id = 0;
    if (!digits.consume_front("s") || digits.getAsInteger(10, id) ||
        id >= function().symbols.size()) {
      Lexer::reject(where, where, " is not a symbol");
    }
    return id;
  }

  int parseLoopNumber() {
    return static_cast<int>(lexer_.integer(0, std::ssize(function().loops) - 1));
  }

  void parseLoop() {
    lexer_.expect(concat(function().loops.size()));
    lexer_.expect("trips");
    Loop loop{.trips = parseIndex(lexer_, scope())};
    const auto parseStages = [&] {
      const auto [first, end] = parseArguments();
      return StageRange{first, static_cast<unsigned>(end)};
    };
    parseAttributes([&] {
      return attribute("parent", loop.parent, [&] { return parseLoopNumber(); }) ||
             attribute("again", loop.again, [&] { return parseSymbolName(); }) ||
             attribute("limit", loop.limit) || attribute("source", loop.source) ||
             attribute("stages", loop.stages, parseStages);
    });
    function().loops.push_back(std::move(loop));
  }

  void parseUpdate() {
    StateUpdate update{parseStateName()};
    lexer_.expect("=");
    update.value = parseNodeName(lexer_, nodes_);
    parseAttributes([&] {
      return attribute("loop", update.loop, [&] { return parseLoopNumber(); }) ||
             flag("before", update.beforeLoop);
    });
    function().stateUpdates.push_back(update);
  }

  void parseComputation(Node& node, double points) {
    if (node.primitive == Primitive::Map) {
      node.result = parseExpr(lexer_, scope(node.shape));
      return;
    }
    if (lexer_.accept("over")) node.inner = parseShape(points);
    if (node.primitive == Primitive::Reduce || node.primitive == Primitive::Scan) {
      node.combiner = parseEnum(lexer_, Combiner::ArgMin);
    }
    if (node.primitive == Primitive::Normalize) {
      node.normalizer = parseEnum(lexer_, Normalizer::RootMeanSquare);
    }
    Shape space = node.iterationSpace();
    lexer_.list("(", ")", [&] {
      std::optional<ScalarType> current;
      if (node.primitive == Primitive::Scatter) current = node.accumulatorType();
      node.operands.push_back(parseExpr(lexer_, scope(space, current)));
    });
    node.result = lexer_.accept("then")
                      ? parseExpr(lexer_, scope(node.shape, node.accumulatorType()))
                      : accumulator(node.accumulatorType());
  }

  /// One that forEachAttribute lists.
  bool ownAttribute(Node& node) {
    const auto parseOne = llvm::makeVisitor(
        [&](StringRef name, bool& field) { return flag(name, field); },
        [&](StringRef name, double& field) { return attribute(name, field); },
        [&](StringRef name, std::vector<unsigned>& field) {
          return attribute(name, field, [&] {
            std::vector<unsigned> list;
            lexer_.list("[", "]", [&] { list.push_back(lexer_.count()); });
            return list;
          });
        },
        [&](StringRef name, std::optional<IntExpr>& field) {
          return attribute(name, field, [&] { return parseIndex(lexer_, scope(node.shape)); });
        });
    bool found = false;
    forEachAttribute(
        [&](StringRef name, auto member) { found = found || parseOne(name, node.*member); });
    return found;
  }

  bool kernelAttribute(Node& node) {
    KernelRecord& record = node.kernel;
    if (lexer_.accept("kernel")) {
      lexer_.expect("=");
      record.choices.push_back({lexer_.take().str(), parseEnum(lexer_, DType::F64), lexer_.string(),
                                lexer_.accept("if") ? parseIndex(lexer_, scope()) : 1,
                                lexer_.accept("tuned") ? lexer_.string() : ""});
      return true;
    }
    if (lexer_.accept("wants")) {
      lexer_.expect("=");
      const std::vector<Node*> inputs = node.inputs();
      const auto input = llvm::find(inputs, parseNodeName(lexer_, nodes_)) - inputs.begin();
      record.wishes.push_back({static_cast<unsigned>(input), parseLayout(), lexer_.real()});
      return true;
    }
    return attribute("dot_axis", record.dotAxis, [&] { return lexer_.count(); });
  }

  bool nodeAttribute(Node& node) {
    return ownAttribute(node) || kernelAttribute(node) ||
           parseEvidenceAttribute(lexer_, node.evidence) ||
           attribute("layout", node.layout, [&] { return parseLayout(); }) ||
           (node.layout && attribute("narrow", node.layout->narrow,
                                     [&] { return parseEnum(lexer_, DType::F64); })) ||
           flag("mask_result", node.maskResult) || attribute("mask_operands", node.maskOperands) ||
           attribute("stage", node.stage) || attribute("band", node.band) ||
           attribute("needed", node.needed, [&] { return parseIndex(lexer_, scope()); }) ||
           attribute("wave", node.wave) ||
           attribute("at", node.placement, [&] { return parsePlacement(); });
  }

  /// The last origin gives a node its name, so there is always one that has it.
  void parseOrigins(Node& node, const std::string& name, StringRef where) {
    while (lexer_.accept("from")) {
      node.origins.push_back(&module_.origins.emplace_back(
          Origin{lexer_.string(), lexer_.string(), lexer_.string(), lexer_.string()}));
    }
    if (!node.origins.empty() && node.origins.back()->name == name) return;
    line_ += std::count(counted_, where.data(), '\n');
    counted_ = where.data();
    node.origins.push_back(&module_.origins.emplace_back(
        Origin{.name = name, .sourceLine = concat(fileName_, ':', line_)}));
  }

  void parseNode() {
    StringRef where = lexer_.peek();
    std::string name = lexer_.name('%');
    if (nodes_.count(name) != 0) Lexer::reject(where, where, " is already defined");
    lexer_.expect("=");
    Node node{.primitive = parseEnum(lexer_, Primitive::Scatter),
              .dtype = parseEnum(lexer_, DType::F64)};
    double points = 1;
    node.shape = parseShape(points);
    const bool isInput = node.primitive == Primitive::Input;
    if (isInput) node.index = function().inputs.size();
    if (node.primitive == Primitive::State) node.index = parseStateName();
    if (node.primitive == Primitive::Constant) {
      DType dataType = lexer_.accept("from") ? parseEnum(lexer_, DType::F64) : node.dtype;
      node.data = parseData(dataType, node.shape);
    }
    if (node.isComputed()) parseComputation(node, points);
    Port port{name, node.dtype};
    parseAttributes([&] {
      return nodeAttribute(node) ||
             (isInput && (portAttribute(port) || attribute("index", node.index)));
    });
    parseOrigins(node, name, where);
    if (Error error = verifyNode(node, function().symbols)) {
      Lexer::reject(where, where, ": ", toString(std::move(error)));
    }
    port.node = nodes_[name] = function().add(std::move(node));
    if (isInput) function().inputs.push_back(std::move(port));
  }

  void parseStatement() {
    if (lexer_.peek().take_front() == "%") {
      parseNode();
    } else if (lexer_.accept("symbol")) {
      parseSymbol();
    } else if (lexer_.accept("require")) {
      function().conditions.push_back({parseIndex(lexer_, scope()), lexer_.string()});
    } else if (lexer_.accept("check")) {
      function().checks.push_back({parseNodeName(lexer_, nodes_), lexer_.string()});
    } else if (lexer_.accept("update")) {
      parseUpdate();
    } else if (lexer_.accept("carried")) {
      parseState(/*carried=*/true);
    } else if (lexer_.accept("loop")) {
      parseLoop();
    } else if (lexer_.accept("read")) {
      Symbol& symbol = function().symbols[parseSymbolName()];
      lexer_.expect("=");
      symbol.value = parseNodeName(lexer_, nodes_);
    } else if (lexer_.accept("output")) {
      Node* node = parseNodeName(lexer_, nodes_);
      Port port{concat("output", function().outputs.size()), node->dtype, node};
      parseAttributes([&] { return portAttribute(port); });
      function().outputs.push_back(std::move(port));
    } else {
      lexer_.expected(
          "a node, or one of symbol, require, loop, carried, read, check, update, output");
    }
  }

  void parseBody(StringRef name, StringRef end) {
    module_.functions.emplace_back().name = name.str();
    nodes_.clear();
    do {
      parseStatement();
    } while (!lexer_.accept(end));
    llvm::stable_sort(function().inputs,
                      [](const Port& a, const Port& b) { return a.node->index < b.node->index; });
  }

  Lexer lexer_;
  StringRef fileName_;
  /// The line on which `counted_` lies.
  size_t line_ = 1;
  const char* counted_;
  Module module_;
  llvm::StringMap<unsigned> states_;
  llvm::StringMap<Node*> nodes_;
  int64_t dataElements_ = 0;
};

}  // namespace

Expected<Module> parseModule(StringRef text, StringRef fileName) {
  text.consume_front("\xEF\xBB\xBF");
  if (text.contains('\0')) return fail(fileName, ": this is not UTF-8 text; save it as that");
  try {
    Module module = Parser(text, fileName).parse();
    if (Error error = verifyModule(module)) return fail(fileName, ": ", toString(std::move(error)));
    return module;
  } catch (const SyntaxError& error) {
    StringRef before = text.take_front(error.position - text.data());
    return fail(fileName, ':', before.count('\n') + 1, ':',
                before.size() - (before.rfind('\n') + 1) + 1, ": ", error.message);
  }
}

}  // namespace vkc
