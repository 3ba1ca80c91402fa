#include "compiler/import/executorch/plan.h"

#include <utility>

#include "compiler/import/executorch/operator_names.h"
#include "compiler/import/executorch/translate.h"
#include "compiler/import/executorch/vulkan_graph.h"

namespace vkc::executorch {
namespace {

using Ids = ArrayRef<int32_t>;

constexpr unsigned kMaxNesting = 64;

/// The positions at which `wanted` occurs in `offered`, in order and as early as can be.
std::optional<std::vector<size_t>> firstMatch(ArrayRef<Signature> wanted,
                                              ArrayRef<Signature> offered) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < offered.size() && positions.size() < wanted.size(); ++i) {
    if (offered[i].fits(wanted[positions.size()])) positions.push_back(i);
  }
  return positions.size() == wanted.size() ? std::optional(positions) : std::nullopt;
}

class PlanReader {
 public:
  PlanReader(const et::Plan& plan, ProgramContext& context, aten::Graph& graph)
      : plan_(plan),
        context_(context),
        b_(graph, plan.name()->str()),
        values_(context.file, plan, b_, context.states),
        operators_(itemsOf(plan.operators())),
        delegates_(itemsOf(plan.delegates())),
        isStatic_(!values_.hasDynamicTensor()) {}

  void run() {
    const auto chains = itemsOf(plan_.chains());
    expect(chains.size() == 1, "a method has ", chains.size(), " chains of instructions");
    instructions_ = itemsOf(chains[0]->instructions());
    requireVulkan();
    for (const int32_t id : itemsOf(plan_.inputs())) addInput(id);
    const Moves moves = addInstructions(0, instructions_.size(), 0);
    expect(moves.targets.empty(), "a value is moved outside a branch");
    b_.setPlace("the outputs");
    for (const int32_t id : itemsOf(plan_.outputs())) addOutput(values_.read(id, false));
    values_.updateStates();
  }

 private:
  /// The results of one side of a branch, and the values that take them.
  struct Moves {
    Argument results{Argument::List};
    std::vector<int32_t> targets;
  };

  void requireVulkan() {
    for (const et::Delegate* delegate : delegates_) {
      const std::string backend = delegate->backend()->str();
      refuseUnless(backend == "VulkanBackend", "part of '", b_.method().name, "' is delegated to ",
                   backend, ", whose code vkc cannot read; export the model with the Vulkan ",
                   "partitioner alone, or with no partitioner");
    }
    for (size_t i = 0; i < instructions_.size(); ++i) {
      const et::Jump* jump = instructions_[i]->action_as_Jump();
      refuseUnless(jump == nullptr || std::cmp_greater(jump->destination(), i), "'",
                   b_.method().name, "' has a loop (map or scan), which vkc does not read from a ",
                   ".pte; export the model with vkc.export");
    }
  }

  Moves addInstructions(size_t first, size_t end, unsigned nesting) {
    Moves moves;
    for (size_t i = first; i < end; ++i) {
      const et::Instruction& instruction = *instructions_[i];
      b_.setPlace(concat("instruction ", i));
      if (const et::Call* kernel = instruction.action_as_Kernel()) {
        addKernel(*kernel);
      } else if (const et::Move* move = instruction.action_as_Move()) {
        moves.results.items.push_back(values_.read(move->source(), false));
        moves.targets.push_back(move->target());
      } else if (instruction.action_as_Jump() != nullptr) {
        i = addBranch(i, end, nesting + 1) - 1;
      } else if (instruction.action_type() != et::Action::Free) {
        addDelegate(present(instruction.action_as_Delegate()));
      }
    }
    return moves;
  }

