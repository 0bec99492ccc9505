"""The models that random_model.py writes, and the formats that their matrices get."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import gguf
from gguf import GGMLQuantizationType as Format

Metadata = Mapping[str, bool | int | float | str | list[float] | list[int] | list[bool]]


@dataclass(frozen=True)
class DeltaNet:
    """Stands in for attention in three layers of four."""

    key_heads: int
    value_heads: int
    head_size: int = 128
    convolution: int = 4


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
    shared_hidden: int = 0  # of a network that every token takes beside its experts
    expert_format: Format | None = None
    tied_output: bool = False
    rope_factors: bool = False
    sinks: bool = False
    biased: tuple[str, ...] = ()
    norms: tuple[str, ...] = ("attn_norm", "ffn_norm")
    head_norms: bool = False
    delta_net: DeltaNet | None = None
    metadata: Metadata = field(default_factory=dict)


QKV = ("attn_q", "attn_k", "attn_v")
EXPERT_MATRICES = ("ffn_gate_inp", "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps")
GEMMA_NORMS = ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
# Short enough that a prompt of a hundred tokens passes them.
WINDOW: Metadata = {"attention.sliding_window": 32}
YARN: Metadata = {"rope.scaling.type": "yarn", "rope.scaling.factor": 8.0, "rope.scaling.original_context_length": 1024}
SOFT_CAPS: Metadata = {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 30.0}
ROUTER: Metadata = {"expert_gating_func": 2, "expert_weights_norm": True, "expert_weights_scale": 1.8}  # by sigmoid
SECTIONS: Metadata = {"rope.dimension_count": 64, "rope.dimension_sections": [11, 11, 10, 0]}

# A few megabytes each, with the operations of their family.
SMALL = {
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
    "qwen35": Model(
        "qwen35",
        4,
        2,
        256,
        layers=4,
        norms=("attn_norm", "post_attention_norm"),
        head_norms=True,
        delta_net=DeltaNet(2, 4),
        metadata=SECTIONS,
    ),
    "gemma4": Model(
        "gemma4",
        4,
        2,
        256,
        layers=6,
        hidden=192,
        experts=16,
        experts_used=4,
        shared_hidden=320,
        norms=GEMMA_NORMS,
        tied_output=True,
        metadata=WINDOW,
    ),
    "deepseek2": Model("deepseek2", 5, 1, 256, hidden=256, experts=16, experts_used=4, metadata=ROUTER),
    "nemotron": Model(
        "nemotron_h_moe",
        8,
        2,
        128,
        layers=7,
        hidden=320,
        experts=16,
        experts_used=3,
        shared_hidden=640,
        metadata=ROUTER,
    ),
}
SMALL["qwen35-moe"] = replace(
    SMALL["qwen35"], architecture="qwen35moe", hidden=256, experts=16, experts_used=8, shared_hidden=256
)


def sized(family: str, layers: int, width: int, hidden: int, heads: tuple[int, int, int], vocabulary: int) -> Model:
    """A small model grown to a real one. The heads are those of the queries, those of the keys, and their size."""
    model = replace(SMALL[family], layers=layers, width=width, hidden=hidden, vocabulary=vocabulary)
    return replace(model, heads=heads[0], kv_heads=heads[1], head_size=heads[2], rope_factors=False)


REAL = {
    "llama-3-8b": sized("llama", 32, 4096, 14336, (32, 8, 128), 128256),
    "llama-3.2-1b": replace(sized("llama", 16, 2048, 8192, (32, 8, 64), 128256), tied_output=True),
    "gemma-3-12b": replace(
        sized("gemma3", 48, 3840, 15360, (16, 8, 256), 262208), metadata={"attention.sliding_window": 1024}
    ),
    "qwen3-30b-a3b": replace(sized("qwen3-moe", 48, 2048, 768, (32, 4, 128), 151936), experts=128),
    "gpt-oss-20b": replace(
        sized("gpt-oss", 24, 2880, 2880, (64, 8, 64), 201088),
        experts=32,
        metadata={**YARN, "attention.sliding_window": 128},
    ),
    "qwen3.5-9b": replace(sized("qwen35", 32, 4096, 12288, (16, 4, 256), 248320), delta_net=DeltaNet(16, 32)),
    "qwen3.5-35b-a3b": replace(
        sized("qwen35-moe", 40, 2048, 512, (16, 2, 256), 248320),
        delta_net=DeltaNet(16, 32),
        experts=256,
        shared_hidden=512,
    ),
    "gemma-4-26b-a4b": replace(
        sized("gemma4", 30, 2816, 704, (16, 8, 256), 262144),
        experts=128,
        experts_used=8,
        shared_hidden=2112,
        metadata={"attention.sliding_window": 1024, "final_logit_softcapping": 30.0},
    ),
    "glm-4.7-flash": replace(sized("deepseek2", 47, 2048, 1536, (20, 1, 256), 154880), experts=64),
    "nemotron-3-nano": replace(
        sized("nemotron", 52, 2688, 1856, (32, 2, 128), 131072), experts=128, experts_used=6, shared_hidden=3712
    ),
    "minilm": Model("bert", 12, 12, 32, layers=6, width=384, hidden=1536, vocabulary=30522),
}
MODELS = REAL | SMALL


@dataclass(frozen=True)
class Mix:
    """The formats that llama-quantize gives to the matrices of a file of this name."""

    file_type: gguf.LlamaFileType
    most: Format
    sensitive: Format
    output: Format

    def format_of(self, name: str, layer: int, layers: int) -> Format:
        first_eighth, last_eighth = layer < layers // 8, layer >= 7 * layers // 8
        if self.most == Format.IQ3_S:
            finer = name in ("attn_v", "attn_output") or (name.startswith("ffn_down") and first_eighth)
        elif self.most == Format.IQ2_XS:
            if name.startswith("ffn_down") and first_eighth:
                return Format.Q2_K
            finer = name == "attn_v"
        else:
            in_finer_layer = first_eighth or last_eighth or (layer - layers // 8) % 3 == 2
            finer = in_finer_layer and name.startswith(("attn_v", "attn_qkv", "ffn_down"))
        return self.sensitive if finer else self.most


class Motley(Mix):
    """No two matrices of a layer have one format, and each layer differs from the next."""

    def format_of(self, name: str, layer: int, layers: int) -> Format:
        formats = ["IQ3_S", "Q4_K", "IQ2_XS", "Q5_K", "IQ3_XXS", "Q3_K", "IQ2_S"]
        formats += ["IQ4_XS", "Q2_K", "Q6_K", "IQ2_XXS", "Q4_0", "IQ1_S", "Q8_0"]
        matrices = (*QKV, "attn_output", "ffn_gate", "ffn_up", "ffn_down")
        place = next((i for i, known in enumerate(matrices) if name.startswith(known)), len(matrices))
        return Format[formats[(place + 3 * layer) % len(formats)]]


MIXES = {
    "Q4_K_M": Mix(gguf.LlamaFileType.MOSTLY_Q4_K_M, Format.Q4_K, Format.Q6_K, Format.Q6_K),
    "IQ3_M": Mix(gguf.LlamaFileType.MOSTLY_IQ3_M, Format.IQ3_S, Format.Q4_K, Format.Q6_K),
    "IQ2_XS": Mix(gguf.LlamaFileType.MOSTLY_IQ2_XS, Format.IQ2_XS, Format.Q4_K, Format.Q5_K),
    "MOTLEY": Motley(gguf.LlamaFileType.MOSTLY_IQ3_M, Format.IQ3_S, Format.Q4_K, Format.Q6_K),
    "Q4_0": Mix(gguf.LlamaFileType.MOSTLY_Q4_0, Format.Q4_0, Format.Q4_0, Format.Q6_K),
    "Q8_0": Mix(gguf.LlamaFileType.MOSTLY_Q8_0, Format.Q8_0, Format.Q8_0, Format.Q8_0),
    "F16": Mix(gguf.LlamaFileType.MOSTLY_F16, Format.F16, Format.F16, Format.F16),
}
