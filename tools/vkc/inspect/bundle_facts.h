// What every view of a bundle needs to work out from its metadata.
#pragma once

#include <string>
#include <vector>

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/raw_ostream.h"
#include "schema/bundle_generated.h"

namespace vkc::inspect {

/// Starts a line of a two-column list.
llvm::raw_ostream& row(llvm::raw_ostream& out, llvm::StringRef key, unsigned indent = 2);

/// Empty if the string is absent.
llvm::StringRef textOf(const flatbuffers::String* text);
/// Such as "1.5 MiB".
std::string formatBytes(uint64_t bytes);
/// An enumerator's name as JSON has it: "storage_buffer" for "StorageBuffer".
std::string snakeCase(llvm::StringRef name);

/// A size as a formula of the method's symbols.
std::string formatSize(const vkb::Method& method, uint32_t size);
std::string formatSizes(const vkb::Method& method, const flatbuffers::Vector<uint32_t>& sizes,
                        llvm::StringRef separator);
/// Such as "x: float32[batch, 3]".
std::string formatTensor(const vkb::Method& method, const vkb::Tensor& tensor);
/// Such as "scratch buffer 1 [256, 512)" or "input 0".
std::string formatBinding(const vkb::Program& program, const vkb::Binding& binding);

/// The buffers of that lifetime, and the texels of the images. A device may pad an image.
uint64_t totalBytes(const vkb::Program& program, vkb::Lifetime lifetime);

std::vector<std::string> featureNames(const vkb::Requirements& requirements);
std::vector<std::string> subgroupOperationNames(const vkb::Requirements& requirements);
/// Each limit that the program needs, under its key in a target file.
std::vector<std::pair<const char*, uint32_t>> limitsOf(const vkb::Requirements& requirements);

std::vector<llvm::StringRef> operatorsOf(const vkb::Dispatch& dispatch);

using Notes = std::vector<std::pair<llvm::StringRef, llvm::StringRef>>;
Notes notesOf(const flatbuffers::Vector<flatbuffers::Offset<vkb::Note>>* notes);

}  // namespace vkc::inspect
