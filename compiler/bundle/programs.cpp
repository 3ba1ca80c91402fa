#include "compiler/bundle/programs.h"

#include "compiler/bundle/barriers.h"
#include "compiler/bundle/bindings.h"
#include "compiler/bundle/notes.h"
#include "compiler/bundle/steps.h"
#include "compiler/codegen/shared_shaders.h"
#include "compiler/ir/core/signature.h"
#include "compiler/spirv/driver_rules.h"
#include "compiler/support/parallel.h"
#include "compiler/target/variants.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::bundle {
namespace {

/// A computed node with its bindings.
struct Task {
  const Node* node;
  size_t method;
  const Work* work;
  ShaderInterface interface;
  /// The first task that has the same shaders, which may be this one.
  size_t original;
};

/// One shader of a task. Its text has moved into the cache.
struct Kernel {
  const Task* task;
  /// Its place among the task's dispatches, which are alternatives or slices.
  size_t place;
  ShaderSource source;
  ShaderCache::Entry* entry;
};

/// All that generateShaders may look at. Models repeat their layers, so few nodes have a new key.
std::string shaderKey(const Node& node, const ShaderInterface& interface, Signature& signature) {
  signature.read(node);
  signature.addDecisions(node);
  std::string key = signature.key().str();
  for (const Node* input : signature.inputs()) {
    const ShaderInterface::Location location = interface.tensors.lookup(input);
    key += concat(' ', location.binding, '+', location.byteOffset);
  }
  return key;
}

Expected<std::vector<Task>> bindNodes(const Module& module, const Target& target, DataSection& data,
                                      Compilation& compilation) {
  DeviceMemory memory(module, data, compilation);
  std::vector<Task> tasks;
  compilation.work.resize(module.functions.size());
  for (size_t method = 0; method < module.functions.size(); ++method) {
    const ArrayRef<Node*> nodes = module.functions[method].nodes();
    std::vector<Work>& work = compilation.work[method];
    // Tasks point into it.
    work.reserve(nodes.size());
    llvm::StringMap<size_t> originals;
    Signature signature;
    for (const Node* node : nodes) {
      if (!node->isComputed()) continue;
      Expected<BoundNode> bound = assignBindings(*node, target, memory);
      if (!bound) return bound.takeError();
      work.emplace_back(describeWork(*node)).bindings = std::move(bound->bindings);
      const auto original =
          originals.try_emplace(shaderKey(*node, bound->interface, signature), tasks.size()).first;
      tasks.push_back({node, method, &work.back(), std::move(bound->interface), original->second});
    }
  }
  return tasks;
}

/// In the order of dispatch. A task's dispatches write the same range, and so have a barrier
/// between them; with each wave's first ones first, the whole wave shares that barrier.
std::vector<Kernel> generateKernels(ArrayRef<Task> tasks, const Target& target,
                                    const Variant& variant, ShaderCache& shaders) {
  std::vector<std::vector<Kernel>> byTask(tasks.size());
  const auto intern = [&](Kernel& kernel) {
    kernel.entry = &shaders.intern(std::exchange(kernel.source.glsl, {}));
  };
  const bool shares = target.preferences.fewPipelines;
  parallelFor(tasks.size(), [&](size_t i) {
    if (tasks[i].original != i) return;
    for (ShaderSource& source :
         generateShaders(*tasks[i].node, tasks[i].interface, target, variant)) {
      byTask[i].push_back({&tasks[i], byTask[i].size(), std::move(source), nullptr});
      if (!shares) intern(byTask[i].back());
    }
  });
  if (shares) {
    std::vector<ShaderSource*> sources;
    for (std::vector<Kernel>& each : byTask) {
      for (Kernel& kernel : each) sources.push_back(&kernel.source);
    }
    shareShaders(sources);
    for (std::vector<Kernel>& each : byTask) llvm::for_each(each, intern);
  }
  std::vector<Kernel> kernels;
  for (const Task& task : tasks) {
    for (const Kernel& kernel : byTask[task.original]) kernels.emplace_back(kernel).task = &task;
  }
  const auto order = [](const Kernel& kernel) {
    return std::tuple(kernel.task->method, kernel.task->work->wave, kernel.place);
  };
  llvm::stable_sort(kernels, [&](const Kernel& a, const Kernel& b) { return order(a) < order(b); });
  return kernels;
}

/// A fault here is the compiler's, not the user's.
Error checkKernel(const Kernel& kernel, const Limits& limits, const Variant& variant) {
  const auto fault = [&](const std::string& message) {
    return fail("internal error in kernel '", kernel.source.name, "' for ",
                describe(*kernel.task->node), ": ", message);
  };
  if (!kernel.entry->shader) return fault(kernel.entry->error);
  const spirv::Shader& shader = *kernel.entry->shader;
  const Variant pipeline = {kernel.source.subgroupSize, variant.features};
  if (pipeline.subgroupSize != 0 && pipeline.subgroupSize != variant.subgroupSize) {
    return fault("it is pinned to another size than its program");
  }
  if (const auto violation =
          spirv::checkNeeds(shader.needs, shader.descriptors, limits, pipeline)) {
    return fault(violation->message);
  }
  if (shader.descriptors.size() !=
      kernel.task->work->bindings.size() + kernel.source.readsSymbols) {
    return fault("it does not declare the bindings that it was given");
  }
  for (const IntExpr& groups : kernel.source.groups) {
    if (groups.max() > kMostGroups)
      return fault(concat("it has up to ", groups.max(), " groups on an axis"));
  }
  return Error::success();
}

void atLeast(auto& limit, uint64_t used) { limit = std::max<uint64_t>(limit, used); }

void requireShader(Requirements& requirements, const spirv::Shader& shader, uint32_t subgroupSize) {
  const spirv::Needs& needs = shader.needs;
  Limits& limits = requirements.limits;
  addFeatures(requirements.features, needs.features);
  requirements.subgroupOperations |= needs.subgroupOperations;
  atLeast(requirements.subgroupSize, subgroupSize);
  atLeast(limits.workgroupInvocations, needs.workgroupSize[0]);
  atLeast(limits.sharedMemoryBytes, needs.sharedMemoryBytes);
  if (subgroupSize != 0) atLeast(limits.workgroupSubgroups, needs.workgroupSize[0] / subgroupSize);
  atLeast(limits.storageBuffers, countOf(shader.descriptors, spirv::Descriptor::StorageBuffer));
  atLeast(limits.storageImages, countOf(shader.descriptors, spirv::Descriptor::StorageImage));
  atLeast(limits.sampledImages, countOf(shader.descriptors, spirv::Descriptor::SampledImage));
}

/// The requirements that all the programs of a compilation have.
Requirements requireMemory(const Module& module, const Compilation& compilation,
                           const Limits& most) {
  Requirements requirements;
  Limits& limits = requirements.limits;
  for (const Image& image : compilation.images)
    atLeast(limits.imageExtent, std::max(image.width, image.height));
  for (const std::vector<Work>& method : compilation.work) {
    for (const Work& work : method) {
      for (const Binding& binding : work.bindings) atLeast(limits.storageBufferBytes, binding.size);
    }
  }
  for (const Function& function : module.functions) {
    for (const Port& port : llvm::concat<const Port>(function.inputs, function.outputs)) {
      // A larger one is bound only in windows.
      const uint64_t bytes = Geometry(*port.node).byteSize();
      if (bytes <= most.storageBufferBytes) atLeast(limits.storageBufferBytes, bytes);
    }
  }
  return requirements;
}

std::string nameProgram(const Target& target, const Requirements& requirements) {
  const Features& features = requirements.features;
  if (requirements.subgroupSize == 0 && covers({}, features)) return target.name + "/baseline";
  return concat(
      target.name, "/",
      requirements.subgroupSize ? concat("subgroup", requirements.subgroupSize) : "no-subgroups",
      features.float16 ? "+fp16" : "", features.integerDotProduct ? "+dot" : "",
      features.mixedDotProduct ? "+mixed-dot" : "", features.matrixShapes.empty() ? "" : "+matrix");
}

bool isShadowed(const Variant& variant, ArrayRef<Program> earlier) {
  return llvm::any_of(earlier, [&](const Program& program) {
    const Requirements& needs = program.requirements;
    return (needs.subgroupSize == 0 || needs.subgroupSize == variant.subgroupSize) &&
           covers(variant.features, needs.features);
  });
}

void addDispatches(Program& program, llvm::MutableArrayRef<Kernel> kernels, bool preserveNan,
                   llvm::MutableArrayRef<MethodBuilder> methods, ShaderCache& shaders) {
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> pipelines;
  program.schedules.resize(methods.size());
  program.requirements.features.preserveNan = preserveNan && !kernels.empty();
  for (Kernel& kernel : kernels) {
    ShaderSource& source = kernel.source;
    const uint32_t shader = shaders.store(*kernel.entry, preserveNan);
    const auto [pipeline, isNew] =
        pipelines.try_emplace({shader, source.subgroupSize}, pipelines.size());
    if (isNew) {
      program.pipelines.push_back({shader, source.subgroupSize, source.name});
      requireShader(program.requirements, *kernel.entry->shader, source.subgroupSize);
    }
    Dispatch& dispatch = program.schedules[kernel.task->method].emplace_back();
    dispatch.work = kernel.task->work;
    dispatch.pipeline = pipeline->second;
    dispatch.readsSymbols = source.readsSymbols;
    source.groups[0] = source.groups[0] * kernel.task->node->needed;
    for (size_t axis = 0; axis < 3; ++axis) {
      dispatch.groups[axis] = methods[kernel.task->method].size(source.groups[axis]);
    }
    const auto shareOf = [&](uint64_t whole) {
      return static_cast<uint64_t>(source.share * static_cast<double>(whole));
    };
    dispatch.flops = shareOf(source.flops);
    dispatch.bytes = shareOf(dispatch.work->bytes);
    dispatch.notes = std::move(source.notes);
  }
}

}  // namespace

