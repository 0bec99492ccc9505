"""Models inside llama.cpp. Only Logits, RpcLogits and ExpertsCache need a GPU."""

import contextlib
import json
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from in_llama_cpp import BUILD, FAKE_GPU, HOST, PLUGIN, SOURCE, InFolder, main

# What one token's layer must be fused into.
PLAIN = "norm+product+rope|product+store|product+rope+store attention product+residual"
FAMILIES = {
    "llama": f"{PLAIN} norm+product+gate product+residual",
    "mistral": f"{PLAIN} norm+product+gate product+residual",
    "qwen2": "norm+product+bias|product+bias|product+bias rope|rope+store|store+attention",
    "qwen3": "norm+product|product|product norm+rope|norm+rope+store|store+attention",
    "gemma2": "attention product norm+weight+bias norm+product+gate product norm+weight+bias",
    "gemma3": "norm+rope|norm+rope+store|store+attention product norm+weight+bias",
    "qwen3-moe": "norm+product route norm+experts+gate experts+combine+residual",
    "gpt-oss": "norm+product+bias route norm+experts+bias+gate experts+bias+combine+residual",
    "qwen35": "delta_layer product+residual norm+product+gate product+residual",
    "qwen35-moe": "route+gate experts+gate product+gate product experts+combine+shared+gate+residual",
    "gemma4": "norm+rope|norm+rope+store|norm+store+attention",
    "deepseek2": "route+bias norm+experts+gate norm+product+gate product experts+combine+shared+residual",
    "nemotron": "gather+bias+selective_scan+skip",
}
# The CPU rounds activations to 8 bits, which in these now and then changes a choice of experts.
CLOSE_CHOICES = ("qwen3-moe", "qwen35-moe", "gemma4", "deepseek2", "nemotron")
SETTINGS = [
    "-fa on -b 128",
    "-fa on -b 1",
    "-fa off -b 4",
    "-fa on -b 1 -ctk q8_0 -ctv q8_0",
    "-fa on -b 256 -ngl 2",
    "-fa on -b 64 -ngl 99 --cpu-moe",
    "-fa on -b 32 -ub 16 -dev Kiln0,Kiln1 -ts 1,1",
]
TENSOR_SPLIT = "-sm tensor -dev Kiln0,Kiln1"

# With these, the fake GPU holds the tensors and the host's CPU backend does all the work.
ALL_ON_CPU = {"KILN_GGML_DEBUG": "decline=all", "FAKE_HAS_MEMORY": "1", **FAKE_GPU}


def perplexity(family: str, setting: str) -> str:
    return f"-m {family} -f {SOURCE / 'docs/commands.md'} -c 128 --chunks 2 -fit off --no-warmup {setting}"


def devices_for(setting: str) -> tuple[str, str]:
    """The options, and what to add to KILN_GGML_DEBUG."""
    return (setting, "twice") if "-dev" in setting else (f"{setting} -dev Kiln0", "")


def splits_of(family: str, on_two_gpus: bool) -> int:
    """The embeddings on the CPU, and a part for each GPU. In Nemotron, llama.cpp fetches the state of the second GPU's
    first layer before the layer before it has ended, which cuts both parts in two."""
    return 2 if not on_two_gpus else 5 if family == "nemotron" else 3


