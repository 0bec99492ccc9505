// A libFuzzer program for the parser that the variable PARSER names. scripts/fuzz.sh builds and runs it.
// A parser may refuse its input with a kiln::Error. Any other exception, and any sanitizer's report, is a fault.
#include <cstdlib>
#include <fstream>

#include "cache/entry.hpp"
#include "cache/fields.hpp"
#include "cli/ollama_store.hpp"
#include "cli/owned_folder.hpp"
#include "gguf/header.hpp"
#include "gguf/writer.hpp"
#include "jit/code.hpp"
#include "jit/cubin.hpp"
#include "jit/pdl_check.hpp"
#include "jit/record.hpp"
#include "jit/source/outside.hpp"
#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace {

using namespace kiln;

void require(bool condition) {
  if (!condition) std::abort();
}

bool lies_in(std::string_view text, const void* part, std::size_t size) {
  const auto* first = static_cast<const char*>(part);
  return size == 0 || (first >= text.data() && size <= text.size() && first <= text.data() + (text.size() - size));
}

void gguf_header(std::string_view text) {
  const gguf::Header header(std::as_bytes(std::span(text)));
  (void)header.integer("a");
  (void)header.string("b");
  for (const gguf::Tensor& tensor : header.tensors()) require(lies_in(text, tensor.bytes.data(), tensor.bytes.size()));
}

void cache_entry(std::string_view text) {
  const cache::Key key{};
  // No mutation would get past the checksum, so the text is also tried with a right one.
  const std::size_t digits = key.hex().size(), body = cache::encode(key, {}).find(key.hex()) - sizeof(std::uint64_t);
  std::string sealed(text);
  if (text.size() >= body) sealed.replace(body - digits, digits, cache::Key::of(text.substr(body)).hex());
  for (const std::string_view bytes : {text, std::string_view(sealed)}) {
    if (const auto entry = cache::decode(key, bytes)) require(cache::decode(key, cache::encode(key, *entry)) == entry);
    for (std::string_view rest = bytes; cache::take_entry(rest);) require(lies_in(bytes, rest.data(), rest.size()));
  }
  // Records, such as a shortcut, are lists of these.
  for (std::string_view rest = text; const auto field = cache::take_field(rest);)
    require(lies_in(text, field->data(), field->size()));
}

void record(std::string_view text) {
  static const std::string file = text::cat(std::getenv("FOLDER"), "/record.jsonl");
  std::ofstream(file, std::ios::binary) << text;
  (void)jit::read_record(file);
}

/// By its first letter, the text is a model's name, a manifest, or the list of what kiln has installed.
void ollama(std::string_view text) {
  static const std::filesystem::path store = text::cat(std::getenv("FOLDER"), "/store");
  static const std::filesystem::path model = store / "manifests/registry.ollama.ai/library/m";
  create_directories(model);
  setenv("OLLAMA_MODELS", store.c_str(), 1);
  const std::string_view rest = text.substr(std::min<std::size_t>(text.size(), 1));
  if (text.starts_with('n')) (void)cli::model_files(rest);
  if (text.starts_with('m')) {
    std::ofstream(model / "latest", std::ios::binary) << rest;
    for (const auto& blob : cli::model_files("m")) require(blob.parent_path() == store / "blobs");
  }
  if (text.starts_with('l')) {
    std::ofstream(store / "installed-by-kiln.txt", std::ios::binary) << rest;
    (void)cli::OwnedFolder(store);
  }
}

void names(std::string_view text) {
  const std::string_view rest = text.substr(std::min<std::size_t>(text.size(), 1));
  if (text.starts_with('t')) (void)parse_targets(rest);
  if (text.starts_with('d')) (void)parse_driver_version(rest);
  if (text.starts_with('f')) (void)parse_feature(rest);
}

void includes(std::string_view text) {
  const jit::IncludeScan scan = jit::scan_includes(text);
  for (const auto& [name, quoted, probe] : scan.includes) require(lies_in(text, name.data(), name.size()));
  jit::Macros macros;
  for (const std::string_view definition : scan.definitions) macros.define(definition);
  for (const jit::ComputedInclude& include : scan.computed) (void)macros.included_by(include);
  for (const std::string_view condition : scan.conditions) (void)macros.probed_by(condition);
}

void code(std::string_view bytes) {
  (void)jit::resources_in(bytes, 90);
  const auto info = jit::CodeInfo::from({{"target", "sm_90"}, {"compiler", "13.0"}, {"kernels", std::string(bytes)}});
  (void)info->find("ns::k");
  (void)jit::changed_outside(bytes, jit::Sources({.source = " "}, false), {});
}

void ptx(std::string_view text) {
  const jit::ptx::Module module = jit::ptx::parse(text);
  if (!module.contains("k")) return;
  (void)jit::check_enrolled(module, "k");
  (void)jit::check_not_enrolled(module, "k");
}

struct Parser {
  void (*parse)(std::string_view);
  std::vector<std::string> seeds;
};

const Parser& parser() {
  static const std::map<std::string, Parser> all{
      {"gguf",
       {gguf_header,
        {test::GgufWriter{}.u32("a", 1).string("b", "x").tensor("t", 2, {32, 2}, std::string(36, 1)).bytes()}}},
      {"entry", {cache_entry, {cache::encode({}, {{{"target", "sm_90a"}, {"a", ""}}, "code"})}}},
      {"record",
       {record,
        {R"({"kiln_record":1,"operation":"matmul","values":{"format":2,"rows":8}})",
         R"({"kiln_record":1,"subject":"s","builtin":false,"rungs":[{"name":"r","precision":"f16","cublas":false,)"
         R"("kernels":[{"name":"k","source":[255],"entry":"e","headers":{"h":""},"definitions":{"A":"1"},)"
         R"("options":["-G"],"needs":["wgmma"],"shared_bytes":0,"threads":32,"pdl":true}]}]})"}}},
      {"ollama",
       {ollama,
        {"nhttps://registry.ollama.ai/library/M:latest", text::cat('l', cache::Key{}.hex(), " a.so\n"),
         R"(m{"layers":[{"mediaType":"application/vnd.ollama.image.model","digest":"sha256:0a"}]})"}}},
      {"names", {names, {"tsm_86, 8.6;compute_75 SM_90A all", "d12.8", "d570.86.10", "fwgmma"}}},
      {"includes",
       {includes,
        {"#include \"a.h\"\r\n# include \\\n<b>\n#if __has_include(<c>) /* d */ // e\n#include F\n",
         "#define S(x) #x\n#define J(a, ...) S(a##__VA_ARGS__.h)\n#include J(b, c)\n#define H(x) "
         "__has_include(<x>)\n#if H(d)\n"}}},
      {"code",
       {code, {"_ZN2ns1kEv;8 4;1;\n_Z1fIiEvv;;0;f<int>\n", "00\nrs 12 a.h\n", "\177ELF.text.k.nv.info.symtab"}}},
      {"ptx",
       {ptx,
        {".func (.param .b32 r) f() { ld.global.nc.f32 %f1, [%rd1+4]; ret; }\n.visible .entry k(.param .align 8 .b8 "
         "p[16],"
         " .param .u64 q) .maxntid 32 { // a\n L: @%p1 griddepcontrol.wait; { call.uni (r), f, (); } /* b */ ret; }"}}},
  };
  return all.at(std::getenv("PARSER"));
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  int number = 0;
  for (const std::string& seed : parser().seeds) {
    std::ofstream(text::cat(std::getenv("FOLDER"), "/corpus/seed", number++), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const auto parse = parser().parse;
  try {
    parse({data, size});
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