  /// `torch.cond` is a jump to its second side, over a first that ends with a jump past the second.
  /// Gives the instruction after both, which is at most `limit`.
  size_t addBranch(size_t start, size_t limit, unsigned nesting) {
    refuseUnless(nesting <= kMaxNesting, "branches are nested more than ", kMaxNesting, " deep");
    const et::Jump& test = present(instructions_[start]->action_as_Jump());
    const auto middle = static_cast<size_t>(test.destination());
    expect(middle > start + 1 && middle <= limit, "a jump leaves its branch");
    const et::Jump& skip = present(instructions_[middle - 1]->action_as_Jump());
    const auto end = static_cast<size_t>(skip.destination());
    const Argument never = values_.read(skip.condition());
    expect(end <= limit && never.kind == Argument::Bool && never.integer == 0,
           "a branch has no second side");

    Moves taken;
    Moves other;
    b_.emit("control.if", {values_.read(test.condition(), false)}, {});
    b_.inBranch([&] { taken = addInstructions(start + 1, middle - 1, nesting); });
    b_.emit("control.else", {taken.results}, {});
    b_.inBranch([&] { other = addInstructions(middle, end, nesting); });
    expect(taken.targets == other.targets, "the sides of a branch have different results");
    std::vector<ValueId> results;
    for (const int32_t id : taken.targets) results.push_back(values_.addResult(id));
    b_.emit("control.end_if", {other.results}, results);
    for (const auto& [id, result] : llvm::zip(taken.targets, results)) values_.write(id, result);
    return end;
  }

  /// The exporter has put the value of any other input, such as a flag, where it is used.
  void addInput(int32_t id) {
    const et::Tensor* tensor = values_.tensor(id);
    if (tensor == nullptr) return;
    const auto kind = tensor->dynamism() == 0 ? DynamicInputs::Static : DynamicInputs::Bounded;
    values_.write(id, context_.inputs.add(b_, typeOf(*tensor), sizesOf(*tensor), kind));
  }

  ValueId asValue(const Argument& argument) {
    if (argument.kind == Argument::Value) return argument.integer;
    const DType dtype = argument.kind == Argument::Float  ? DType::F32
                        : argument.kind == Argument::Bool ? DType::Bool
                                                          : DType::I64;
    return b_.compute("aten.scalar_tensor.default", {argument}, dtype).integer;
  }

  void addOutput(const Argument& output) {
    if (output.kind == Argument::None) return;
    std::vector<aten::Port>& outputs = b_.method().outputs;
    outputs.push_back({concat("output", outputs.size()), asValue(output)});
  }

  /// The arguments of the schema end with the tensors to write, and the result follows again.
  void addKernel(const et::Call& stored) {
    const et::Operator& op = *entry(operators_, stored.callee(), "an operator");
    const std::string overload = flatbuffers::GetString(op.overload());
    const std::string qualifiedName = op.name()->str();
    llvm::StringRef name = qualifiedName;
    const bool isInPlace = name.take_back(2) != "__" && name.consume_back("_");
    const std::vector<int32_t> ids = itemsOf(stored.arguments());
    expect(!ids.empty(), "a call has no result");

    const et::Ids* several = values_.stored(ids.back()).content_as_Tensors();
    const std::vector<int32_t> resultIds =
        several != nullptr ? itemsOf(several->items()) : std::vector{ids.back()};
    Ids arguments = Ids(ids).drop_back();
    if (several != nullptr && !arguments.empty() &&
        values_.stored(arguments.back()).content_as_Tensors() != nullptr) {
      arguments = arguments.drop_back();
    } else if (!isInPlace && arguments.take_back(resultIds.size()) == Ids(resultIds)) {
      arguments = arguments.drop_back(resultIds.size());
    }

    Translation call{b_, nameOfKernel(name, overload)};
    for (const int32_t id : arguments) call.arguments.push_back(values_.read(id));
    for (const int32_t id : resultIds) call.results.push_back(values_.addResult(id));
    translate(call);
    if (isInPlace) call.mutations.emplace_back(0, call.result());
    for (const auto& [position, value] : call.mutations) values_.write(ids[position], value);
    for (const auto& [id, value] : llvm::zip(resultIds, call.results)) {
      name == "executorch_prim::et_view" ? values_.bind(id, value) : values_.write(id, value);
    }
  }

  std::vector<Signature> signatures(Ids ids) const {
    std::vector<Signature> found;
    for (const int32_t id : ids) {
      const et::Tensor* tensor = values_.tensor(id);
      found.push_back(tensor != nullptr ? Signature{typeOf(*tensor), sizesOf(*tensor)}
                                        : Signature());
    }
    return found;
  }

  [[noreturn]] void refuseAmbiguous() const {
    refuse(b_.place(), ": a delegate has an unused input or a repeated output, and the file does ",
           "not say which; remove it from the model, or export with no partitioner");
  }

