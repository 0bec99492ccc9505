"""The layers of the architectures that are not attention and then one feed-forward network."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gguf import GGMLQuantizationType as Format
from model_shapes import Metadata, Mix, Model
from random_weights import Tensor, bias, gain, matrix

Shapes = dict[str, tuple[int, ...]]

NEMOTRON_LAYERS = "MEMEM*EMEMEM*EMEMEM*EMEMEM*EMEMEM*EMEMEMEM*EMEMEMEME"  # Mamba, experts and attention
GEMMA_GLOBAL_HEAD = 512
LATENT, ROTATED = 512, 64
MAMBA_HEAD, MAMBA_STATE, MAMBA_GROUP = 64, 128, 8  # the last is of heads


@dataclass(frozen=True)
class Layer:
    model: Model
    mix: Mix
    number: int

    def name(self, part: str) -> str:
        return f"blk.{self.number}.{part}"

    def matrices(self, shapes: Shapes) -> Iterator[Tensor]:
        for name, shape in shapes.items():
            format = Format.F32 if name == "ffn_gate_inp" else self.mix.format_of(name, self.number, self.model.layers)
            yield matrix(self.name(name), shape, format)

    def gains(self, length: int, *names: str) -> Iterator[Tensor]:
        return (gain(self.name(name), length) for name in names)


def network(width: int, hidden: int, suffix: str = "", experts: tuple[int, ...] = (), gated: bool = True) -> Shapes:
    ups = ("ffn_gate", "ffn_up") if gated else ("ffn_up",)
    return {name + suffix: (*experts, hidden, width) for name in ups} | {f"ffn_down{suffix}": (*experts, width, hidden)}


def gemma4_is_global(layer: int) -> bool:
    return layer % 6 == 5


def gemma4_kv_heads(model: Model, layer: int) -> int:
    return max(model.kv_heads // 4, 1) if gemma4_is_global(layer) else model.kv_heads


def gemma4_layer(layer: Layer) -> Iterator[Tensor]:
    """Beside the experts there is a dense network. A global layer makes its values of its keys."""
    model, width = layer.model, layer.model.width
    size = GEMMA_GLOBAL_HEAD if gemma4_is_global(layer.number) else model.head_size
    queries, keys = model.heads * size, gemma4_kv_heads(model, layer.number) * size
    shapes: Shapes = {"attn_q": (queries, width), "attn_k": (keys, width), "attn_output": (width, queries)}
    if not gemma4_is_global(layer.number):
        shapes["attn_v"] = (keys, width)
    shapes |= network(width, model.shared_hidden) | {"ffn_gate_inp": (model.experts, width)}
    shapes["ffn_gate_up_exps"] = (model.experts, 2 * model.hidden, width)
    shapes["ffn_down_exps"] = (model.experts, width, model.hidden)
    yield from layer.matrices(shapes)
    yield from layer.gains(width, *model.norms, "pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2")
    # These stand in for the scale that its attention does not have.
    yield from (Tensor(layer.name(f"attn_{part}_norm.weight"), (size,), Format.F32, 0.02, size**-0.25) for part in "qk")
    yield from layer.gains(1, "layer_output_scale")
    yield Tensor(layer.name("ffn_gate_inp.scale"), (width,), mean=width**0.5)
    yield Tensor(layer.name("ffn_down_exps.scale"), (model.experts,), mean=1.0)
    if layer.number == 5:
        yield Tensor("rope_freqs.weight", (size // 2,), deviation=0.5, mean=4.0)


def gemma4_metadata(model: Model) -> Metadata:
    layers = range(model.layers)
    return {
        "feed_forward_length": model.shared_hidden,
        "embedding_length_per_layer_input": 0,
        "attention.head_count_kv": [gemma4_kv_heads(model, layer) for layer in layers],
        "attention.sliding_window_pattern": [not gemma4_is_global(layer) for layer in layers],
        **dict.fromkeys(("attention.key_length", "attention.value_length", "rope.dimension_count"), GEMMA_GLOBAL_HEAD),
        **dict.fromkeys(
            ("attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"), model.head_size
        ),
    }


def latent_layer(layer: Layer) -> Iterator[Tensor]:
    """The first layer is dense."""
    model, width, heads, size = layer.model, layer.model.width, layer.model.heads, layer.model.head_size
    rank = 3 * width // 8
    shapes: Shapes = {
        "attn_q_a": (rank, width),
        "attn_q_b": (heads * size, rank),
        "attn_kv_a_mqa": (LATENT + ROTATED, width),
        "attn_k_b": (heads, LATENT, size - ROTATED),
        "attn_v_b": (heads, size, LATENT),
        "attn_output": (width, heads * size),
    }
    if layer.number == 0:
        shapes |= network(width, 5 * width)
    else:
        shapes |= network(width, model.hidden, "_exps", (model.experts,)) | network(width, model.hidden, "_shexp")
        shapes["ffn_gate_inp"] = (model.experts, width)
        yield bias(layer.name("exp_probs_b"), model.experts)
    yield from layer.matrices(shapes)
    yield from layer.gains(width, *model.norms)
    yield from (*layer.gains(rank, "attn_q_a_norm"), *layer.gains(LATENT, "attn_kv_a_norm"))


def latent_metadata(model: Model) -> Metadata:
    return {
        "feed_forward_length": 5 * model.width,
        "leading_dense_block_count": 1,
        "expert_shared_count": 1,
        "attention.q_lora_rank": 3 * model.width // 8,
        "attention.kv_lora_rank": LATENT,
        "attention.key_length": LATENT + ROTATED,
        "attention.value_length": LATENT,
        "attention.key_length_mla": model.head_size,
        "attention.value_length_mla": model.head_size,
        "rope.dimension_count": ROTATED,
    }


def nemotron_kinds(model: Model) -> list[str]:
    return [NEMOTRON_LAYERS[layer % len(NEMOTRON_LAYERS)] for layer in range(model.layers)]


def mamba_sizes(model: Model) -> tuple[int, int, int]:
    """Its heads, their groups, and its width."""
    heads = 2 * model.heads
    return heads, heads // MAMBA_GROUP, heads * MAMBA_HEAD


def nemotron_layer(layer: Layer) -> Iterator[Tensor]:
    model, width = layer.model, layer.model.width
    kind = nemotron_kinds(model)[layer.number]
    yield from layer.gains(width, "attn_norm")
    if kind == "*":
        queries, keys = model.heads * model.head_size, model.kv_heads * model.head_size
        yield from layer.matrices({"attn_q": (queries, width), "attn_output": (width, queries)})
        yield from layer.matrices({"attn_k": (keys, width), "attn_v": (keys, width)})
    elif kind == "E":
        yield from layer.matrices(network(width, model.hidden, "_exps", (model.experts,), gated=False))
        yield from layer.matrices(network(width, model.shared_hidden, "_shexp", gated=False))
        yield from layer.matrices({"ffn_gate_inp": (model.experts, width)})
        yield bias(layer.name("exp_probs_b"), model.experts)
    else:
        heads, groups, inner = mamba_sizes(model)
        channels = inner + 2 * groups * MAMBA_STATE
        yield from layer.matrices({"ssm_in": (inner + channels + heads, width), "ssm_out": (width, inner)})
        yield matrix(layer.name("ssm_conv1d"), (channels, 4), Format.F32)
        yield from (bias(layer.name("ssm_conv1d"), channels), bias(layer.name("ssm_dt"), heads))
        yield Tensor(layer.name("ssm_a"), (heads, 1), mean=-1.0)
        yield Tensor(layer.name("ssm_d"), (heads, 1), mean=1.0)
        yield Tensor(layer.name("ssm_norm.weight"), (groups, inner // groups), mean=1.0)


def nemotron_metadata(model: Model) -> Metadata:
    heads, groups, inner = mamba_sizes(model)
    return {
        "feed_forward_length": [model.hidden if kind == "E" else 0 for kind in nemotron_kinds(model)],
        "attention.head_count_kv": [model.kv_heads if kind == "*" else 0 for kind in nemotron_kinds(model)],
        "attention.layer_norm_epsilon": 1e-5,
        "ssm.conv_kernel": 4,
        "ssm.inner_size": inner,
        "ssm.state_size": MAMBA_STATE,
        "ssm.time_step_rank": heads,
        "ssm.group_count": groups,
    }


FAMILIES: dict[str, tuple[Callable[[Layer], Iterator[Tensor]], Callable[[Model], Metadata]]] = {
    "gemma4": (gemma4_layer, gemma4_metadata),
    "deepseek2": (latent_layer, latent_metadata),
    "nemotron_h_moe": (nemotron_layer, nemotron_metadata),
}