Expected<Compilation> buildPrograms(const Module& module, const Target& target,
                                    ArrayRef<Variant> variants, const Hooks& hooks,
                                    llvm::MutableArrayRef<MethodBuilder> methods,
                                    ShaderCache& shaders, Contents& contents) {
  Compilation compilation{.vendorId = target.vendorId, .notes = describeMemory(module)};
  Expected<std::vector<Task>> tasks = bindNodes(module, target, contents.data, compilation);
  if (!tasks) return tasks.takeError();
  const Requirements memory = requireMemory(module, compilation, target.limits);

  for (const Variant& variant : variants) {
    if (isShadowed(variant, compilation.programs)) continue;
    hooks.progress("generating shaders", 0, 0);
    if (Error error =
            &variant == variants.begin() ? Error::success() : hooks.selectKernels(variant))
      return error;
    std::vector<Kernel> kernels = generateKernels(*tasks, target, variant, shaders);
    if (hooks.onShader) {
      for (const Kernel& kernel : kernels) hooks.onShader(kernel.source.name, kernel.entry->glsl);
    }
    shaders.compileAll(target.quirks, hooks.progress);
    for (const Kernel& kernel : kernels) {
      if (Error error = checkKernel(kernel, target.limits, variant)) return error;
    }

    Program& program = compilation.programs.emplace_back(Program{.requirements = memory});
    addDispatches(program, kernels, variant.features.preserveNan, methods, shaders);
    for (const auto& [function, schedule] : llvm::zip(module.functions, program.schedules)) {
      program.steps.push_back(stepsOf(function, schedule));
    }
    placeBarriers(program, contents.shaders, compilation.images);
    placeDiscards(program, compilation.images);
    placeSubmissions(program, target.preferences.submissionFlops());
    program.name = nameProgram(target, program.requirements);
  }
  return compilation;
}

}  // namespace vkc::bundle
