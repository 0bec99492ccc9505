"""The encoders of images and sound that llama.cpp takes as --mmproj, in f16. Each feeds the small gemma3."""

from collections.abc import Callable, Iterator
from functools import partial

from gguf import GGMLQuantizationType as Format
from model_families import Shapes
from model_shapes import MODELS, QKV, Metadata
from model_tensors import encoder_layer
from random_weights import Tensor, bias, gain, matrix

Encoder = tuple[Metadata, list[Tensor]]

TEXT_MODEL = "gemma3"
TEXT_WIDTH = MODELS[TEXT_MODEL].width


def transformer_metadata(medium: str, layers: int, heads: int, width: int, hidden: int) -> Metadata:
    return {
        f"clip.has_{medium}_encoder": True,
        f"clip.{medium}.block_count": layers,
        f"clip.{medium}.embedding_length": width,
        f"clip.{medium}.feed_forward_length": hidden,
        f"clip.{medium}.projection_dim": TEXT_WIDTH,
        f"clip.{medium}.attention.head_count": heads,
        f"clip.{medium}.attention.layer_norm_epsilon": 1e-6,
    }


def transformer(prefix: str, layers: int, width: int, hidden: int, positions: int) -> Iterator[Tensor]:
    yield Tensor(f"{prefix}.position_embd.weight", (positions, width))
    yield from (gain(f"{prefix}.post_ln", width), bias(f"{prefix}.post_ln", width))
    shapes: Shapes = dict.fromkeys((*QKV, "attn_out"), (width, width))
    shapes |= {"ffn_up": (hidden, width), "ffn_down": (width, hidden)}
    for layer in range(layers):
        yield from encoder_layer(f"{prefix}.blk.{layer}.", shapes, Format.F16, ("ln1", "ln2"), width)


def siglip(layers: int, heads: int, hidden: int, image: int) -> Encoder:
    width, patch = heads * 72, 14
    metadata: Metadata = {
        **transformer_metadata("vision", layers, heads, width, hidden),
        "clip.projector_type": "gemma3",
        "clip.use_gelu": True,
        "clip.vision.image_size": image,
        "clip.vision.patch_size": patch,
        "clip.vision.image_mean": [0.5] * 3,
        "clip.vision.image_std": [0.5] * 3,
    }
    return metadata, [
        Tensor("v.patch_embd.weight", (width, 3, patch, patch), deviation=(3 * patch * patch) ** -0.5),
        bias("v.patch_embd", width),
        gain("mm.soft_emb_norm", width),
        matrix("mm.input_projection", (width, TEXT_WIDTH), Format.F16),
        *transformer("v", layers, width, hidden, (image // patch) ** 2),
    ]


def whisper(layers: int, heads: int) -> Encoder:
    width, mels = heads * 64, 128
    metadata: Metadata = {
        **transformer_metadata("audio", layers, heads, width, 4 * width),
        "clip.projector_type": "qwen2a",
        "clip.audio.num_mel_bins": mels,
    }
    tensors = [matrix("mm.a.fc", (TEXT_WIDTH, width), Format.F16), bias("mm.a.fc", TEXT_WIDTH)]
    for number, channels in ((1, mels), (2, width)):
        tensors.append(Tensor(f"a.conv1d.{number}.weight", (width, channels, 3), Format.F16, (3 * channels) ** -0.5))
        tensors.append(Tensor(f"a.conv1d.{number}.bias", (width, 1)))
    tensors += [each for each in transformer("a", layers, width, 4 * width, 1500) if "attn_k.bias" not in each.name]
    return metadata, tensors


ENCODERS: dict[str, Callable[[], Encoder]] = {
    "siglip-400m": partial(siglip, layers=27, heads=16, hidden=4304, image=896),
    "whisper-large": partial(whisper, layers=32, heads=20),
    # As in the real one, the hidden rows are no multiple of 32.
    "vision": partial(siglip, layers=2, heads=4, hidden=592, image=168),
}
