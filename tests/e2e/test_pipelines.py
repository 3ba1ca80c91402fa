"""Models that run from raw input to final result as one bundle, as their libraries build them."""

import pytest
import torch
import transformers as hf
from torch import nn
from torch.export import Dim
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.ssd import SSD
from torchvision.models.detection.ssdlite import SSDLiteHead
from torchvision.ops import Conv2dNormActivation

import vkc
from e2e.harness import RELATIVE_L2, Case, assert_matches, build, eager, load, relative_l2
from e2e.zoo import settle_batch_norms
from vkc.recipes import detection, vits

AUDIO = {"hidden_size": 16, "num_filters": 4, "upsampling_ratios": [3, 2], "codebook_size": 16}


def assert_close(model, case, *inputs):
    for actual, expected in zip(model(*inputs), eager(case, inputs), strict=True):
        if expected.is_floating_point():
            assert relative_l2(actual, expected) < RELATIVE_L2["fp32"]
        else:
            assert actual.tolist() == expected.tolist()


def with_codebooks(module):
    """They start as zeros."""
    for name, buffer in module.named_buffers():
        if name.endswith(("codebook.embed", "codebook.embed_sum")):
            buffer.normal_()
    return module


def test_encodec_decodes_codes_to_a_waveform():
    config = hf.EncodecConfig(**AUDIO, target_bandwidths=[12.0], sampling_rate=6000)
    case = Case(
        lambda codec, codes: codec.decode(codes, [None]).audio_values,
        layers=[with_codebooks(hf.EncodecModel(config))],
    )
    shapes = (({3: Dim("frames", min=7, max=20)},),)
    model = build(case, (torch.randint(16, (1, 1, 1, 9)),), shapes, subgroup_size=0)
    for frames in (20, 7):
        assert_close(model, case, torch.randint(16, (1, 1, 1, frames)))


def test_mimi_decodes_codes_of_any_length():
    config = hf.MimiConfig(
        **AUDIO, codebook_dim=8, vector_quantization_hidden_dimension=8, num_quantizers=3,
        upsample_groups=16, num_hidden_layers=1, intermediate_size=24, num_attention_heads=2,
        num_key_value_heads=2, sliding_window=6, sampling_rate=150, initializer_range=0.3,
        layer_scale_initial_scale=0.5,
    )  # fmt: skip
    case = Case(
        lambda codec, codes: codec.decode(codes).audio_values,
        layers=[with_codebooks(hf.MimiModel(config))],
    )
    shapes = (({2: Dim("frames", min=2, max=12)},),)
    model = build(case, (torch.randint(16, (1, 3, 5)),), shapes, subgroup_size=0)
    for frames in (12, 2):
        assert_close(model, case, torch.randint(16, (1, 3, frames)))


def test_rt_detr_v2():
    backbone = hf.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16], depths=[1, 1, 1], out_indices=[2, 3],
        layer_type="basic",
    )  # fmt: skip
    config = hf.RTDetrV2Config(
        backbone_config=backbone, encoder_in_channels=[8, 16], feat_strides=[8, 16],
        encoder_hidden_dim=16, encoder_ffn_dim=24, encoder_attention_heads=2,
        encode_proj_layers=[1],
        d_model=16, decoder_in_channels=[16, 16], decoder_ffn_dim=24, decoder_attention_heads=2,
        decoder_layers=2, num_feature_levels=2, decoder_n_levels=2, num_queries=6, num_labels=5,
        initializer_range=0.2,
    )  # fmt: skip

    def detect(detector, pixels):
        result = detector(pixels)
        return result.logits, result.pred_boxes

    case = Case(detect, torch.rand(1, 3, 64, 48), layers=[hf.RTDetrV2ForObjectDetection(config)])
    settle_batch_norms(case, case.inputs)
    assert_close(build(case, case.inputs, subgroup_size=0), case, *case.inputs)


def shrunken_ssdlite(**settings):
    backbone = nn.ModuleList(
        Conv2dNormActivation(channels, 8, stride=stride) for channels, stride in [(3, 8), (8, 2)]
    )
    backbone.forward = lambda x: {"0": (x := backbone[0](x)), "1": backbone[1](x)}
    anchors = DefaultBoxGenerator([[2], [2]])
    head = SSDLiteHead([8, 8], anchors.num_anchors_per_location(), 4, nn.BatchNorm2d)
    for weight in head.parameters():
        nn.init.normal_(weight, std=0.5)
    return SSD(backbone, anchors, (48, 48), 4, head=head, **settings).eval()


