// Files of the tools. Paths are UTF-8, and a failure's message starts with the path.
#pragma once

#include <string_view>

#include "runtime-lite/tools/status.h"

namespace vkc::lite {

bool isFile(const std::string& path);
/// Reads no more than the first `limit` bytes.
Status readFile(const std::string& path, std::string& contents, size_t limit = SIZE_MAX);
/// Gives `path` the new contents whole, or leaves it as it was.
Status writeFile(const std::string& path, std::string_view contents);
Status createDirectories(const std::string& path);
/// The files with `extension`, in order, by their names without it.
Status listFiles(const std::string& directory, const char* extension,
                 std::vector<std::string>& stems);

}  // namespace vkc::lite
