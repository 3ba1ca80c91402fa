"""Loads a .gguf file as a transformers model and its tokenizer."""