def assert_detections(model, detect, image):
    """Gives the number of boxes."""
    with torch.no_grad():
        expected = detect(image)
    assert_matches(model(image), [expected[name] for name in ("boxes", "scores", "labels")])
    return len(expected["boxes"])


@pytest.mark.parametrize("is_stock", [False, pytest.param(True, marks=pytest.mark.full)])
def test_ssdlite_to_final_boxes(is_stock):
    ssd = shrunken_ssdlite(score_thresh=0.6, topk_candidates=20, detections_per_img=30)
    module = Case(lambda ssd, x: ssd([x]), layers=[ssd]) if is_stock else detection.Ssd(ssd)
    model = build(module, (torch.rand(3, 40, 56),), subgroup_size=0)
    counts = {
        assert_detections(model, lambda x: ssd([x])[0], torch.rand(3, 40, 56) * gain)
        for gain in (0.1, 1, 9)
    }
    assert len(counts) > 1


@pytest.mark.full
def test_yolo11n_to_final_boxes():
    from ultralytics.nn.tasks import DetectionModel
    from ultralytics.utils.nms import non_max_suppression

    yolo, image = DetectionModel("yolo11n.yaml", verbose=False).eval(), torch.rand(3, 96, 64)
    # The last layers see 3 x 2 pixels. With the statistics of one picture they would blow up on the
    # next, until PyTorch's own boxes differed between fp32 and fp64.
    settle_batch_norms(yolo, (torch.rand(8, 3, 96, 64),))
    for head in yolo.model[-1].cv3:
        head[-1].bias.data.fill_(-2)

    def detect(x):
        [rows] = non_max_suppression(yolo(x[None])[0], 0.2, 0.7)
        return {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5].long()}

    detect(image)
    model = build(detection.Yolo(yolo, confidence=0.2), (image,), subgroup_size=0)
    assert assert_detections(model, detect, torch.rand(3, 96, 64)) > 3


def test_superpoint():
    config = hf.SuperPointConfig(
        encoder_hidden_sizes=[4, 4, 4, 8], decoder_hidden_size=8, descriptor_decoder_dim=8,
        nms_radius=2, keypoint_threshold=0.1, initializer_range=0.3,
    )  # fmt: skip
    module = hf.SuperPointForKeypointDetection(config).eval()
    model = build(module, (torch.rand(1, 3, 32, 40),), subgroup_size=0)
    counts = set()
    for gain in (2, 4, 0):
        image = torch.rand(1, 3, 32, 40) * gain
        expected = eager(module, (image,))
        assert_matches(model(image), expected)
        counts.add(expected[0].shape[1])
    assert len(counts) == 3


def test_vits_from_phonemes_to_a_waveform(tmp_path):
    config = hf.VitsConfig(
        hidden_size=8, num_hidden_layers=1, ffn_dim=8, flow_size=8, spectrogram_bins=4,
        upsample_initial_channel=8, upsample_rates=[2, 2], upsample_kernel_sizes=[4, 4],
        resblock_kernel_sizes=[3], resblock_dilation_sizes=[[1, 3]], window_size=2,
        duration_predictor_num_flows=2, depth_separable_num_layers=1, prior_encoder_num_flows=1,
        prior_encoder_num_wavenet_layers=1, posterior_encoder_num_wavenet_layers=1,
        noise_scale=0.0, noise_scale_duration=0.0, speaking_rate=8.0,
    )  # fmt: skip
    module = hf.VitsModel(config).eval()
    vits.export(module, tmp_path / "model.fb", max_tokens=40, max_frames=39)
    model = load(tmp_path / "model.fb", subgroup_size=0)
    case = Case(lambda speak, ids: speak(ids).waveform, layers=[module])
    for tokens in (4, 11):
        assert_close(model, case, torch.randint(config.vocab_size, (1, tokens)))
    with pytest.raises(vkc.Error, match="bounds of 2 to 39"):
        model(torch.randint(config.vocab_size, (1, 40)))
