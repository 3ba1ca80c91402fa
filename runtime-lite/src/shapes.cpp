#include "runtime-lite/src/shapes.h"

#include <algorithm>
#include <cinttypes>

#include "runtime-lite/src/convert.h"

namespace vkc::lite {
namespace {

/// The value of a size that overflowed or divided by zero. Being negative, it is refused wherever
/// it is used.
constexpr int64_t kUndefined = INT64_MIN;
/// That of one which depends on a symbol that the GPU has yet to compute.
constexpr int64_t kUnknown = INT64_MIN + 1;

int64_t apply(vkb::SizeOpcode opcode, int64_t a, int64_t b) {
  using vkb::SizeOpcode;
  if (a == kUnknown || b == kUnknown) return kUnknown;
  if (a == kUndefined || b == kUndefined) return kUndefined;
  // Results stay within 2^62, so that a sum of two cannot overflow.
  constexpr double kLimit = 0x1p61;
  switch (opcode) {
    case SizeOpcode::Add:
      return std::abs(static_cast<double>(a + b)) < kLimit ? a + b : kUndefined;
    case SizeOpcode::Mul:
      return std::abs(static_cast<double>(a) * static_cast<double>(b)) < kLimit ? a * b
                                                                                : kUndefined;
    case SizeOpcode::Min:
      return std::min(a, b);
    case SizeOpcode::Max:
      return std::max(a, b);
    default: {
      if (b == 0) return kUndefined;
      const int64_t quotient = a / b - (a % b != 0 && (a < 0) != (b < 0));
      return opcode == SizeOpcode::FloorDiv ? quotient : a - quotient * b;
    }
  }
}

// The app sees the extents as constant, but they are ours.
int64_t* shapeOf(vkc_tensor_info& tensor) { return const_cast<int64_t*>(tensor.shape); }
const int64_t* minShapeOf(const vkc_tensor_info& tensor) { return tensor.max_shape + tensor.rank; }

void countElements(vkc_tensor_info& tensor) {
  tensor.element_count = 1;
  for (uint32_t i = 0; i < tensor.rank; ++i) tensor.element_count *= tensor.shape[i];
  tensor.byte_size = tensor.element_count * bytesOf(tensor.dtype);
}

}  // namespace

vkc_status Shapes::create() {
  VKC_TRY(symbols_.allocate(method_.symbols()->size()));
  VKC_TRY(isUnknown_.allocate(symbols_.size()));
  VKC_TRY(sizes_.allocate(method_.sizes()->size()));
  for (uint32_t i = 0; i < symbols_.size(); ++i) symbols_[i] = method_.symbols()->Get(i)->min();
  evaluate();

  uint64_t dimensions = 0;
  for (const auto* tensors : {method_.inputs(), method_.outputs()}) {
    for (const vkb::Tensor* tensor : *tensors) dimensions += tensor->shape()->size();
  }
  VKC_TRY(extents_.allocate(3 * dimensions));
  int64_t* next = extents_.data();
  for (const bool isInput : {true, false}) {
    const auto& tensors = isInput ? *method_.inputs() : *method_.outputs();
    Array<vkc_tensor_info>& infos = isInput ? inputs_ : outputs_;
    VKC_TRY(infos.allocate(tensors.size()));
    for (uint32_t index = 0; index < tensors.size(); ++index) {
      const vkb::Tensor& tensor = *tensors.Get(index);
      const size_t rank = tensor.shape()->size();
      for (uint32_t i = 0; i < rank; ++i) {
        next[i] = next[rank + i] = tensor.max_shape()->Get(i);
        next[2 * rank + i] = sizes_[tensor.shape()->Get(i)];
      }
      infos[index] = {tensor.name()->c_str(), static_cast<vkc_dtype>(tensor.type()),
                      tensor.shape()->size(), next, next + rank};
      infos[index].alias = tensor.alias() ? tensor.alias()->c_str() : nullptr;
      infos[index].gpu_element_size = gpuElementBytes(tensor);
      infos[index].is_image = tensor.is_image();
      countElements(infos[index]);
      next += 3 * rank;
    }
  }
  return VKC_OK;
}

bool Shapes::isDynamic(const flatbuffers::Vector<uint32_t>& sizes) const {
  for (const uint32_t size : sizes) {
    if (!isConstant(size)) return true;
  }
  return false;
}

void Shapes::evaluate() {
  for (uint32_t i = 0; i < sizes_.size(); ++i) {
    const vkb::SizeOp& op = *method_.sizes()->Get(i);
    if (op.opcode() == vkb::SizeOpcode::Constant) {
      sizes_[i] = op.a();
    } else if (op.opcode() == vkb::SizeOpcode::Symbol) {
      sizes_[i] = isUnknown_[op.a()] ? kUnknown : symbols_[op.a()];
    } else {
      sizes_[i] = apply(op.opcode(), sizes_[op.a()], sizes_[op.b()]);
    }
  }
}

vkc_status Shapes::refuseShape(uint32_t index, const int64_t* shape, uint32_t rank,
                               const char* detail) const {
  const vkc_tensor_info& input = inputs_[index];
  Text given;
  for (uint32_t i = 0; i < rank; ++i) given.separate(", ").append("%" PRId64, shape[i]);
  Text wanted;
  for (uint32_t i = 0; i < input.rank; ++i) {
    wanted.separate(", ");
    if (minShapeOf(input)[i] != input.max_shape[i]) {
      wanted.append("%" PRId64 " to ", minShapeOf(input)[i]);
    }
    wanted.append("%" PRId64, input.max_shape[i]);
  }
  return fail(VKC_ERROR_INVALID_ARGUMENT, "input '%s' has shape [%s], but the model takes [%s]%s",
              input.name, given.str(), wanted.str(), detail);
}

vkc_status Shapes::setInput(uint32_t index, const int64_t* shape, uint32_t rank, bool& changed) {
  vkc_tensor_info& input = inputs_[index];
  if (rank != input.rank) return refuseShape(index, shape, rank, "");
  const auto& sizes = *method_.inputs()->Get(index)->shape();
  for (uint32_t i = 0; i < rank; ++i) {
    const int64_t least = isConstant(sizes.Get(i)) ? sizes_[sizes.Get(i)] : 0;
    if (shape[i] < least || shape[i] > input.max_shape[i]) {
      return refuseShape(index, shape, rank, "");
    }
  }
  changed = !std::equal(shape, shape + rank, input.shape);
  if (changed) {
    std::copy(shape, shape + rank, shapeOf(input));
    countElements(input);
  }
  return VKC_OK;
}

vkc_status Shapes::readSymbol(uint32_t index, const Array<uint8_t*>& inputData) {
  const vkb::Symbol& symbol = *method_.symbols()->Get(index);
  if (symbol.source()) {
    forget(index);
    return VKC_OK;
  }
  const vkc_tensor_info& input = inputs_[symbol.input()];
  const uint32_t position = symbol.position();
  int64_t value = 0;
  if (symbol.from_data()) {
    if (position >= input.element_count) {
      return fail(VKC_ERROR_INVALID_ARGUMENT, "input '%s' needs an element %u", input.name,
                  position);
    }
    value = integerAt(input, inputData[symbol.input()], position);
    if (value < symbol.min() || value > symbol.max()) {
      return fail(VKC_ERROR_INVALID_ARGUMENT,
                  "element %u of input '%s' is %" PRId64 ", but the model takes %d to %d", position,
                  input.name, value, symbol.min(), symbol.max());
    }
  } else {
    const int64_t scaled = input.shape[position] - symbol.offset();
    value = scaled / symbol.scale();
    if (scaled % symbol.scale() != 0) {
      return refuseShape(
          symbol.input(), input.shape, input.rank,
          Text().append(", with dimension %u in steps of %d", position, symbol.scale()).str());
    }
    if (value < symbol.min() || value > symbol.max()) {
      return refuseShape(symbol.input(), input.shape, input.rank, "");
    }
  }
  symbols_[index] = static_cast<int32_t>(value);
  return VKC_OK;
}

vkc_status Shapes::checkInput(uint32_t index) const {
  const vkc_tensor_info& input = inputs_[index];
  for (uint32_t i = 0; i < input.rank; ++i) {
    const int64_t expected = sizes_[method_.inputs()->Get(index)->shape()->Get(i)];
    if (input.shape[i] == expected) continue;
    Text detail;
    detail.append(", and dimension %u must be %" PRId64 " to agree with", i, expected);
    uint32_t previous = UINT32_MAX;
    for (const vkb::Symbol* symbol : *method_.symbols()) {
      if (symbol->source() || symbol->input() == previous) continue;
      detail.append("%s input '%s'", previous == UINT32_MAX ? "" : ",",
                    inputs_[symbol->input()].name);
      previous = symbol->input();
    }
    return refuseShape(index, input.shape, input.rank, detail.str());
  }
  return VKC_OK;
}

vkc_status Shapes::start(const Array<uint8_t*>& inputData) {
  if (symbols_.size() > 0) {
    for (uint32_t i = 0; i < symbols_.size(); ++i) VKC_TRY(readSymbol(i, inputData));
    evaluate();
  }
  for (uint32_t i = 0; i < inputs_.size(); ++i) VKC_TRY(checkInput(i));
  return followSizes();
}

vkc_status Shapes::learn(uint32_t index, int32_t value) {
  const vkb::Symbol& symbol = *method_.symbols()->Get(index);
  if (value < symbol.min() || value > symbol.max()) {
    return fail(VKC_ERROR_INVALID_ARGUMENT,
                "the size from %s is %d, outside its bounds of %d to %d", symbol.source()->c_str(),
                value, symbol.min(), symbol.max());
  }
  symbols_[index] = value;
  isUnknown_[index] = false;
  return VKC_OK;
}

vkc_status Shapes::resolve() {
  evaluate();
  return followSizes();
}

vkc_status Shapes::followSizes() {
  for (const vkb::Condition* condition : *method_.conditions()) {
    if (sizes_[condition->size()] >= 0 || sizes_[condition->size()] == kUnknown) continue;
    Text values;
    for (uint32_t i = 0; i < symbols_.size(); ++i) {
      const vkb::Symbol& symbol = *method_.symbols()->Get(i);
      if (isUnknown_[i]) continue;
      values.separate(", ").append("%s = %d", symbol.name()->c_str(), symbols_[i]);
      if (!symbol.source()) values.append(" from input '%s'", inputs_[symbol.input()].name);
    }
    return fail(VKC_ERROR_INVALID_ARGUMENT, "%s (%s)", condition->message()->c_str(), values.str());
  }

  for (uint32_t index = 0; index < outputs_.size(); ++index) {
    vkc_tensor_info& output = outputs_[index];
    for (uint32_t i = 0; i < output.rank; ++i) {
      const int64_t extent = sizes_[method_.outputs()->Get(index)->shape()->Get(i)];
      if (extent == kUnknown) continue;
      if (extent < 0 || extent > output.max_shape[i]) {
        return fail(VKC_ERROR_INVALID_ARGUMENT,
                    "these inputs put dimension %u of output '%s' outside 0 to %" PRId64, i,
                    output.name, output.max_shape[i]);
      }
      shapeOf(output)[i] = extent;
    }
    countElements(output);
  }
  return VKC_OK;
}

}  // namespace vkc::lite
