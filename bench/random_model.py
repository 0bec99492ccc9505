#!/usr/bin/env python3
"""Writes a GGUF model with random weights that llama.cpp can run. Needs the gguf and numpy packages.

llama-3-8b has that model's shape, for timing. The others are a few megabytes each and have the operations of their
family, for comparing one backend's logits with another's. vision is an encoder for gemma3, to be given as --mmproj.
"""

import argparse
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from random_weights import RandomWeights, Tensor, bias, gain, matrix

import gguf
from gguf import GGMLQuantizationType as Format

Metadata = Mapping[str, bool | int | float | str | list[float]]


@dataclass(frozen=True)
class Model:
    architecture: str
    heads: int
    kv_heads: int
    head_size: int
    layers: int = 3
    width: int = 512
    hidden: int = 768
    vocabulary: int = 1024
    experts: int = 0
    experts_used: int = 0
    expert_format: Format | None = None
    tied_output: bool = False
    rope_factors: bool = False
    sinks: bool = False
    biased: tuple[str, ...] = ()
    norms: tuple[str, ...] = ("attn_norm", "ffn_norm")
    head_norms: bool = False
    metadata: Metadata = field(default_factory=dict)


QKV = ("attn_q", "attn_k", "attn_v")
EXPERT_MATRICES = ("ffn_gate_inp", "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps")
GEMMA_NORMS = ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
# Short enough that a prompt of a hundred tokens passes them.
WINDOW: Metadata = {"attention.sliding_window": 32}
YARN: Metadata = {"rope.scaling.type": "yarn", "rope.scaling.factor": 8.0, "rope.scaling.original_context_length": 1024}
SOFT_CAPS: Metadata = {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 30.0}

MODELS = {
    "llama-3-8b": Model("llama", 32, 8, 128, layers=32, width=4096, hidden=14336, vocabulary=128256),
    "llama": Model("llama", 8, 2, 64, rope_factors=True),
    "mistral": Model("mistral3", 8, 2, 128, metadata=YARN),
    "qwen2": Model("qwen2", 4, 2, 128, biased=QKV),
    "qwen3": Model("qwen3", 10, 2, 128, head_norms=True, tied_output=True),
    "gemma2": Model("gemma2", 4, 2, 256, norms=GEMMA_NORMS, tied_output=True, metadata={**WINDOW, **SOFT_CAPS}),
    # Every sixth layer sees the whole context.
    "gemma3": Model(
        "gemma3", 4, 1, 256, layers=6, norms=GEMMA_NORMS, head_norms=True, tied_output=True, metadata=WINDOW
    ),
    "qwen3-moe": Model("qwen3moe", 8, 1, 128, hidden=256, experts=32, experts_used=8, head_norms=True),
    # As in the real model, the rows of the experts' last matrix are no multiple of 256.
    "gpt-oss": Model(
        "gpt-oss",
        8,
        1,
        64,
        hidden=320,
        experts=16,
        experts_used=4,
        expert_format=Format.MXFP4,
        sinks=True,
        biased=(*QKV, "attn_output", *EXPERT_MATRICES),
        norms=("attn_norm", "post_attention_norm"),
        metadata={**WINDOW, **YARN},
    ),
}


@dataclass(frozen=True)
class Mix:
    """The formats that llama-quantize gives to the matrices of a file of this name."""

    file_type: gguf.LlamaFileType
    most: Format
    sensitive: Format
    output: Format


MIXES = {
    "Q4_K_M": Mix(gguf.LlamaFileType.MOSTLY_Q4_K_M, Format.Q4_K, Format.Q6_K, Format.Q6_K),
    "Q4_0": Mix(gguf.LlamaFileType.MOSTLY_Q4_0, Format.Q4_0, Format.Q4_0, Format.Q6_K),
    "Q8_0": Mix(gguf.LlamaFileType.MOSTLY_Q8_0, Format.Q8_0, Format.Q8_0, Format.Q8_0),
    "F16": Mix(gguf.LlamaFileType.MOSTLY_F16, Format.F16, Format.F16, Format.F16),
}


def is_sensitive(layer: int, layers: int) -> bool:
    """The first and the last eighth of the layers, and every third one between them."""
    return not layers // 8 <= layer < 7 * layers // 8 or (layer - layers // 8) % 3 == 2


def layer_tensors(model: Model, mix: Mix, layer: int) -> Iterator[Tensor]:
    prefix = f"blk.{layer}."
    width, hidden, experts = model.width, model.hidden, model.experts
    queries, keys = model.heads * model.head_size, model.kv_heads * model.head_size
    finer = mix.sensitive if is_sensitive(layer, model.layers) else mix.most
    matrices: dict[str, tuple[tuple[int, ...], Format]] = {
        "attn_q": ((queries, width), mix.most),
        "attn_k": ((keys, width), mix.most),
        "attn_v": ((keys, width), finer),
        "attn_output": ((width, queries), mix.most),
    }
    if experts:
        matrices["ffn_gate_inp"] = ((experts, width), Format.F32)
        matrices["ffn_gate_exps"] = matrices["ffn_up_exps"] = (
            (experts, hidden, width),
            model.expert_format or mix.most,
        )
        matrices["ffn_down_exps"] = ((experts, width, hidden), model.expert_format or finer)
    else:
        matrices["ffn_gate"] = matrices["ffn_up"] = ((hidden, width), mix.most)
        matrices["ffn_down"] = ((width, hidden), finer)

    for name, (shape, format) in matrices.items():
        yield matrix(prefix + name, shape, format)
        if name in model.biased:
            yield bias(prefix + name, *shape[:-1])
    yield from (gain(prefix + name, width) for name in model.norms)
    if model.head_norms:
        yield from (gain(prefix + name, model.head_size) for name in ("attn_q_norm", "attn_k_norm"))
    if model.sinks:
        yield Tensor(prefix + "attn_sinks.weight", (model.heads,), deviation=1.0, mean=2.0)


