"""run_ncnn.py MODEL.param SUBGROUPS EXTENT...: runs ncnn's Vulkan backend once.

Its options are the defaults, but that it uses no subgroup operations unless SUBGROUPS is "True".
This runs in the drivers' own Python, which has no other package.
"""

import sys

import ncnn

param, subgroups, *extents = sys.argv[1:]
# Left to itself ncnn opens the driver directly, and no layer sees it.
ncnn.create_gpu_instance("libvulkan.so.1")
with ncnn.Net() as net:
    net.opt.use_vulkan_compute = True
    net.opt.use_subgroup_ops = subgroups == "True"
    if net.load_param(param) or net.load_model(param.removesuffix("param") + "bin"):
        sys.exit(f"ncnn cannot load {param}")
    with net.create_extractor() as extractor:
        tensor = ncnn.Mat(*map(int, reversed(extents)))
        tensor.fill(0.0)
        extractor.input(net.input_names()[0], tensor)
        if extractor.extract(net.output_names()[0])[0]:
            sys.exit(f"ncnn cannot run {param}")
print("ncnn", ncnn.__version__)
