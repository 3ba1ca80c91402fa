#include "tools/vkc/model_inputs.h"

#include "llvm/ADT/StringExtras.h"
#include "runtime-lite/tools/inputs.h"
#include "tools/vkc/loaded_method.h"
#include "tools/vkc/runtime_flags.h"

namespace vkc {

namespace cl = llvm::cl;

ModelInputFlags::ModelInputFlags(Command& command)
    : path_(cl::Positional, cl::Required, cl::desc("<model.fb>"), cl::sub(command)),
      inputs_("i", cl::desc("An input, by position or by name"), cl::value_desc("[name=]x.npy"),
              cl::sub(command)),
      method_("method", cl::desc("The method to run, if the model has several"),
              cl::value_desc("name"), cl::sub(command)) {}

Expected<unsigned> ModelInputFlags::findMethod(const Module& module) const {
  Expected<unsigned> method = vkc::findMethod(module, method_);
  if (!method) return fail(path(), ": ", toString(method.takeError()));
  return method;
}

Expected<std::vector<Tensor>> ModelInputFlags::readInputs(const Function& function) const {
  return vkc::readInputs(function, {inputs_.begin(), inputs_.end()});
}

Expected<std::vector<std::vector<Tensor>>> ModelInputFlags::readSamples(
    const Function& function) const {
  return vkc::readSamples(function, inputs_);
}

Expected<unsigned> findMethod(const Module& module, const std::string& name) {
  if (name.empty() && module.functions.size() == 1) return 0;
  const std::string wanted = name.empty() ? "forward" : name;
  std::vector<llvm::StringRef> names;
  for (const Function& function : module.functions) {
    if (function.name == wanted) return names.size();
    names.emplace_back(function.name);
  }
  return fail("the model has no method '", wanted, "'; give --method one of ",
              llvm::join(names, ", "));
}

Expected<std::vector<Tensor>> readInputs(const Function& function,
                                         const std::vector<std::string>& arguments) {
  std::vector<lite::InputSlot> slots;
  slots.reserve(function.inputs.size());
  for (const Port& port : function.inputs) {
    slots.push_back({port.name, boundaryType(port.dtype), port.alias});
  }
  std::vector<std::optional<lite::HostTensor>> arrays;
  if (Error error = errorOf(lite::readInputs(arguments, slots, /*all=*/true, arrays))) return error;
  std::vector<Tensor> tensors;
  for (const std::optional<lite::HostTensor>& array : arrays) {
    llvm::copy(array->bytes,
               tensors.emplace_back(dtypeOf(array->dtype), array->shape).mutableBytes().begin());
  }
  return tensors;
}

Expected<std::vector<std::vector<Tensor>>> readSamples(const Function& function,
                                                       ArrayRef<std::string> arguments) {
  const size_t count = std::max<size_t>(function.inputs.size(), 1);
  std::vector<std::vector<Tensor>> samples;
  for (size_t first = 0; first < arguments.size(); first += count) {
    auto inputs = readInputs(function, arguments.drop_front(first).take_front(count).vec());
    if (!inputs) {
      return fail(first == 0 ? "" : concat("sample ", samples.size() + 1, ": "),
                  toString(inputs.takeError()));
    }
    samples.push_back(std::move(*inputs));
  }
  return samples;
}

}  // namespace vkc
