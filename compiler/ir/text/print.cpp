#include "compiler/ir/text/print.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/text/evidence_text.h"
#include "compiler/ir/text/text_names.h"
#include "compiler/support/error.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

namespace vkc {
namespace {

using llvm::raw_ostream;
using llvm::StringRef;

std::string quoted(StringRef text) {
  std::string result;
  llvm::raw_string_ostream out(result);
  llvm::printEscapedString(text, out);
  return '"' + result + '"';
}

/// A name as it follows `@`.
std::string globalName(StringRef name) {
  return !name.empty() && llvm::all_of(name, isNameCharacter) ? name.str() : quoted(name);
}

/// The fewest digits that read back as `value`, and never those of an integer.
template <typename Real>
std::string realText(Real value) {
  if (std::isnan(value)) return "nan";
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.data(), &digits.back(), value).ptr);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

std::string valueText(double value, DType dtype) {
  if (dtype == DType::Bool) return value != 0 ? "true" : "false";
  if (scalarTypeOf(dtype) == ScalarType::Int) return std::to_string(static_cast<int64_t>(value));
  return dtype == DType::F64 ? realText(value) : realText(static_cast<float>(value));
}

void printData(raw_ostream& out, const Tensor& data, int64_t maxElements) {
  const int64_t count = data.elementCount();
  const bool isWide = data.dtype() == DType::I64;
  auto text = [&](int64_t i) {
    return isWide ? std::to_string(data.getInteger(i)) : valueText(data.get(i), data.dtype());
  };
  auto isFirst = [&](int64_t i) {
    if (isWide) return data.getInteger(i) == data.getInteger(0);
    const double x = data.get(i);
    return x == data.get(0) && (x != 0 || !std::signbit(x));
  };
  int64_t alike = 0;
  while (alike < count && isFirst(alike)) ++alike;
  if (count > 0 && alike == count) {
    out << text(0);
  } else if (count > maxElements) {
    out << "...";
  } else {
    out << '[';
    for (int64_t i = 0; i < count; ++i) out << (i == 0 ? "" : ", ") << text(i);
    out << ']';
  }
}

std::string layoutText(const Layout& layout) {
  return concat(kStorageNames[static_cast<size_t>(layout.storage)], '(', layout.packedAxis,
                layout.block != 0 ? concat(", ", layout.block) : "", ')');
}

/// Collects `{key=value, flag}`, which is left out if it is empty.
class Attributes {
 public:
  template <typename... Parts>
  void addIf(bool wanted, const Parts&... parts) {
    if (wanted) list_.push_back(concat(parts...));
  }
  void addLayout(const std::optional<Layout>& layout) {
    if (layout) list_.push_back("layout=" + layoutText(*layout));
  }
  /// Those of forEachAttribute that do not have their default values.
  void addOwn(const Node& node) {
    const auto valueOf = llvm::makeVisitor(
        [](bool) { return std::string(); }, [](double number) { return '=' + realText(number); },
        [](const std::vector<unsigned>& list) {
          return concat('=', Shape(list.begin(), list.end()));
        },
        [](const std::optional<IntExpr>& index) { return concat('=', *index); });
    static const Node kDefaults;
    forEachAttribute([&](const char* name, auto member) {
      if (node.*member != kDefaults.*member) list_.push_back(name + valueOf(node.*member));
    });
  }
  std::string text() const { return list_.empty() ? "" : " {" + llvm::join(list_, ", ") + '}'; }

 private:
  std::vector<std::string> list_;
};

using Namer = llvm::function_ref<std::string(const Node&)>;

/// Prints one expression of a node. What it uses more than once is named by a `let`.
class ExprPrinter {
 public:
  ExprPrinter(raw_ostream& out, Namer nameOf, const Node& node)
      : out_(out), nameOf_(nameOf), space_(node.iterationSpace()) {}

  void printRoot(const Expr& root) {
    llvm::DenseMap<const ExprNode*, unsigned> uses;
    walk(root, [&](const Expr& expr) {
      // Indices may mention one lookup several times.
      for (const Expr& operand : expr->operands)
        uses[operand.get()] += expr->indices.empty() ? 1 : 2;
    });
    bound_.clear();
    walk(root, [&](const Expr& expr) {
      if (uses.lookup(expr.get()) < 2 || expr->operands.empty()) return;
      unsigned number = bound_.size();
      out_ << "let $" << number << " = ";
      print(expr);
      out_ << " in ";
      bound_[expr.get()] = number;
    });
    print(root);
  }