  /// The delegate leaves out the inputs that it does not use.
  std::vector<int32_t> usedInputs(const VulkanGraph& graph, Ids given) const {
    std::vector<Signature> wanted = graph.inputs();
    if (wanted.size() == given.size()) return given;
    std::vector<Signature> offered = signatures(given);
    const auto early = firstMatch(wanted, offered);
    std::ranges::reverse(wanted);
    std::ranges::reverse(offered);
    const auto late = firstMatch(wanted, offered);
    if (!early || !late) damaged("a delegate's inputs are not those of its call");
    std::vector<int32_t> used;
    for (const auto& [position, fromEnd] : llvm::zip(*early, llvm::reverse(*late))) {
      if (position != given.size() - 1 - fromEnd) refuseAmbiguous();
      used.push_back(given[position]);
    }
    return used;
  }

  /// For each output of the call, the delegate's, which lists a repeated one once.
  std::vector<size_t> outputSources(const VulkanGraph& graph, Ids given) const {
    const std::vector<Signature> offered = graph.outputs();
    std::vector<size_t> sources;
    for (const Signature& wanted : signatures(given)) {
      const auto fits = [&](const Signature& output) { return output.fits(wanted); };
      if (given.size() == offered.size()) {
        sources.push_back(sources.size());
      } else {
        if (llvm::count_if(offered, fits) != 1) refuseAmbiguous();
        sources.push_back(llvm::find_if(offered, fits) - offered.begin());
      }
    }
    return sources;
  }

  void addDelegate(const et::Call& stored) {
    VulkanGraph graph(context_.file.blobOf(*entry(delegates_, stored.callee(), "a delegate")),
                      context_.file.namedData(), b_);
    if (graph.wasForcedToFp16()) noteForcedFp16(context_.options);
    const std::vector<int32_t> ids = itemsOf(stored.arguments());
    const size_t inputCount = graph.inputs().size();
    refuseUnless(ids.size() >= inputCount + graph.outputs().size(), b_.place(),
                 ": a delegate updates a buffer, and the file does not say which; export with ",
                 "VulkanPartitioner({\"alias_buffer_mutations\": True}), or with no partitioner");
    // The call's outputs are new values, with consecutive ids.
    size_t split = ids.size() - graph.outputs().size();
    while (split > inputCount && split < ids.size() && ids[split - 1] == ids[split] - 1LL &&
           values_.isUntouched(ids[split - 1])) {
      --split;
    }
    const std::vector<int32_t> inputIds = usedInputs(graph, Ids(ids).take_front(split));
    const Ids outputIds = Ids(ids).drop_front(split);
    const std::vector<size_t> sources = outputSources(graph, outputIds);

    std::vector<ValueId> given;
    for (const int32_t id : inputIds) {
      const Argument input = values_.read(id, false);
      const bool isLiteral = input.kind != Argument::Value;
      given.push_back(isLiteral ? b_.addNumber() : input.integer);
      if (isLiteral) b_.emit("sym.add", {input, integer(0)}, {given.back()});
    }
    std::vector<ValueId> inputs = given;
    const std::vector<ValueId> outputs = graph.append(inputs, isStatic_);
    for (const auto& [id, before, after] : llvm::zip(inputIds, given, inputs)) {
      if (after != before) writeConverted(id, after);
    }
    for (const auto& [id, source] : llvm::zip(outputIds, sources)) {
      writeConverted(id, outputs[source]);
    }
  }

  void writeConverted(int32_t id, ValueId value) {
    const et::Tensor* tensor = values_.tensor(id);
    if (tensor != nullptr) {
      value = b_.cast(value, typeOf(*tensor));
      const Sizes sizes = sizesOf(*tensor);
      if (tensor->dynamism() == 0 && !b_[value].shape) {
        b_[value].shape = Shape(sizes.begin(), sizes.end());
      }
    }
    values_.write(id, value);
  }

  const et::Plan& plan_;
  ProgramContext& context_;
  MethodBuilder b_;
  PlanValues values_;
  std::vector<const et::Operator*> operators_;
  std::vector<const et::Delegate*> delegates_;
  std::vector<const et::Instruction*> instructions_;
  bool isStatic_;
};

}  // namespace

void readPlan(const et::Plan& plan, ProgramContext& context, aten::Graph& graph) {
  PlanReader(plan, context, graph).run();
}

void noteForcedFp16(const ImportOptions& options) {
  options.note(
      "it was exported with force_fp16, which rounded its weights; it is stored and computed in "
      "half precision only with --precision fp16");
}

}  // namespace vkc::executorch
