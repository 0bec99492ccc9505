"""The tensors and the metadata that llama.cpp expects of each architecture."""

from collections.abc import Iterator
from dataclasses import replace

from gguf import GGMLQuantizationType as Format
from model_families import FAMILIES, Layer, Shapes, network
from model_shapes import DeltaNet, Metadata, Mix, Model
from random_weights import Tensor, bias, gain, matrix

ENCODER_CONTEXT = 512


def attention_matrices(model: Model) -> Shapes:
    queries, keys = model.heads * model.head_size, model.kv_heads * model.head_size
    return {
        # Beside a delta net, each head of the queries comes with a gate.
        "attn_q": (queries * (2 if model.delta_net else 1), model.width),
        "attn_k": (keys, model.width),
        "attn_v": (keys, model.width),
        "attn_output": (model.width, queries),
    }


def delta_net_matrices(net: DeltaNet, width: int) -> Shapes:
    values = net.value_heads * net.head_size
    return {
        "attn_qkv": (2 * net.key_heads * net.head_size + values, width),
        "attn_gate": (values, width),
        "ssm_beta": (net.value_heads, width),
        "ssm_alpha": (net.value_heads, width),
        "ssm_out": (width, values),
    }


def delta_net_vectors(net: DeltaNet, prefix: str) -> Iterator[Tensor]:
    channels = (2 * net.key_heads + net.value_heads) * net.head_size
    yield matrix(prefix + "ssm_conv1d", (channels, net.convolution), Format.F32)
    yield bias(prefix + "ssm_dt", net.value_heads)
    yield Tensor(prefix + "ssm_a", (net.value_heads,), mean=-1.0)  # the state must decay
    yield gain(prefix + "ssm_norm", net.head_size)


def feed_forward_matrices(model: Model) -> Shapes:
    up, down = (model.hidden, model.width), (model.width, model.hidden)
    if not model.experts:
        return {"ffn_gate": up, "ffn_up": up, "ffn_down": down}
    return {
        "ffn_gate_inp": (model.experts, model.width),
        "ffn_up_exps": (model.experts, *up),
        "ffn_gate_exps": (model.experts, *up),
        "ffn_down_exps": (model.experts, *down),
    } | (network(model.width, model.shared_hidden, "_shexp") if model.shared_hidden else {})


def layer_tensors(model: Model, mix: Mix, layer: int) -> Iterator[Tensor]:
    if model.architecture in FAMILIES:
        yield from FAMILIES[model.architecture][0](Layer(model, mix, layer))
        return
    prefix = f"blk.{layer}."
    net = model.delta_net if layer % 4 != 3 else None
    mixer = delta_net_matrices(net, model.width) if net else attention_matrices(model)
    for name, shape in (mixer | feed_forward_matrices(model)).items():
        format = Format.F32 if name == "ffn_gate_inp" else mix.format_of(name, layer, model.layers)
        if name.endswith("_exps") and model.expert_format:
            format = model.expert_format
        yield matrix(prefix + name, shape, format)
        if name in model.biased:
            yield bias(prefix + name, *shape[:-1])
    yield from (gain(prefix + name, model.width) for name in model.norms)
    if net:
        yield from delta_net_vectors(net, prefix)
    elif model.head_norms:
        yield from (gain(prefix + name, model.head_size) for name in ("attn_q_norm", "attn_k_norm"))
    if model.shared_hidden:
        yield matrix(prefix + "ffn_gate_inp_shexp", (model.width,), Format.F32)
    if model.sinks:
        yield Tensor(prefix + "attn_sinks.weight", (model.heads,), deviation=1.0, mean=2.0)


def encoder_layer(prefix: str, shapes: Shapes, format: Format, norms: tuple[str, str], width: int) -> Iterator[Tensor]:
    """Every matrix and every norm has a bias."""
    for name, shape in shapes.items():
        yield from (matrix(prefix + name, shape, format), bias(prefix + name, shape[0]))
    for name in norms:
        yield from (gain(prefix + name, width), bias(prefix + name, width))


def bert_tensors(model: Model, mix: Mix) -> Iterator[Tensor]:
    width = model.width
    yield matrix("token_embd", (model.vocabulary, width), mix.most)
    yield Tensor("token_types.weight", (2, width))
    yield Tensor("position_embd.weight", (ENCODER_CONTEXT, width))
    yield from (gain("token_embd_norm", width), bias("token_embd_norm", width))
    shapes = attention_matrices(model) | {"ffn_up": (model.hidden, width), "ffn_down": (width, model.hidden)}
    for layer in range(model.layers):
        yield from encoder_layer(f"blk.{layer}.", shapes, mix.most, ("attn_output_norm", "layer_output_norm"), width)


def model_tensors(model: Model, mix: Mix) -> Iterator[Tensor]:
    if model.architecture == "bert":
        yield from bert_tensors(model, mix)
        return
    table = (model.vocabulary, model.width)
    if model.tied_output:
        yield matrix("token_embd", table, mix.output)
    else:
        yield replace(matrix("token_embd", table, mix.most), deviation=1.0)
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
    if model.shared_hidden:
        values["expert_shared_feed_forward_length"] = model.shared_hidden
    if model.architecture in FAMILIES:
        values |= FAMILIES[model.architecture][1](model)
    if net := model.delta_net:
        values["ssm.conv_kernel"] = net.convolution
        values["ssm.inner_size"] = net.value_heads * net.head_size
        values["ssm.state_size"] = net.head_size
        values["ssm.time_step_rank"] = net.value_heads
        values["ssm.group_count"] = net.key_heads
    general = {}
    if model.architecture == "bert":
        values |= {"context_length": ENCODER_CONTEXT, "attention.layer_norm_epsilon": 1e-12}
        values |= {"attention.causal": False, "pooling_type": 1}
        general["tokenizer.ggml.token_type_count"] = 2
    return {f"{model.architecture}.{key}": value for key, value in values.items()} | general