 private:
  void printIndex(const IntExpr& index, const Expr& holder) {
    std::string text = concat(index);
    StringRef rest = text;
    constexpr llvm::StringLiteral kLookup = "lookup(";
    while (rest.contains(kLookup)) {
      auto [before, after] = rest.split(kLookup);
      unsigned operand = 0;
      after.consumeInteger(10, operand);
      out_ << before << kLookup;
      print(holder->operands[operand]);
      rest = after;
    }
    out_ << rest;
  }

  void printLoad(const Expr& load) {
    const Node& source = *load->source;
    out_ << '%' << nameOf_(source);
    bool inPlace = ArrayRef<IntExpr>(space_).take_front(source.rank()).equals(source.shape) &&
                   load->indices == coordinatesOf(source.shape);
    if (inPlace) return;
    out_ << '[';
    llvm::interleaveComma(load->indices, out_, [&](const IntExpr& i) { printIndex(i, load); });
    out_ << ']';
  }

  void print(const Expr& expr, unsigned leastPrecedence = 0) {
    const auto* infix =
        llvm::find_if(kInfixOps, [&](const InfixOp& op) { return op.kind == expr->kind; });
    if (auto found = bound_.find(expr.get()); found != bound_.end()) {
      out_ << '$' << found->second;
    } else if (expr->kind == ExprKind::Literal) {
      out_ << valueText(expr->value, dtypeOf(expr->type));
    } else if (expr->kind == ExprKind::Accumulator) {
      out_ << "acc";
      if (expr->value != 0) out_ << '[' << static_cast<unsigned>(expr->value) << ']';
    } else if (expr->kind == ExprKind::Load) {
      printLoad(expr);
    } else if (expr->kind == ExprKind::Index && expr->indices[0].isConstant()) {
      out_ << expr->indices[0].offset();
    } else if (!expr->indices.empty()) {
      out_ << (expr->kind == ExprKind::Index ? "index(" : "nonneg(");
      printIndex(expr->indices[0], expr);
      out_ << ')';
    } else if (infix != kInfixOps.end()) {
      bool bracketed = infix->precedence < leastPrecedence;
      out_ << (bracketed ? "(" : "");
      print(expr->operands[0], infix->precedence);
      out_ << ' ' << infix->sign << ' ';
      print(expr->operands[1], infix->precedence + 1);
      out_ << (bracketed ? ")" : "");
    } else {
      out_ << (expr->kind == ExprKind::Select ? "select" : infoOf(expr->kind).name) << '(';
      llvm::interleaveComma(expr->operands, out_, [&](const Expr& operand) { print(operand); });
      out_ << ')';
    }
  }

  raw_ostream& out_;
  Namer nameOf_;
  Shape space_;
  llvm::DenseMap<const ExprNode*, unsigned> bound_;
};

void printComputation(raw_ostream& out, const Node& node, Namer nameOfSource) {
  ExprPrinter printer(out, nameOfSource, node);
  if (node.primitive == Primitive::Map) {
    printer.printRoot(node.result);
    return;
  }
  if (!node.inner.empty()) out << "over " << node.inner << ' ';
  if (node.primitive == Primitive::Reduce || node.primitive == Primitive::Scan) {
    out << nameOf(node.combiner);
  }
  if (node.primitive == Primitive::Normalize) out << nameOf(node.normalizer);
  out << '(';
  llvm::interleaveComma(node.operands, out, [&](const Expr& e) { printer.printRoot(e); });
  out << ')';
  if (node.result->kind == ExprKind::Accumulator) return;
  out << " then ";
  printer.printRoot(node.result);
}

/// Each node is named for its input or its last origin, with a suffix if that name is taken.
std::vector<std::string> nodeNames(const Function& function) {
  std::vector<std::string> names;
  llvm::StringMap<unsigned> clashes;
  for (const Node* node : function.nodes()) {
    std::string stem = node->origins.empty() ? "" : node->origins.back()->name;
    if (stem.empty() && node->primitive == Primitive::Input) {
      stem = function.inputs[node->index].name;
    }
    if (stem.empty()) stem = std::to_string(node->id);
    std::replace_if(stem.begin(), stem.end(), std::not_fn(isNameCharacter), '_');
    std::string name = stem;
    while (!clashes.try_emplace(name).second) name = concat(stem, '.', ++clashes[stem]);
    names.push_back(std::move(name));
  }
  return names;
}

void printState(raw_ostream& out, const State& state, int64_t maxElements) {
  out << (state.carried ? "  carried @" : "state @") << globalName(state.name) << ' '
      << nameOf(state.dtype) << state.shape;
  if (state.initial) printData(out << " = ", state.initial, maxElements);
  Attributes attributes;
  attributes.addLayout(state.layout);
  out << attributes.text() << '\n';
}

class FunctionPrinter {
 public:
  FunctionPrinter(raw_ostream& out, const Module& module, const Function& function,
                  int64_t maxElements)
      : out_(out),
        module_(module),
        function_(function),
        maxElements_(maxElements),
        names_(nodeNames(function)) {}

