#!/usr/bin/env python3
"""Writes a GGUF model with random weights that llama.cpp can run. Needs the gguf and numpy packages.

The models up to minilm have the shapes of real ones, for timing. The others are a few megabytes each and have the
operations of their family, for comparing one backend's logits with another's. siglip-400m, whisper-large and the small
vision are encoders for gemma3, to be given as --mmproj.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Format
from model_encoders import ENCODERS
from model_shapes import MIXES, MODELS, Metadata
from model_tensors import model_metadata, model_tensors
from random_weights import RandomWeights, Tensor

BYTE_TOKENS = 256 + 3  # with the three special ones


def add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    """A token for each byte, so that any text can be read, and made-up words for the rest."""
    kinds = {"<unk>": gguf.TokenType.UNKNOWN, "<s>": gguf.TokenType.CONTROL, "</s>": gguf.TokenType.CONTROL}
    kinds |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    kinds |= {f"\u2581w{index}": gguf.TokenType.NORMAL for index in range(len(kinds), size)}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(kinds))
    writer.add_token_types(list(kinds.values()))
    writer.add_token_scores([0.0] * size)


def lora_of(tensors: list[Tensor], rank: int) -> list[Tensor]:
    """For each matrix of each layer, but for experts. It changes a product by about half."""
    halves = []
    for tensor in tensors:
        if tensor.name.startswith("blk.") and len(tensor.shape) == 2 and tensor.format != Format.F32:
            rows, columns = tensor.shape
            halves.append(Tensor(f"{tensor.name}.lora_a", (rank, columns), Format.F16, columns**-0.5))
            halves.append(Tensor(f"{tensor.name}.lora_b", (rows, rank), Format.F16, rank**-0.5))
    return halves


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
    parser.add_argument("model", type=str.lower, choices=[*MODELS, *ENCODERS])
    parser.add_argument("output", type=Path, help="the file to write; it must not exist")
    parser.add_argument("--format", type=str.upper, choices=MIXES, default="Q4_K_M", help="an encoder is always F16")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--layers", type=int, help="instead of the model's own number")
    parser.add_argument("--vocabulary", type=int, help="likewise")
    parser.add_argument("--lora", type=int, metavar="RANK", help="write a LoRA for the model, and not the model")
    arguments = parser.parse_args()
    if arguments.lora is not None and (arguments.lora < 1 or arguments.model in ENCODERS):
        parser.error("--lora must be 1 or more, and is not for encoders")
    if arguments.layers is not None and arguments.layers < 1:
        parser.error("--layers must be 1 or more")
    if arguments.vocabulary is not None and arguments.vocabulary < BYTE_TOKENS:
        parser.error(f"--vocabulary must be {BYTE_TOKENS} or more")
    if arguments.seed < 0:
        parser.error("--seed must not be negative")

    if arguments.model in ENCODERS:
        writer = gguf.GGUFWriter(arguments.output, "clip")
        metadata, tensors = ENCODERS[arguments.model]()
    else:
        model, mix = MODELS[arguments.model], MIXES[arguments.format]
        model = replace(model, layers=arguments.layers or model.layers)
        model = replace(model, vocabulary=arguments.vocabulary or model.vocabulary)
        writer = gguf.GGUFWriter(arguments.output, model.architecture)
        metadata, tensors = model_metadata(model), list(model_tensors(model, mix))
        if arguments.lora:
            metadata = {"general.type": "adapter", "adapter.type": "lora", "adapter.lora.alpha": arguments.lora / 2}
            tensors = lora_of(tensors, arguments.lora)
        else:
            writer.add_file_type(mix.file_type)
            add_vocabulary(writer, model.vocabulary)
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
