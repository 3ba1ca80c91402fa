"""Seeded random PyTorch programs, exported for real and run at many sizes against eager."""