def model_tensors(model: Model, mix: Mix) -> Iterator[Tensor]:
    table = (model.vocabulary, model.width)
    if model.tied_output:
        yield matrix("token_embd", table, mix.output)
    else:
        yield Tensor("token_embd.weight", table, mix.most, deviation=1.0)
        yield matrix("output", table, mix.output)
    yield gain("output_norm", model.width)
    if model.rope_factors:
        yield Tensor("rope_freqs.weight", (model.head_size // 2,), deviation=0.5, mean=4.0)
    for layer in range(model.layers):
        yield from layer_tensors(model, mix, layer)


def model_metadata(model: Model) -> Metadata:
    values = {
        "context_length": 8192,
        "block_count": model.layers,
        "embedding_length": model.width,
        "feed_forward_length": model.hidden,
        "attention.head_count": model.heads,
        "attention.head_count_kv": model.kv_heads,
        "attention.key_length": model.head_size,
        "attention.value_length": model.head_size,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": 500000.0,
        **model.metadata,
    }
    if model.experts:
        values["expert_count"] = model.experts
        values["expert_used_count"] = model.experts_used
        values["expert_feed_forward_length"] = model.hidden
    return {f"{model.architecture}.{key}": value for key, value in values.items()}


def add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    """A token for each byte, so that any text can be read, and made-up words for the rest."""
    kinds = {"<unk>": gguf.TokenType.UNKNOWN, "<s>": gguf.TokenType.CONTROL, "</s>": gguf.TokenType.CONTROL}
    kinds |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    kinds |= {f"\u2581w{index}": gguf.TokenType.NORMAL for index in range(len(kinds), size)}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(kinds))
    writer.add_token_types(list(kinds.values()))
    writer.add_token_scores([0.0] * size)


def vision_encoder(text_width: int) -> tuple[Metadata, list[Tensor]]:
    """A SigLIP encoder in f16, with the real one's heads of 72 and, as there, hidden rows of no multiple of 32."""
    heads, width, hidden, layers, image, patch = 4, 288, 592, 2, 168, 14
    metadata: Metadata = {
        "clip.has_vision_encoder": True,
        "clip.projector_type": "gemma3",
        "clip.use_gelu": True,
        "clip.vision.image_size": image,
        "clip.vision.patch_size": patch,
        "clip.vision.image_mean": [0.5] * 3,
        "clip.vision.image_std": [0.5] * 3,
        "clip.vision.block_count": layers,
        "clip.vision.embedding_length": width,
        "clip.vision.feed_forward_length": hidden,
        "clip.vision.projection_dim": text_width,
        "clip.vision.attention.head_count": heads,
        "clip.vision.attention.layer_norm_epsilon": 1e-6,
    }
    tensors = [
        Tensor("v.patch_embd.weight", (width, 3, patch, patch), deviation=(3 * patch * patch) ** -0.5),
        bias("v.patch_embd", width),
        Tensor("v.position_embd.weight", ((image // patch) ** 2, width)),
        gain("v.post_ln", width),
        bias("v.post_ln", width),
        gain("mm.soft_emb_norm", width),
        matrix("mm.input_projection", (width, text_width), Format.F16),
    ]
    shapes = dict.fromkeys((*QKV, "attn_out"), (width, width)) | {
        "ffn_up": (hidden, width),
        "ffn_down": (width, hidden),
    }
    for prefix in (f"v.blk.{layer}." for layer in range(layers)):
        for name, shape in shapes.items():
            tensors += [matrix(prefix + name, shape, Format.F16), bias(prefix + name, shape[0])]
        for name in ("ln1", "ln2"):
            tensors += [gain(prefix + name, width), bias(prefix + name, width)]
    return metadata, tensors


def write(writer: gguf.GGUFWriter, metadata: Metadata, tensors: list[Tensor], seed: int) -> None:
    for key, value in metadata.items():
        # llama.cpp wants its counts unsigned.
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, kind)
    for tensor in tensors:
        writer.add_tensor_info(tensor.name, tensor.byte_shape, np.dtype(np.uint8), tensor.size, tensor.format)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    weights = RandomWeights(seed)
    for tensor in tensors:
        writer.write_tensor_data(weights.bytes_of(tensor))
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=str.lower, choices=[*MODELS, "vision"])
    parser.add_argument("output", type=Path, help="the file to write; it must not exist")
    parser.add_argument("--format", type=str.upper, choices=MIXES, default="Q4_K_M", help="vision is always F16")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.seed < 0:
        parser.error("--seed must not be negative")

    if arguments.model == "vision":
        writer = gguf.GGUFWriter(arguments.output, "clip")
        metadata, tensors = vision_encoder(MODELS["gemma3"].width)
    else:
        model, mix = MODELS[arguments.model], MIXES[arguments.format]
        writer = gguf.GGUFWriter(arguments.output, model.architecture)
        writer.add_file_type(mix.file_type)
        add_vocabulary(writer, model.vocabulary)
        metadata, tensors = model_metadata(model), list(model_tensors(model, mix))
    writer.add_name(f"{arguments.model} with random weights")

    try:
        arguments.output.touch(exist_ok=False)
    except OSError as error:
        parser.exit(1, f"cannot create {arguments.output}: {error.strerror}; name a new file in a writable folder\n")
    try:
        write(writer, metadata, tensors, arguments.seed)
    except OSError as error:
        arguments.output.unlink()
        parser.exit(1, f"cannot write {arguments.output}: {error}; it needs {sum(t.size for t in tensors):,} bytes\n")


if __name__ == "__main__":
    main()
