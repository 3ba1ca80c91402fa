// Stands in for libFuzzer in an ordinary build: `X-fuzzer ROUNDS FILE...` feeds the target each
// file and then ROUNDS seeded mutations of it. A fault is a crash.
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace {

void mutate(std::vector<uint8_t>& bytes, std::mt19937& random) {
  constexpr uint32_t kEdges[] = {0, 1, 2, 255, 256, 65536, 0x7fffffff, 0x80000000, 0xffffffff};
  if (bytes.size() < 4) return;
  // Binary formats keep their structure at the start.
  const size_t span = random() % 2 ? bytes.size() : bytes.size() / 4;
  const size_t at = random() % span;
  switch (random() % 8) {
    case 0:
      bytes.erase(bytes.begin() + at, bytes.begin() + std::min(bytes.size(), at + random() % 16));
      break;
    case 1:
      bytes[at] = bytes[random() % bytes.size()];
      break;
    case 2:
      bytes[at] += random() % 2 ? 1 : -1;
      break;
    case 3:
    case 4:
      bytes[at] ^= 1 << random() % 8;
      break;
    default:
      std::memcpy(&bytes[std::min(at / 4 * 4, bytes.size() - 4)],
                  &kEdges[random() % std::size(kEdges)], 4);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const int rounds = std::stoi(argv[1]);
  for (int file = 2; file < argc; ++file) {
    std::ifstream stream(argv[file], std::ios::binary);
    const std::vector<uint8_t> seed(std::istreambuf_iterator<char>(stream), {});
    if (seed.empty()) return 2;
    std::fprintf(stderr, "%s\n", argv[file]);
    std::mt19937 random(file);
    for (int round = 0; round <= rounds; ++round) {
      std::vector<uint8_t> bytes = seed;
      for (int change = 0; change < (round + 2) % 3 + 1 && round > 0; ++change)
        mutate(bytes, random);
      LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
    }
  }
  return 0;
}
