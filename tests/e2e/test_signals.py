"""Complex numbers, Fourier transforms and window functions."""

import pytest
import torch
from torch import fft, nn
from torch.export import Dim

from e2e.harness import FP16, Case, assert_matches, build, check, eager

pairs, complex_of = torch.view_as_real, torch.view_as_complex


class Turns(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("turns", torch.polar(torch.ones(6, 4), torch.randn(6, 4)))


def test_complex_arithmetic():
    def arithmetic(x, y):
        a, b = complex_of(x), complex_of(y)
        moved = torch.cat([a.flip(0), b.real.to(a.dtype)], 1).transpose(0, 1)[1:].sum(0)
        results = [a * b.conj() - 2 * a / b, (1 - 2j) * a**2, (1j * b.imag).exp() * a**0.3, moved]
        return [pairs(z) for z in results], (a * 1e30).abs(), a.angle(), b.real.angle()

    def rotary(layer, x):
        return pairs(complex_of(x.unflatten(-1, (-1, 2))) * layer.turns[:5, None]).flatten(-2)

    cases = {
        "arithmetic": Case(arithmetic, torch.randn(3, 5, 2), torch.randn(3, 5, 2)),
        "rotary": Case(rotary, torch.randn(1, 5, 2, 8), layers=[Turns()]),
    }
    check(cases)


def test_transforms():
    def transforms(x):
        z = complex_of(x)
        return pairs(fft.ifft(z, dim=0)), pairs(fft.fft2(z, norm="ortho")), fft.irfft2(z, (3, 9))

    cases = {
        "two stages": Case(lambda x: pairs(fft.rfft(x, norm="ortho")), torch.randn(2, 400)),
        "a large prime": Case(lambda x: pairs(fft.fft(x, norm="ortho")), torch.randn(74)),
        "complex": Case(transforms, torch.randn(3, 6, 2)),
    }
    check(cases)


@pytest.mark.full
@pytest.mark.parametrize("length", [1, 2, 97, 1024, 1323, 4096])
def test_a_round_trip(length):
    def there_and_back(x):
        spectrum = fft.rfft(x, norm="ortho")
        return pairs(spectrum), fft.irfft(spectrum, length, norm="ortho")

    check({"round trip": Case(there_and_back, torch.randn(2, length))})


def test_a_spectrogram_of_any_length_outgrows_no_half():
    def filtered(x):
        window = torch.hamming_window(64)
        spectrum = torch.stft(x * 3000, 64, 16, window=window, return_complex=True)
        return spectrum.abs().log(), torch.istft(spectrum / 3000, 64, 16, window=window)

    case, x = Case(filtered, torch.rand(1, 160)), torch.rand(1, 320)
    shapes = {"inputs": ({1: 16 * Dim("frames", min=8, max=30)},)}
    model = build(case, case.inputs, shapes, precision="fp16")
    assert_matches(model(x), eager(case, (x,)), FP16)


def test_windows():
    def windows(x):
        makers = (torch.hamming_window, torch.blackman_window, torch.bartlett_window)
        made = [make(n, periodic) for make in makers for n, periodic in ((8, True), (7, False))]
        made += [torch.kaiser_window(9, False, 5.0), torch.hamming_window(5, True, 0.6, 0.3)]
        return torch.cat([*made, torch.kaiser_window(6), torch.blackman_window(1)]) * x

    check({"windows": Case(windows, torch.ones(1))})
