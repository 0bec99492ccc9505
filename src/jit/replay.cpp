// Reads what record.cpp writes.
#include "jit/record.hpp"
#include "jit/record_text.hpp"
#include "jit/source/disk.hpp"
#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using namespace record;
using text::cat;

constexpr std::uint64_t largest_record = 1 << 30;
constexpr int deepest = 16;

Candidate candidate_of(const json& in) {
  Candidate candidate{.name = in.at("name"),
                      .source = text_of(in.at("source")),
                      .file = platform::path_of(text_of(in.value("file", json("")))),
                      .entry = text_of(in.at("entry")),
                      .headers = map_of(in.at("headers")),
                      .definitions = map_of(in.at("definitions")),
                      .options = list_of(in.at("options")),
                      .shared_bytes = in.at("shared_bytes"),
                      .threads = in.at("threads"),
                      .pdl = in.at("pdl")};
  for (const std::string& folder : list_of(in.value("include_dirs", json::array())))
    candidate.include_dirs.push_back(platform::path_of(folder));
  for (const json& need : in.at("needs")) candidate.needs.push_back(parse_feature(need.get<std::string>()));
  return candidate;
}

class Reader {
 public:
  void read_line(std::string_view line) {
    const json in = json::parse(line.begin(), line.end(), [](int depth, json::parse_event_t, const json&) {
      if (depth > deepest) throw Error(ErrorCode::bad_file, "it is nested too deeply");
      return true;
    });
    if (in.at("kiln_record") != first_version && in.at("kiln_record") != version)
      throw Error(ErrorCode::bad_file, "a newer kiln wrote it");
    if (in.contains("operation")) {
      Problem& problem = record_.problems.emplace_back();
      in.at("operation").get_to(problem.operation);
      in.at("values").get_to(problem.values);
    } else if (in.contains("hash")) {
      texts_[in.at("hash")] = text_of(in.at("text"));
    } else if (in.contains("lost")) {
      add_lost(in.at("subject"), cat("could not be recorded (", in.at("lost").get<std::string>(), ")"));
    } else {
      read_ladder(in);
    }
  }

  void add_lost(const std::string& subject, const std::string& why) {
    const Rung rung{.name = subject, .unfit = why + "; mend that, and record again into a new file"};
    record_.ladders.push_back({.subject = subject, .rungs = {rung}, .builtin = false});
  }

  Record finish() { return std::move(record_); }

 private:
  void read_ladder(const json& in) {
    Ladder ladder{.subject = in.at("subject"), .builtin = in.at("builtin"), .ptx = in.value("ptx", false)};
    for (const json& entry : in.at("rungs")) {
      Rung& rung = ladder.rungs.emplace_back();
      entry.at("name").get_to(rung.name);
      rung.precision = parse_precision(entry.at("precision").get<std::string>());
      entry.at("cublas").get_to(rung.uses_cublas);
      for (const json& kernel : entry.at("kernels")) rung.kernels.push_back(candidate_of(kernel));
    }
    if (in.contains("preferred")) ladder.preferred = in.at("preferred").get<std::size_t>();
    ladder.disk =
        in.contains("disk") ? read_disk(in.at("disk")) : std::make_shared<Disk>("/", std::map<std::string, FilePtr>());
    record_.ladders.push_back(std::move(ladder));
  }

  std::shared_ptr<Disk> read_disk(const json& in) {
    std::map<std::string, FilePtr> files;
    for (const auto& [path, hash] : map_of(in.at("files"))) {
      const auto text = texts_.find(hash);
      if (text == texts_.end()) throw Error(ErrorCode::bad_file, cat("no line before it has the text of ", path));
      FilePtr& file = files_[{path, hash}];
      files[path] = file ? file : file = std::make_shared<SourceFile>(text->second);
    }
    for (const auto& [path, first] : map_of(in.at("links"))) files[path] = files.at(first);
    return std::make_shared<Disk>(text_of(in.at("working_folder")), std::move(files));
  }

  Record record_;
  std::map<std::string, std::string> texts_;                      ///< by hash
  std::map<std::pair<std::string, std::string>, FilePtr> files_;  ///< by path and hash
};

/// A write that a full disk or a kill has ended leaves the start of a line.
bool is_cut_short(std::string_view line, const std::exception& error) {
  const auto* syntax = dynamic_cast<const json::parse_error*>(&error);
  return syntax != nullptr && line.starts_with('{') && syntax->byte > line.size();
}

}  // namespace

Record read_record(const std::filesystem::path& file) {
  const std::string content = platform::read_file(file, largest_record);
  Reader reader;
  std::set<std::string_view> seen;  // each run and each process appends its own copy
  std::size_t number = 1;
  std::optional<Error> first_cut;
  bool any_is_whole = false;
  const char* counted = content.data();
  for (const std::string_view line : text::split(content, '\n')) {
    const char* start = line.data();
    number += std::count(std::exchange(counted, start), start, '\n');
    try {
      if (!seen.insert(line).second) continue;
      reader.read_line(line);
      any_is_whole = true;
    } catch (const std::exception& error) {
      const Error refusal(ErrorCode::bad_file,
                          cat(file, ", line ", number, ", is not a request as KILN_RECORD writes it (",
                              std::string_view(error.what()).substr(0, 200), "); remove the line or record again"));
      if (!is_cut_short(line, error)) throw Error(refusal);
      if (!first_cut) first_cut = refusal;
      reader.add_lost(cat(file, ", line ", number), "was cut short, perhaps by a full disk");
    }
  }
  if (first_cut && !any_is_whole) throw Error(*first_cut);
  if (seen.empty()) throw Error(ErrorCode::bad_file, cat(file, " holds no request; run the program with KILN_RECORD"));
  return reader.finish();
}

}  // namespace kiln::jit
