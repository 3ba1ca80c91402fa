#include "runtime-lite/tools/files.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <random>

namespace vkc::lite {
namespace {

namespace fs = std::filesystem;

Status cannot(const std::string& path, const char* action, std::error_code cause) {
  return {VKC_ERROR_IO, path + ": cannot " + action + ": " + cause.message()};
}

std::error_code lastCause() { return {errno, std::generic_category()}; }

}  // namespace

bool isFile(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(fs::u8path(path), ignored);
}

Status readFile(const std::string& path, std::string& contents, size_t limit) {
  std::error_code error;
  if (fs::exists(fs::u8path(path), error) && !isFile(path)) {
    return {VKC_ERROR_IO, path + ": not a regular file"};
  }
  const uintmax_t size = fs::file_size(fs::u8path(path), error);
  if (error) return cannot(path, "open the file", error);
  contents.resize(std::min<uintmax_t>(size, limit));
  std::ifstream file(fs::u8path(path), std::ios::binary);
  if (!file.read(contents.data(), contents.size()))
    return cannot(path, "read the file", lastCause());
  return VKC_OK;
}

Status writeFile(const std::string& path, std::string_view contents) {
  const fs::path temporary = fs::u8path(path + "." + std::to_string(std::random_device()()));
  std::ofstream file(temporary, std::ios::binary);
  if (!file) return cannot(path, "create the file", lastCause());
  file.write(contents.data(), contents.size());
  file.close();
  std::error_code error = file ? std::error_code() : lastCause();
  if (file) fs::rename(temporary, fs::u8path(path), error);
  if (file && !error) return VKC_OK;
  std::error_code ignored;
  fs::remove(temporary, ignored);
  return cannot(path, "write the file", error);
}

Status createDirectories(const std::string& path) {
  std::error_code error;
  fs::create_directories(fs::u8path(path), error);
  return error ? cannot(path, "create the directory", error) : VKC_OK;
}

Status listFiles(const std::string& directory, const char* extension,
                 std::vector<std::string>& stems) {
  std::error_code error;
  for (fs::directory_iterator at(fs::u8path(directory), error); at != fs::directory_iterator();
       at.increment(error)) {
    if (at->path().extension() == extension) stems.push_back(at->path().stem().u8string());
  }
  std::sort(stems.begin(), stems.end());
  return error ? cannot(directory, "read the directory", error) : VKC_OK;
}

}  // namespace vkc::lite
