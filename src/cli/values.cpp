#include "cli/values.hpp"

#include <algorithm>

#include "cache/config.hpp"

namespace kiln::cli {

std::vector<std::string> items_of(std::string_view option, const std::vector<std::string>& lists) {
  std::string joined = text::join(lists, ",");
  std::replace_if(
      joined.begin(), joined.end(), [](char c) { return c == ';' || c == ' ' || c == '\n'; }, ',');
  const auto items = text::split(joined, ',');
  if (items.empty() && !lists.empty()) wrong_usage(option, " is empty; give it a value or leave it out");
  return {items.begin(), items.end()};
}

int parse_count(std::string_view option, std::string_view text, int least, int most) {
  const auto count = text::parse_number<int>(text::trim(text));
  if (!count || *count < least || *count > most) {
    wrong_usage(option, " takes a whole number from ", least, " to ", most, ", not '", text, "'");
  }
  return *count;
}

std::vector<int> parse_counts(std::string_view option, const std::vector<std::string>& lists) {
  std::vector<int> counts;
  for (const auto& item : items_of(option, lists)) counts.push_back(parse_count(option, item));
  return counts;
}

int parse_bytes(std::string_view option, std::string_view text) {
  const auto bytes = cache::parse_size(text);
  if (!bytes || *bytes > INT32_MAX)
    wrong_usage(option, " takes a size under 2G, such as 49152 or 48K, not '", text, "'");
  return static_cast<int>(*bytes);
}

std::vector<Format> parse_formats(std::string_view option, const std::vector<std::string>& lists) {
  std::vector<Format> chosen;
  for (const auto& item : items_of(option, lists)) {
    if (text::lower(item) == "all") {
      chosen.insert(chosen.end(), formats().begin(), formats().end());
    } else {
      chosen.push_back(parse_format(item));
    }
  }
  return chosen;
}

void refuse_dash(std::string_view file) {
  if (file == "-") wrong_usage("kiln writes no code to standard output; name a file in place of -");
}

}  // namespace kiln::cli
