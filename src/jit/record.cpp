#include "jit/record.hpp"

#include <nlohmann/json.hpp>

#include "jit/sources.hpp"
#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using nlohmann::json;
using text::cat;

constexpr int version = 1;
constexpr std::uint64_t largest_record = 1 << 30;
constexpr int deepest = 16;

/// A string, or an array of bytes if it is not UTF-8: the key must come out the same from the record.
json text_to_json(const std::string& text) {
  json value = text;
  try {
    (void)value.dump();
    return value;
  } catch (const json::type_error&) {
    return std::vector<unsigned char>(text.begin(), text.end());
  }
}

std::string text_from_json(const json& value) {
  if (!value.is_array()) return value.get<std::string>();
  const auto bytes = value.get<std::vector<unsigned char>>();
  return {bytes.begin(), bytes.end()};
}

json candidate_to_json(const Candidate& candidate, bool builtin) {
  const Sources sources = gather_sources(candidate, builtin);
  if (!sources.unknown.empty()) throw Error(ErrorCode::invalid_argument, "kiln cannot follow " + sources.unknown);
  json out = json::object();
  out["name"] = candidate.name;
  out["entry"] = candidate.entry;
  out["source"] = text_to_json(sources.main.text + (sources.main.text.empty() ? "\n" : ""));
  out["headers"] = json::object();
  for (const SourceFile& header : sources.headers) out["headers"][header.alias] = text_to_json(header.text);
  out["definitions"] = candidate.definitions;
  out["options"] = sources.options;
  out["needs"] = json::array();
  for (const Feature need : candidate.needs) out["needs"].push_back(name(need));
  out["shared_bytes"] = candidate.shared_bytes;
  out["threads"] = candidate.threads;
  out["pdl"] = candidate.pdl;
  return out;
}

Candidate candidate_from_json(const json& in) {
  Candidate candidate;
  in.at("name").get_to(candidate.name);
  in.at("entry").get_to(candidate.entry);
  candidate.source = text_from_json(in.at("source"));
  for (const auto& header : in.at("headers").items()) candidate.headers[header.key()] = text_from_json(header.value());
  in.at("definitions").get_to(candidate.definitions);
  in.at("options").get_to(candidate.options);
  for (const json& need : in.at("needs")) candidate.needs.push_back(parse_feature(need.get<std::string>()));
  in.at("shared_bytes").get_to(candidate.shared_bytes);
  in.at("threads").get_to(candidate.threads);
  in.at("pdl").get_to(candidate.pdl);
  return candidate;
}

std::string line_of(const Ladder& ladder) {
  json out = json::object();
  out["kiln_record"] = version;
  if (!ladder.problem.operation.empty()) {
    out["operation"] = ladder.problem.operation;
    out["values"] = ladder.problem.values;
  } else {
    out["subject"] = ladder.subject;
    out["builtin"] = ladder.builtin;
    out["rungs"] = json::array();
    for (const Rung& rung : ladder.rungs) {
      if (!rung.unfit.empty()) continue;
      json& entry = out["rungs"].emplace_back(json::object());
      entry["name"] = rung.name;
      entry["precision"] = name(rung.precision);
      entry["cublas"] = rung.uses_cublas;
      entry["kernels"] = json::array();
      for (const Candidate& kernel : rung.kernels)
        entry["kernels"].push_back(candidate_to_json(kernel, ladder.builtin));
    }
  }
  return out.dump(-1, ' ', false, json::error_handler_t::replace) + '\n';
}

void read_line(std::string_view line, Record& record) {
  const json in = json::parse(line.begin(), line.end(), [](int depth, json::parse_event_t, const json&) {
    if (depth > deepest) throw Error(ErrorCode::bad_file, "it is nested too deeply");
    return true;
  });
  if (in.at("kiln_record") != version) throw Error(ErrorCode::bad_file, "a newer kiln wrote it");
  if (in.contains("operation")) {
    Problem& problem = record.problems.emplace_back();
    in.at("operation").get_to(problem.operation);
    in.at("values").get_to(problem.values);
    return;
  }
  Ladder& ladder = record.ladders.emplace_back();
  in.at("subject").get_to(ladder.subject);
  in.at("builtin").get_to(ladder.builtin);
  for (const json& entry : in.at("rungs")) {
    Rung& rung = ladder.rungs.emplace_back();
    entry.at("name").get_to(rung.name);
    rung.precision = parse_precision(entry.at("precision").get<std::string>());
    entry.at("cublas").get_to(rung.uses_cublas);
    for (const json& kernel : entry.at("kernels")) rung.kernels.push_back(candidate_from_json(kernel));
  }
}

}  // namespace

void Recorder::add(const Ladder& ladder) {
  if (!file_) return;
  try {
    const std::string line = line_of(ladder);
    const std::scoped_lock lock(mutex_);
    if (written_.insert(cache::Key::of(line)).second) platform::append_to_file(*file_, line);
  } catch (const Error& error) {
    log_.once(LogLevel::warn, cat("KILN_RECORD misses a request: ", error.what()));
  }
}

Record read_record(const std::filesystem::path& file) {
  const std::string content = platform::read_file(file, largest_record);
  Record record;
  std::set<std::string_view> seen;  // each run and each process appends its own copy
  for (const std::string_view line : text::split(content, '\n')) {
    try {
      if (seen.insert(line).second) read_line(line, record);
    } catch (const std::exception& error) {
      const auto number = std::count(content.data(), &line.front(), '\n') + 1;
      throw Error(ErrorCode::bad_file,
                  cat(file, ", line ", number, ", is not a request as KILN_RECORD writes it (",
                      std::string_view(error.what()).substr(0, 200), "); remove the line or record again"));
    }
  }
  if (seen.empty()) throw Error(ErrorCode::bad_file, cat(file, " holds no request; run the program with KILN_RECORD"));
  return record;
}

}  // namespace kiln::jit
