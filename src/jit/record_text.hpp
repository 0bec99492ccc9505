// How a record holds text that may not be UTF-8: the key must come out the same from the record.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace kiln::jit::record {

using nlohmann::json;

/// Lines of the first version have no files, PTX or preferred rung.
inline constexpr int first_version = 1, version = 2;

/// A string, or an array of bytes.
inline json to_json(const std::string& text) {
  json value = text;
  try {
    (void)value.dump();
    return value;
  } catch (const json::type_error&) {
    return std::vector<unsigned char>(text.begin(), text.end());
  }
}

inline json to_json(const std::vector<std::string>& texts) {
  json list = json::array();
  for (const std::string& text : texts) list.push_back(to_json(text));
  return list;
}

/// An object, or an array of pairs if a name is not UTF-8.
inline json to_json(const std::map<std::string, std::string>& texts) {
  const bool is_object = std::ranges::all_of(texts, [](const auto& one) { return to_json(one.first).is_string(); });
  json out = is_object ? json::object() : json::array();
  for (const auto& [name, text] : texts) {
    if (is_object) {
      out[name] = to_json(text);
    } else {
      out.push_back(json::array({to_json(name), to_json(text)}));
    }
  }
  return out;
}

inline std::string text_of(const json& value) {
  if (!value.is_array()) return value.get<std::string>();
  const auto bytes = value.get<std::vector<unsigned char>>();
  return {bytes.begin(), bytes.end()};
}

inline std::vector<std::string> list_of(const json& value) {
  std::vector<std::string> texts;
  for (const json& item : value.get_ref<const json::array_t&>()) texts.push_back(text_of(item));
  return texts;
}

inline std::map<std::string, std::string> map_of(const json& value) {
  std::map<std::string, std::string> texts;
  if (value.is_array()) {
    for (const json& pair : value) texts[text_of(pair.at(0))] = text_of(pair.at(1));
  } else {
    for (const auto& [name, text] : value.get_ref<const json::object_t&>()) texts[name] = text_of(text);
  }
  return texts;
}

}  // namespace kiln::jit::record