  void print() {
    out_ << "method @" << globalName(function_.name) << " {\n";
    for (size_t i = 0; i < function_.symbols.size(); ++i) printSymbol(function_.symbols[i], i);
    for (const Condition& condition : function_.conditions) {
      out_ << "  require " << condition.value << ' ' << quoted(condition.message) << '\n';
    }
    for (size_t i = 0; i < function_.loops.size(); ++i) printLoop(function_.loops[i], i);
    for (const StateUpdate& update : function_.stateUpdates) {
      if (update.beforeLoop) printState(out_, module_.states[update.state], maxElements_);
    }
    for (const Node* node : function_.nodes()) printNode(*node);
    for (size_t i = 0; i < function_.symbols.size(); ++i) {
      const Node* value = function_.symbols[i].value;
      if (value != nullptr) out_ << "  read s" << i << " = %" << names_[value->id] << '\n';
    }
    for (const Check& check : function_.checks) {
      out_ << "  check %" << names_[check.fault->id] << ' ' << quoted(check.message) << '\n';
    }
    for (const StateUpdate& update : function_.stateUpdates) {
      Attributes attributes;
      attributes.addIf(update.loop != kNoLoop, "loop=", update.loop);
      attributes.addIf(update.beforeLoop, "before");
      out_ << "  update @" << globalName(module_.states[update.state].name) << " = %"
           << names_[update.value->id] << attributes.text() << '\n';
    }
    for (size_t i = 0; i < function_.outputs.size(); ++i) {
      const Port& port = function_.outputs[i];
      Attributes attributes;
      addPort(attributes, port, concat("output", i));
      out_ << "  output %" << names_[port.node->id] << attributes.text() << '\n';
    }
    out_ << "}\n";
  }

 private:
  static void addPort(Attributes& attributes, const Port& port, StringRef defaultName) {
    attributes.addIf(port.name != defaultName, "name=", quoted(port.name));
    attributes.addIf(!port.alias.empty(), "alias=", quoted(port.alias));
    attributes.addIf(port.isImage, "image");
    attributes.addIf(port.dtype != port.node->dtype, "as=", nameOf(port.dtype));
  }

  void printSymbol(const Symbol& symbol, size_t id) {
    Attributes attributes;
    attributes.addIf(symbol.name != concat('s', id), "name=", quoted(symbol.name));
    attributes.addIf(!symbol.source.empty(), "source=", quoted(symbol.source));
    attributes.addIf(symbol.value == nullptr, "input=", symbol.input);
    attributes.addIf(symbol.value == nullptr,
                     symbol.fromData ? "element=" : "dim=", symbol.position);
    attributes.addIf(symbol.scale != 1, "scale=", symbol.scale);
    attributes.addIf(symbol.offset != 0, "offset=", symbol.offset);
    out_ << "  symbol s" << id << " in [" << symbol.range.min << ", " << symbol.range.max << ']'
         << attributes.text() << '\n';
  }

  void printLoop(const Loop& loop, size_t id) {
    Attributes attributes;
    attributes.addIf(loop.parent != kNoLoop, "parent=", loop.parent);
    attributes.addIf(loop.again.has_value(), "again=s", loop.again.value_or(0));
    attributes.addIf(loop.limit != kMaxTrips, "limit=", loop.limit);
    attributes.addIf(!loop.source.empty(), "source=", quoted(loop.source));
    attributes.addIf(loop.stages.end != 0, "stages=(", loop.stages.first, ", ", loop.stages.end,
                     ')');
    out_ << "  loop " << id << " trips " << loop.trips << attributes.text() << '\n';
  }

