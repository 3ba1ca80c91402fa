#include "compiler/import/arguments.h"

#include <algorithm>

#include "compiler/import/builder.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::lowering {
namespace {

using aten::Argument;

Value asTensor(const Item& item, unsigned i) {
  refuseUnless(static_cast<bool>(item.tensor), "argument ", i, " should be a tensor");
  return item.tensor;
}

Number asNumber(const Item& item, unsigned i) {
  if (!item.number) refuse("argument ", i, " should be a number");
  return *item.number;
}

IntExpr asBound(Builder& b, const Item& item, unsigned i) {
  const Number number = asNumber(item, i);
  refuseUnless(number.type == ScalarType::Int, "argument ", i, " should be an integer");
  if (number.symbolic) return *number.symbolic;
  if (const Item known = b.regions().remembered(number.computed.get()))
    return *known.number->symbolic;
  IntExpr size = b.sizeFrom(number.computed);
  b.regions().remember(number.computed.get(), Number::ofInt(size));
  return size;
}

IntExpr asSize(Builder& b, const Item& item, unsigned i) {
  IntExpr size = asBound(b, item, i);
  refuseUnless(size.offset() >= kMinInt && size.offset() <= kMaxInt, "the number ", size,
               " does not fit in 32 bits");
  return size;
}

int64_t asInteger(Builder& b, const Item& item, unsigned i) {
  const IntExpr size = asSize(b, item, i);
  refuseUnless(size.isConstant(), "argument ", i, " must not depend on a dynamic size");
  return size.offset();
}

double asReal(const Item& item, unsigned i) {
  const std::optional<double> value = asNumber(item, i).constant();
  if (!value) refuse("argument ", i, " must not depend on a dynamic size");
  return *value;
}

}  // namespace

const Argument& Arguments::at(unsigned i) const {
  static const Argument none;
  return i < count() ? call_.arguments[i] : none;
}

ArrayRef<Argument> Arguments::list(unsigned i) const {
  if (!has(i)) return {};
  return at(i).kind == Argument::List ? ArrayRef<Argument>(at(i).items) : ArrayRef<Argument>(at(i));
}

Item Arguments::itemOf(const Argument& argument) const {
  switch (argument.kind) {
    case Argument::Bool:
      return Number::ofBool(argument.integer != 0);
    case Argument::Int:
      return Number::ofInt(argument.integer);
    case Argument::Float:
      return Number::ofFloat(argument.real);
    case Argument::Value:
      return resolve_(argument.integer);
    case Argument::Type:
      refuse("the type ", argument.text, " is not a tensor or a number");
    case Argument::String:
      refuse("'", argument.text, "' is not a tensor or a real number");
    default:
      return {};
  }
}

bool Arguments::hasComplex() const {
  const auto isComplex = [&](int64_t id) { return method_.values[id].isComplex; };
  for (unsigned i = 0; i < count(); ++i) {
    for (const Argument& entry : list(i)) {
      if (entry.kind == Argument::Value && isComplex(entry.integer)) return true;
    }
  }
  return llvm::any_of(call_.results, isComplex);
}

Item Arguments::item(unsigned i) const {
  Item found = itemOf(at(i));
  refuseUnless(static_cast<bool>(found), "argument ", i, " should be a tensor or a number");
  return found;
}

std::vector<Item> Arguments::items(unsigned i) const {
  std::vector<Item> found;
  for (const Argument& entry : list(i)) {
    refuseUnless(static_cast<bool>(found.emplace_back(itemOf(entry))), "argument ", i,
                 " should hold tensors and numbers");
  }
  return found;
}

Value Arguments::tensor(unsigned i) const { return asTensor(item(i), i); }

std::vector<Value> Arguments::optionalTensors(unsigned i) const {
  std::vector<Value> values;
  for (const Argument& entry : list(i)) {
    values.push_back(entry.kind == Argument::None ? Value() : asTensor(itemOf(entry), i));
  }
  return values;
}

std::vector<Value> Arguments::tensors(unsigned i) const {
  std::vector<Value> values;
  for (const Argument& entry : list(i)) values.push_back(asTensor(itemOf(entry), i));
  return values;
}

Number Arguments::number(unsigned i) const { return asNumber(item(i), i); }

Number Arguments::number(unsigned i, int64_t otherwise) const {
  return has(i) ? number(i) : Number::ofInt(otherwise);
}

IntExpr Arguments::size(unsigned i) const { return asSize(b_, item(i), i); }

Shape Arguments::sizes(unsigned i) const {
  Shape values;
  for (const Argument& entry : list(i)) values.push_back(asSize(b_, itemOf(entry), i));
  return values;
}

IntExpr Arguments::bound(unsigned i) const {
  const IntExpr value = asBound(b_, item(i), i);
  return value.isConstant() ? std::clamp(value.offset(), -kMaxInt, kMaxInt) : value;
}

int64_t Arguments::integer(unsigned i) const { return asInteger(b_, item(i), i); }

std::vector<int64_t> Arguments::integers(unsigned i) const {
  std::vector<int64_t> values;
  for (const Argument& entry : list(i)) values.push_back(asInteger(b_, itemOf(entry), i));
  return values;
}

double Arguments::real(unsigned i) const { return asReal(item(i), i); }

std::vector<double> Arguments::reals(unsigned i) const {
  std::vector<double> values;
  for (const Argument& entry : list(i)) values.push_back(asReal(itemOf(entry), i));
  return values;
}

llvm::StringRef Arguments::text(unsigned i) const {
  refuseUnless(!has(i) || at(i).kind == Argument::String, "argument ", i, " should be a string");
  return at(i).text;
}

unsigned Arguments::axis(unsigned i, unsigned rank) const {
  return has(i) ? wrapAxis(integer(i), rank) : 0;
}

std::vector<unsigned> Arguments::axes(unsigned i, unsigned rank) const {
  std::vector<unsigned> found;
  for (const int64_t dim : integers(i)) {
    const unsigned wrapped = wrapAxis(dim, rank);
    refuseUnless(!llvm::is_contained(found, wrapped), "dimension ", dim, " is named twice");
    if (rank > 0) found.push_back(wrapped);
  }
  return found;
}

Shape Arguments::perAxis(unsigned i, unsigned rank, const Shape& otherwise) const {
  Shape values = sizes(i);
  if (values.empty()) values = otherwise;
  if (values.size() == 1) values = Shape(rank, values[0]);
  refuseUnless(values.size() == rank, "argument ", i, " should have ", rank, " values");
  return values;
}

const aten::Value& Arguments::result(unsigned i) const {
  refuseUnless(i < resultCount(), "the call has too few results");
  return method_.values[call_.results[i]];
}

DType Arguments::type(unsigned i) const {
  const std::optional<DType> dtype = parseTorchType(at(i).text);
  if (!dtype) refuse("argument ", i, " should be a supported element type");
  return *dtype;
}

DType Arguments::resultType(unsigned i) const {
  const std::optional<DType> dtype = result(i).dtype;
  if (!dtype) refuse("result ", i, " should be a tensor");
  return *dtype;
}

}  // namespace vkc::lowering
