"""Ready-made exports of transformers' models, each with the loop that drives its bundle.

`causal_lm`, `whisper` and `parakeet` each have an `export`, which needs torch and transformers. The
loops need only numpy. `detection` and `vits` are for exporting alone: their bundles need no loop.
"""
