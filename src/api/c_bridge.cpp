#include "api/c_bridge.hpp"

#include <new>

#include "platform/process.hpp"
#include "platform/text.hpp"

namespace kiln::c {
namespace {

static_assert(KILN_INVALID_ARGUMENT + static_cast<int>(ErrorCode::bad_file) == KILN_BAD_FILE);
static_assert(1 << static_cast<int>(Feature::cvt_e2m1) == KILN_FEATURE_CVT_E2M1);

kiln_status failure(kiln_status status, const char* message) noexcept {
  try {
    platform::thread_text() = message;
  } catch (const std::bad_alloc&) {
    platform::thread_text().clear();
  }
  return status;
}

std::map<std::string, std::string> texts_of(const kiln_named_text* first, std::size_t count, const char* parameter) {
  std::map<std::string, std::string> texts;
  for (const auto& [name, text] : items(first, count, parameter)) {
    if (name == nullptr || text == nullptr) refuse_null(text::cat("a name or text in ", parameter).c_str());
    texts[name] = text;
  }
  return texts;
}

std::vector<Feature> features_of(std::uint64_t bits) {
  if (bits >= std::uint64_t{2} * KILN_FEATURE_CVT_E2M1) {
    throw Error(ErrorCode::invalid_argument, "`needs` has a bit that is no KILN_FEATURE_ of this kiln");
  }
  std::vector<Feature> features;
  for (int bit = 0; bits >> bit != 0; ++bit) {
    if ((bits >> bit & 1) != 0) features.push_back(static_cast<Feature>(bit));
  }
  return features;
}

Candidate candidate_of(const kiln_candidate& in) {
  const auto option = [](const char* text) { return std::string(&given(text, "one of the options")); };
  Candidate candidate{.include_dirs = paths_of(in.include_dirs, in.include_dir_count, "include_dirs"),
                      .headers = texts_of(in.headers, in.header_count, "headers"),
                      .definitions = texts_of(in.definitions, in.definition_count, "definitions"),
                      .options = converted(in.options, in.option_count, "options", option),
                      .needs = features_of(in.needs),
                      .shared_bytes = in.shared_bytes,
                      .threads = in.threads,
                      .pdl = in.pdl};
  set_if_given(candidate.name, in.name);
  set_if_given(candidate.source, in.source);
  set_path_if_given(candidate.file, in.file);
  set_if_given(candidate.entry, in.entry);
  return candidate;
}

}  // namespace

kiln_status status_of_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return failure(KILN_INVALID_ARGUMENT + static_cast<int>(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return failure(KILN_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return failure(KILN_UNEXPECTED, error.what());
  } catch (...) {
    return failure(KILN_UNEXPECTED, "a callback threw an exception of its own");
  }
}

void refuse_null(const char* parameter) { throw Error(ErrorCode::invalid_argument, text::cat(parameter, " is null")); }

void require_constant(std::int32_t value, std::int32_t first, std::int32_t last, const char* field) {
  if (value >= first && value <= last) return;
  throw Error(ErrorCode::invalid_argument,
              text::cat("`", field, "` is ", value, ", which is none of the constants that kiln.h has for it"));
}

std::vector<std::filesystem::path> paths_of(const char* const* first, std::size_t count, const char* parameter) {
  return converted(first, count, parameter, [&](const char* path) {
    return platform::path_of(&given(path, text::cat("a path in ", parameter).c_str()));
  });
}

std::vector<Candidate> candidates_of(const kiln_candidates& list) {
  return converted(list.candidates, list.count, "candidates", candidate_of);
}

WeightsShape shape_of(const kiln_weights_shape& shape) {
  return {static_cast<Format>(shape.format), shape.rows, shape.columns, shape.matrices == 0 ? 1 : shape.matrices};
}

}  // namespace kiln::c

const char* kiln_last_error(void) { return kiln::platform::thread_text().c_str(); }