class WithModels(InFolder):
    def setUp(self) -> None:
        super().setUp()
        self.share_cache("any")

    def warm_all(self, *options: str) -> None:
        self.share_cache("-".join(("only-warmed", *options)))
        self.generate(*FAMILIES)
        models = [f"--model={family}" for family in FAMILIES]
        self.output(BUILD / "kiln", "warm", "--kv-type", "f16,q8_0", *models, *options)
        self.variables["KILN_COMPILE"] = "never"

    def lora_for(self, family: str) -> str:
        """Gives the option that applies it."""
        self.output(sys.executable, SOURCE / "bench/random_model.py", family, f"{family}.lora", "--lora", "16")
        return f"--lora {family}.lora"

    def save_logits(self, family: str, setting: str) -> None:
        options = f"--kl-divergence-base {family}.logits -dev none {setting}"
        self.llama("perplexity", perplexity(family, options), CUDA_VISIBLE_DEVICES="")

    def divergence(self, family: str, setting: str, **variables: str) -> tuple[float, str]:
        """From the saved logits, with the log."""
        options = f"--kl-divergence-base {family}.logits --kl-divergence {setting}"
        log = self.llama("perplexity", perplexity(family, options), **variables)
        # That of the first chunk: llama.cpp may exit before its last lines are written.
        return float(re.findall(r"(\S+) ±", re.findall(r"(?m)^ +1 +.*±.*", log)[0])[2]), log

    @contextlib.contextmanager
    def rpc_server(self, **variables: str) -> Iterator[str]:
        """Gives the options of a client. The server's log goes to server.log."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [str(HOST / "bin/ggml-rpc-server"), "-H", "127.0.0.1", "-p", str(port), "-d", "Kiln0"]
        environment = self.variables | {"GGML_BACKEND_PATH": str(PLUGIN), **variables}
        with (self.folder / "server.log").open("w") as log:
            server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            for _ in range(300):
                with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"--rpc 127.0.0.1:{port} -dev RPC0"
        finally:
            server.kill()
            server.wait()

    @contextlib.contextmanager
    def two_rpc_servers(self, **variables: str) -> Iterator[str]:
        with self.rpc_server(**variables) as first, self.rpc_server(**variables) as second:
            yield f"--rpc {first.split()[1]},{second.split()[1]} -dev RPC0,RPC1 -ts 1,1"


class Graphs(WithModels):
    def test_each_family_is_fused_and_runs_wholly_on_what_was_warmed(self) -> None:
        self.warm_all("--target", "90")
        for family, layer in FAMILIES.items():
            for setting in SETTINGS:
                with self.subTest(family=family, setting=setting):
                    options, debug = devices_for(setting)
                    log = self.llama(
                        "perplexity",
                        perplexity(family, f"{options} -lv 4"),
                        KILN_GGML_DEBUG=f"steps,{debug}",
                        **FAKE_GPU,
                    )
                    self.assertEqual(re.findall("kiln: (?:.* runs on the CPU|a graph runs unfused).*", log), [])
                    if "-ngl" not in setting:
                        self.assertEqual(re.findall(r" splits = (\d+)", log)[-1], str(splits_of(family, bool(debug))))
                    if setting == "-fa on -b 1":
                        self.assertIn(layer, log)

    def test_stores_into_any_cache_are_fused_and_an_f32_cache_is_read_as_it_is(self) -> None:
        self.generate("llama", options="--format MOTLEY")
        for caches, steps in (
            ("-ctk q8_0 -ctv iq4_nl", "rope+hadamard|rope+hadamard+store|hadamard+store attention hadamard"),
            ("-ctk f32 -ctv f32", "rope|rope+store|store attention"),
        ):
            log = self.llama(
                "perplexity",
                perplexity("llama", f"-fa on -b 1 {caches} -dev Kiln0"),
                KILN_GGML_DEBUG="steps",
                **FAKE_GPU,
            )
            self.assertIn(f"norm+product|product|product {steps} product+residual norm+product+gate", log)

    def test_a_lora_costs_two_steps_for_each_group_of_products(self) -> None:
        self.generate("llama")
        setting = f"-fa on -b 1 -dev Kiln0 {self.lora_for('llama')}"
        log = self.llama("perplexity", perplexity("llama", setting), KILN_GGML_DEBUG="steps", **FAKE_GPU)
        layer = (
            "norm+product|product|product low_rank|low_rank|low_rank "
            "norm+product+bias+rope|product+bias+store|product+bias+rope+store attention "
            "product low_rank product+bias+residual"
        )
        self.assertIn(layer, log)
        self.assertNotIn("cannot be repacked", log)

    def test_several_sequences_have_their_rope_in_attention_unless_they_share_a_cache(self) -> None:
        self.generate("qwen3")
        for option, step in (("-no-kvu", "store+attention"), ("-kvu", "store attention")):
            setting = f"-m qwen3 -fa on -npp 4 -ntg 2 -npl 3 -c 768 -fit off -dev Kiln0 {option}"
            log = self.llama("batched-bench", setting, KILN_GGML_DEBUG="steps", **FAKE_GPU)
            self.assertIn(step, re.findall("kiln: .* spare bytes:.*", log)[-1])

    def test_what_imatrix_reads_of_a_product_is_written(self) -> None:
        self.generate("deepseek2")  # whose latents have norms that one product alone reads
        options = f"-m deepseek2 -f {SOURCE / 'docs/commands.md'} -c 128 --chunks 1 -fit off -dev Kiln0"
        log = self.llama("imatrix", options, KILN_GGML_DEBUG="steps", **FAKE_GPU)
        graphs = [steps.split() for steps in re.findall("kiln: .* spare bytes:(.*)", log)]
        self.assertIn(["norm+weight", "product"], [steps[-2:] for steps in graphs])
        self.assertEqual([steps for steps in graphs if steps and re.match(r"norm\+(product|experts)", steps[-1])], [])

    def test_weights_on_the_host_come_to_the_gpu_from_the_batch_that_the_variable_names(self) -> None:
        self.generate("llama")
        for least, uploads in (("8", True), ("9", False)):
            options = perplexity("llama", "-fa on -b 8 -ngl 0 -dev Kiln0")
            log = self.llama(
                "perplexity", options, GGML_OP_OFFLOAD_MIN_BATCH=least, KILN_GGML_DEBUG="steps", **FAKE_GPU
            )
            self.assertEqual("product" in log, uploads)

    def test_heads_do_not_count_as_tokens_of_such_a_batch(self) -> None:
        self.generate("deepseek2")  # with five heads
        options = perplexity("deepseek2", "-fa on -b 1 -ngl 0 -dev Kiln0")
        log = self.llama("perplexity", options, GGML_OP_OFFLOAD_MIN_BATCH="5", KILN_GGML_DEBUG="steps", **FAKE_GPU)
        self.assertNotIn("product", log)


class CpuRung(WithModels):
    def test_what_is_written_into_a_cache_on_the_gpu_is_what_the_cpu_would_write(self) -> None:
        self.generate("llama", "qwen35", options="--format F16")
        for family, setting in (("llama", "-fa on -b 16 -ctk q5_1 -ctv q8_0"), ("qwen35", "-fa off -b 32")):
            with self.subTest(family):
                self.save_logits(family, setting)
                divergence, log = self.divergence(family, f"{setting} -dev Kiln0", **ALL_ON_CPU)
                self.assertLess(divergence, 1e-5)
                self.assertIn("kiln: SET_ROWS runs on the CPU through copies", log)


class Logits(WithModels):
    def divergences(self, family: str) -> list[float]:
        self.save_logits(family, "-b 128")
        return [self.divergence(family, how, KILN_GGML_DEBUG=debug)[0] for how, debug in map(devices_for, SETTINGS)]

    def test_each_family_agrees_with_the_cpu(self) -> None:
        self.need_gpu()
        self.warm_all()
        with ThreadPoolExecutor() as pool:
            for family, found in zip(FAMILIES, pool.map(self.divergences, FAMILIES), strict=True):
                print(family, found)
                self.assertLess(max(found), 1e-2 if family in CLOSE_CHOICES else 1e-3, family)

    def test_mixed_formats_agree_with_the_cpu(self) -> None:
        self.need_gpu()
        self.generate("llama", options="--format MOTLEY")
        self.save_logits("llama", "-b 128")
        for setting in ("-b 1", "-b 4", "-b 16", "-b 128 -ctk f32 -ctv q8_0"):
            self.assertLess(self.divergence("llama", f"-fa on {setting} -dev Kiln0")[0], 1e-3, setting)

    def test_a_lora_agrees_with_the_cpu(self) -> None:
        self.need_gpu()
        for family in ("llama", "qwen2"):
            self.generate(family)
            lora = self.lora_for(family)
            self.save_logits(family, f"-b 128 {lora}")
            for batch in (1, 4, 16, 128):
                self.assertLess(
                    self.divergence(family, f"-fa on -b {batch} -dev Kiln0 {lora}")[0], 1e-3, (family, batch)
                )
            self.assertGreater(self.divergence(family, "-dev Kiln0")[0], 1e-2)

    def test_attention_that_is_generated_with_its_rope_agrees_with_the_cpu(self) -> None:
        self.need_gpu()
        for family in ("qwen2", "qwen3", "gemma3"):
            self.generate(family)
            self.save_logits(family, "-b 128")
            divergence, log = self.divergence(family, "-fa on -b 1 -dev Kiln0", KILN_GGML_DEBUG="steps")
            self.assertIn("store+attention", log)
            self.assertLess(divergence, 1e-3, family)

    def test_experts_that_share_a_generated_kernel_with_their_sum_agree_with_the_cpu(self) -> None:
        self.need_gpu()
        for family in ("qwen3-moe", "gpt-oss", "qwen35-moe", "gemma4"):
            self.generate(family)
            self.save_logits(family, "-b 128")
            divergence, log = self.divergence(family, "-fa on -b 1 -dev Kiln0", KILN_GGML_DEBUG="steps")
            self.assertRegex(log, r"experts\S*\+combine")
            self.assertLess(divergence, 1e-2 if family in CLOSE_CHOICES else 1e-3, family)


class ExpertsCache(WithModels):
    def test_it_agrees_with_the_cpu(self) -> None:
        self.need_gpu()
        self.generate("qwen3-moe")
        self.save_logits("qwen3-moe", "-b 128")
        for batch in (1, 4, 64):
            setting = f"-fa on -b {batch} -ngl 99 --cpu-moe --moe-cache-mib 4 -dev Kiln0 -lv 4"
            divergence, log = self.divergence("qwen3-moe", setting)
            self.assertRegex(log, r"\d+ slots")
            self.assertLess(divergence, 1e-2, batch)


class Judge(WithModels):
    def judge(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        script = SOURCE / "bench/judge.py"
        return self.finish(
            sys.executable, script, HOST / "bin", "--plugin", PLUGIN, "--fake-gpu", *arguments, **FAKE_GPU
        )

    def test_every_architecture_loads_and_the_floor_holds(self) -> None:
        done = self.judge()
        self.assertEqual(done.returncode, 0, done.stdout[-3000:])
        self.assertRegex(done.stdout, "(?m)^qwen35 +loads")

    def test_it_fails_below_the_floor(self) -> None:
        floor = json.loads((SOURCE / "tests/ggml/floor.json").read_text())
        floor["accepted"]["ADD"] += 1
        (self.folder / "floor.json").write_text(json.dumps(floor))
        done = self.judge("--only", "support", "--floor", "floor.json")
        self.assertEqual(done.returncode, 1, done.stdout[-3000:])
        self.assertRegex(done.stdout, r"1 problems\nADD: \d+ cases are accepted")

    def test_the_copies_of_lists_of_tensors_pass_llama_cpps_test(self) -> None:
        log = self.output(HOST / "bin/test-backend-tensor", GGML_BACKEND_PATH=str(PLUGIN), **ALL_ON_CPU)
        self.assertIn("Kiln0 PASSED", log)


# The client gives the last matrix no room for padding: its rows are no multiple of 8, and its columns one of 512.
ODD_ROWS = "--vocabulary 1021"


class Rpc(WithModels):
    def test_weights_are_repacked_in_place_only_where_they_were_given_the_room(self) -> None:
        self.generate("llama", options=ODD_ROWS)
        self.assertNotIn("cannot be repacked", self.llama("perplexity", perplexity("llama", "-dev Kiln0"), **FAKE_GPU))
        with self.rpc_server(**FAKE_GPU) as client:
            self.llama("perplexity", perplexity("llama", client))
        log = (self.folder / "server.log").read_text()
        self.assertEqual(re.findall("weights of (.*) cannot be repacked", log), ["1 x 1021 x 512"])

    def test_nodes_that_the_client_never_asked_about_run_on_the_cpu(self) -> None:
        self.generate("qwen35", options="--format F16")
        self.save_logits("qwen35", "-fa on -b 32")
        with self.rpc_server(**ALL_ON_CPU) as client:
            self.assertLess(self.divergence("qwen35", f"-fa on -b 32 {client}", CUDA_VISIBLE_DEVICES="")[0], 1e-5)

    def test_two_servers_give_the_logits_of_one_machine(self) -> None:
        self.generate("llama", options="--format F16")
        self.save_logits("llama", "-fa on -b 32")
        with self.two_rpc_servers(**ALL_ON_CPU) as client:
            error, log = self.divergence("llama", f"-fa on -b 32 -lv 4 {client}", CUDA_VISIBLE_DEVICES="")
        self.assertLess(error, 1e-5)
        self.assertEqual(len(set(re.findall(r"(RPC\d\S*) model buffer size", log))), 2)


class TensorSplit(WithModels):
    def test_each_half_is_fused_and_nothing_runs_on_the_cpu(self) -> None:
        fused = {"llama": "norm+product+gate product", "gpt-oss": "experts+bias+gate experts", "qwen35": "delta_layer"}
        self.generate(*fused)
        for family, steps in fused.items():
            setting = perplexity(family, f"-fa on -b 1 {TENSOR_SPLIT}")
            log = self.llama("perplexity", setting, KILN_GGML_DEBUG="steps,twice", **FAKE_GPU)
            self.assertEqual(re.findall("kiln: (?:.* runs on the CPU|a graph runs unfused).*", log), [])
            self.assertIn(steps, log)

    def test_parts_of_rows_arrive_whole_in_both_directions(self) -> None:
        script = SOURCE / "tests/ggml/copy_rows.py"
        self.output(sys.executable, script, HOST / "bin", PLUGIN, FAKE_HAS_MEMORY="1", **FAKE_GPU)

    def test_gpus_copy_directly_where_that_is_asked_for_and_possible(self) -> None:
        def said(second: str, **variables: str) -> list[str]:
            log = self.llama(
                "bench", "--list-devices", FAKE_SECOND_GPU=second, KILN_LOG="info", **variables, **FAKE_GPU
            )
            return re.findall(r"Kiln\d copies to Kiln\d (\w+)", log)

        self.assertEqual(said("peer"), [])
        self.assertEqual(said("peer", GGML_CUDA_P2P="1"), ["directly", "directly"])
        self.assertEqual(said("apart", GGML_CUDA_P2P="1"), ["through", "through"])


class RpcLogits(WithModels):
    def test_a_split_by_tensors_or_over_two_servers_agrees_with_one_gpu(self) -> None:
        self.need_gpu()
        self.generate("llama")
        for setting in ("-fa on -b 1", "-fa on -b 32"):
            self.llama("perplexity", perplexity("llama", f"--kl-divergence-base llama.logits -dev Kiln0 {setting}"))
            self.assertLess(self.divergence("llama", f"{setting} {TENSOR_SPLIT}", KILN_GGML_DEBUG="twice")[0], 1e-3)
            with self.two_rpc_servers() as client:
                self.assertLess(self.divergence("llama", f"{setting} {client}")[0], 1e-3)

    def test_models_with_odd_rows_agree_with_the_cpu(self) -> None:
        self.need_gpu()
        self.generate("llama", "qwen35", options=ODD_ROWS)
        with self.rpc_server() as client:
            for family in ("llama", "qwen35"):
                self.save_logits(family, "-b 128")
                for setting in ("-fa on -b 1", "-fa off -b 32"):
                    self.assertLess(self.divergence(family, f"{setting} {client}")[0], 1e-3, (family, setting))


if __name__ == "__main__":
    main()