  void addKernels(Attributes& attributes, const Node& node) {
    for (const KernelChoice& choice : node.kernel.choices) {
      attributes.addIf(true, "kernel=", choice.family, ' ', nameOf(choice.arithmetic), ' ',
                       quoted(choice.configuration),
                       choice.enabled != 1 ? concat(" if ", choice.enabled) : "",
                       choice.tunedBy.empty() ? "" : " tuned " + quoted(choice.tunedBy));
    }
    for (const LayoutWish& wish : node.kernel.wishes) {
      attributes.addIf(true, "wants=%", names_[node.inputs()[wish.input]->id], ' ',
                       layoutText(wish.layout), ' ', realText(wish.priority));
    }
    attributes.addIf(node.kernel.dotAxis.has_value(), "dot_axis=", node.kernel.dotAxis.value_or(0));
  }

  std::string attributesOf(const Node& node) {
    Attributes attributes;
    if (node.primitive == Primitive::Input) {
      addPort(attributes, function_.inputs[node.index], names_[node.id]);
      attributes.addIf(node.index != inputsPrinted_++, "index=", node.index);
    }
    attributes.addOwn(node);
    attributes.addLayout(node.layout);
    if (node.layout && node.layout->narrow) {
      attributes.addIf(true, "narrow=", nameOf(*node.layout->narrow));
    }
    addKernels(attributes, node);
    attributes.addIf(node.maskResult, "mask_result");
    attributes.addIf(node.maskOperands != 0, "mask_operands=", node.maskOperands);
    attributes.addIf(node.stage != 0, "stage=", node.stage);
    attributes.addIf(node.needed != 1, "needed=", node.needed);
    attributes.addIf(node.band != 0, "band=", node.band);
    attributes.addIf(node.wave != 0, "wave=", node.wave);
    const Placement& place = node.placement;
    attributes.addIf(place.space != Placement::None, "at=", kSpaceNames[place.space], '(',
                     place.index, place.offset != 0 ? concat(", ", place.offset) : "", ')');
    for (const std::string& text : evidenceAttributes(node.evidence, maxElements_))
      attributes.addIf(true, text);
    return attributes.text();
  }

  void printNode(const Node& node) {
    out_ << "  %" << names_[node.id] << " = " << nameOf(node.primitive) << ' ' << nameOf(node.dtype)
         << node.shape << (node.primitive == Primitive::Input ? "" : " ");
    if (node.primitive == Primitive::State) {
      out_ << '@' << globalName(module_.states[node.index].name);
    }
    if (node.primitive == Primitive::Constant) {
      if (node.data.dtype() != node.dtype) out_ << "from " << nameOf(node.data.dtype()) << ' ';
      printData(out_, node.data, maxElements_);
    }
    if (node.isComputed()) {
      printComputation(out_, node, [&](const Node& source) {
        return source.id < names_.size() ? names_[source.id] : "?";
      });
    }
    out_ << attributesOf(node) << '\n';
    for (const Origin* origin : node.origins) {
      if (origin->op.empty()) continue;
      out_ << "    from " << quoted(origin->name) << ' ' << quoted(origin->op) << ' '
           << quoted(origin->modulePath) << ' ' << quoted(origin->sourceLine) << '\n';
    }
  }

  raw_ostream& out_;
  const Module& module_;
  const Function& function_;
  int64_t maxElements_;
  std::vector<std::string> names_;
  unsigned inputsPrinted_ = 0;
};

}  // namespace

std::string anonymousText(const Node& node) {
  const std::vector<Node*> inputs = node.inputs();
  std::string text;
  llvm::raw_string_ostream out(text);
  const auto printTensor = [&](const Node* tensor) {
    out << nameOf(tensor->dtype) << tensor->shape << ' '
        << (tensor->primitive == Primitive::Constant ? "constant" : layoutText(*tensor->layout))
        << ' ';
  };
  llvm::for_each(inputs, printTensor);
  printTensor(&node);
  printComputation(out << nameOf(node.primitive) << ' ', node, [&](const Node& source) {
    return concat(llvm::find(inputs, &source) - inputs.begin());
  });
  Attributes attributes;
  attributes.addOwn(node);
  return text + attributes.text();
}

void printModule(const Module& module, raw_ostream& out, int64_t maxElements) {
  for (const State& state : module.states) {
    if (!state.carried) printState(out, state, maxElements);
  }
  for (const Function& function : module.functions) {
    FunctionPrinter(out, module, function, maxElements).print();
  }
}

}  // namespace vkc
