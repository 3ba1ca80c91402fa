// Protocol Buffers' wire format, read in place by protozero.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <vector>

#include "compiler/import/bytes.h"

namespace vkc::onnx {

/// Steps through the fields of a message. Each accessor reads the current one, and refuses another
/// wire type, which protozero would only assert on.
class Fields {
 public:
  explicit Fields(llvm::StringRef message) : reader_(message.data(), message.size()) {}

  bool next() {
    if (isPending_) reader_.skip();
    isPending_ = reader_.next();
    if (isPending_) number_ = reader_.tag();
    return isPending_;
  }
  unsigned number() const { return number_; }

  int64_t integer() { return take(Wire::varint).get_int64(); }
  /// Text, bytes or a message.
  llvm::StringRef bytes() {
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  // A repeated field may be packed or not.
  void appendIntegers(std::vector<int64_t>& list) {
    if (!isPacked()) return list.push_back(integer());
    for (const int64_t value : take(Wire::length_delimited).get_packed_int64())
      list.push_back(value);
  }
  void appendFloats(std::vector<double>& list) {
    if (!isPacked()) return list.push_back(take(Wire::fixed32).get_float());
    for (const float value : take(Wire::length_delimited).get_packed_float()) list.push_back(value);
  }
  void appendDoubles(std::vector<double>& list) {
    if (!isPacked()) return list.push_back(take(Wire::fixed64).get_double());
    for (const double value : take(Wire::length_delimited).get_packed_double())
      list.push_back(value);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  bool isPacked() const { return reader_.wire_type() == Wire::length_delimited; }
  protozero::pbf_reader& take(Wire wire) {
    expect(reader_.wire_type() == wire, "a field is not of the type that ONNX gives it");
    isPending_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  unsigned number_ = 0;
  bool isPending_ = false;
};

}  // namespace vkc::onnx
