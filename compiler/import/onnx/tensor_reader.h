// Finds the elements of a stored tensor: in the model's file, or in a file beside it.
#pragma once

#include <map>
#include <string>

#include "compiler/import/onnx/model.h"

namespace vkc::onnx {

class TensorReader {
 public:
  TensorReader(Bytes file, StringRef path) : file_(std::move(file)), path_(path) {}

  /// `message` is a TensorProto within the file. Raw data of a type that vkc has is not copied.
  TensorProto read(StringRef message);

 private:
  Bytes external(const std::map<StringRef, StringRef>& entries, StringRef tensor);
  Bytes open(StringRef location) const;

  Bytes file_;
  std::string path_;
  std::map<StringRef, Bytes> opened_;
};

}  // namespace vkc::onnx
