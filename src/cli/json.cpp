#include "cli/json.hpp"

#include <nlohmann/json.hpp>

namespace kiln::cli {
namespace {

using Document = nlohmann::ordered_json;

struct Convert {
  template <class Scalar>
  Document operator()(const Scalar& scalar) const {
    return scalar;
  }
  Document operator()(const Json::Array& items) const {
    auto array = Document::array();
    for (const Json& item : items) array.push_back(std::visit(*this, item.value));
    return array;
  }
  Document operator()(const Json::Object& members) const {
    auto object = Document::object();
    for (const auto& [key, member] : members) object[key] = std::visit(*this, member.value);
    return object;
  }
};

}  // namespace

std::string Json::dump() const {
  return std::visit(Convert{}, value).dump(2, ' ', false, Document::error_handler_t::replace);
}

}  // namespace kiln::cli
