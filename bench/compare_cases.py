"""What compare.py times. A case is one run of a program, and gives a row for each of its tests."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Weights:
    """A file for random_model.py to write."""

    title: str
    shape: str
    format: str = "Q4_K_M"
    layers: int | None = None


@dataclass(frozen=True)
class Case:
    name: str
    weights: Weights
    setting: str = ""  # for the table
    options: str = "-p 512 -n 128"  # of llama-bench, or with `sequences`, of llama-batched-bench
    sequences: tuple[int, ...] = ()
    clients: int = 0  # if there are any, the options are those of llama-server
    lora: int = 0  # the rank of an adapter for the server, if it has one
    variables: dict[str, str] = field(default_factory=dict)  # for kiln
    medium: str = ""  # "image" or "audio" if the weights are an encoder, which llama-mtmd-cli runs
    positions: int = 0  # that the encoder attends over: its speed counts them as tokens
    has_peer: bool = True  # whether ggml-cuda's default build has kernels for it


LLAMA_8B = Weights("Llama 3 8B Q4_K_M", "llama-3-8b")
QWEN_30B = Weights("Qwen3 30B-A3B Q4_K_M", "qwen3-30b-a3b")
QWEN_CUT = Weights("Qwen3 30B-A3B Q4_K_M, 12 layers", "qwen3-30b-a3b", layers=12)
ON_HOST = "-ncmoe 99 -p 2048 -n 0 -ub 512,2048 -r 2"
SERVER = "-c 16384 -fit off --cache-ram 0"


def planned_as(capability: int) -> dict[str, str]:
    return {"KILN_TARGET": str(capability), "KILN_TUNE": "off"}


def cache_case(kind: str) -> Case:
    """Not by llama-bench, which has no f32 cache."""
    options = f"-npp 16384 -ntg 128 -c 16640 -ctk {kind} -ctv {kind}"
    in_default_build = kind not in ("q5_1", "q5_0", "q4_1", "iq4_nl")
    return Case(f"kv-{kind}", LLAMA_8B, f"{kind} cache, after 16,384 tokens", options, (1,), has_peer=in_default_build)


CASES = (
    Case("8b", LLAMA_8B),
    Case("8b-deep", LLAMA_8B, "after 32,768 tokens", "-p 512 -n 128 -d 32768 -r 3"),
    Case("8b-sequences", LLAMA_8B, "after 512 tokens", "-npp 512 -ntg 64 -c 40960", (2, 4, 8, 16, 32, 64)),
    Case("8b-unified", LLAMA_8B, "unified cache, after 8,192 tokens", "-npp 8192 -ntg 64 -c 69632 -kvu", (8,)),
    Case("8b-server", LLAMA_8B, "ragged load", SERVER, clients=8),
    Case("8b-lora", LLAMA_8B, "ragged load, with a LoRA of rank 16", SERVER, clients=8, lora=16),
    Case("1b", Weights("Llama 3.2 1B Q4_K_M", "llama-3.2-1b"), options="-p 512 -n 128 -r 15"),
    Case("gemma", Weights("Gemma 3 12B Q4_K_M", "gemma-3-12b")),
    Case("30b", QWEN_30B),
    Case("30b-sequences", QWEN_30B, "after 128 tokens", "-npp 128 -ntg 64 -c 8192", (2, 4, 8, 16, 32)),
    Case("30b-server", QWEN_30B, "ragged load", SERVER, clients=8),
    Case("gpt-oss", Weights("gpt-oss 20B MXFP4", "gpt-oss-20b", "Q8_0")),
    Case("qwen3.5", Weights("Qwen3.5 9B Q4_K_M", "qwen3.5-9b")),
    Case("qwen3.5-moe", Weights("Qwen3.5 35B-A3B Q4_K_M", "qwen3.5-35b-a3b")),
    Case("gemma4", Weights("Gemma 4 26B-A4B Q4_K_M", "gemma-4-26b-a4b")),
    Case("glm", Weights("GLM-4.7-Flash Q4_K_M", "glm-4.7-flash"), "after 16,384 tokens", "-p 512 -n 128 -d 16384 -r 3"),
    Case("nemotron", Weights("Nemotron 3 Nano Q4_K_M", "nemotron-3-nano")),
    Case("iq3", Weights("Llama 3 8B IQ3_M", "llama-3-8b", "IQ3_M")),
    Case("iq2", Weights("Llama 3 8B IQ2_XS", "llama-3-8b", "IQ2_XS")),
    Case("motley", Weights("Llama 3 8B in 14 formats", "llama-3-8b", "MOTLEY")),
    *(cache_case(kind) for kind in ("f32", "f16", "bf16", "f8_e4m3", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl")),
    Case("minilm", Weights("MiniLM Q8_0", "minilm", "Q8_0"), "embeddings", "-embd 1 -p 512 -n 0 -r 50"),
    Case("vision", Weights("SigLIP 400M F16", "siglip-400m", "F16"), "896 by 896", medium="image", positions=4096),
    Case("whisper", Weights("Whisper large F16", "whisper-large", "F16"), "30 s", medium="audio", positions=1500),
    Case("8b-as-89", LLAMA_8B, "planned as sm_89", "-p 16,512 -n 128", variables=planned_as(89)),
    Case("8b-as-75", LLAMA_8B, "planned as sm_75", "-p 16,512 -n 128", variables=planned_as(75)),
    Case("30b-as-89", QWEN_30B, "planned as sm_89", variables=planned_as(89)),
    Case("30b-as-75", QWEN_30B, "planned as sm_75", variables=planned_as(75)),
    Case("mapped", QWEN_CUT, "experts in a mapped file", ON_HOST),
    Case("pinned", QWEN_CUT, "experts in pinned memory", f"{ON_HOST} -lm none"),
    Case(
        "cached",
        QWEN_CUT,
        "a third of the experts cached",
        "-ncmoe 99 --moe-cache-mib 1500 -npp 32 -ntg 64 -c 256",
        (1,),
    ),
)
