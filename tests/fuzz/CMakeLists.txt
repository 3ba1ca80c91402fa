option(VKC_LIBFUZZER "Link the fuzz targets with libFuzzer, as scripts/fuzz does" OFF)

add_library(vkc-mutate OBJECT mutate.cpp)
target_compile_features(vkc-mutate PRIVATE cxx_std_17)
add_custom_target(vkc-fuzzers)

function(add_fuzzer name)
  add_executable(${name}-fuzzer ${name}_fuzzer.cpp)
  vkc_enable_warnings(${name}-fuzzer)
  target_link_libraries(${name}-fuzzer PRIVATE ${ARGN}
                        $<IF:$<BOOL:${VKC_LIBFUZZER}>,-fsanitize=fuzzer,vkc-mutate>)
  add_dependencies(vkc-fuzzers ${name}-fuzzer)
endfunction()

add_fuzzer(bundle vkc-runtime-private vkc::runtime-lite)
add_fuzzer(npy vkc-runtime-tools)
add_fuzzer(tokenizer vkc::chat)
target_compile_features(tokenizer-fuzzer PRIVATE cxx_std_17)
add_fuzzer(graph vkc-compiler)
add_fuzzer(executorch vkc-compiler)
add_fuzzer(onnx vkc-compiler)
add_fuzzer(text_ir vkc-compiler)
