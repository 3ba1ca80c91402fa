import os

# PyTorch is only the oracle, on the CPU. Once it has touched CUDA, a forked process cannot export.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
