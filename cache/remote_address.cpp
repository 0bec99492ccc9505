#include "cache/remote_address.hpp"

#include <charconv>

#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::cache {
namespace {

constexpr auto npos = std::string_view::npos;

[[noreturn]] void refuse(std::string_view reason) {
  throw Error(ErrorCode::invalid_argument,
              text::cat("KILN_CACHE_REMOTE ", reason, "; write redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]"));
}

std::string percent_decoded(std::string_view text) {
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    std::uint8_t byte = 0;
    const char* digits = text.data() + i + 1;
    if (text[i] == '%' && i + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      out += static_cast<char>(byte);
      i += 2;
    } else {
      out += text[i];
    }
  }
  return out;
}

std::string_view after_scheme(std::string_view url) {
  const auto end = url.find("://");
  const std::string scheme = end == npos ? "" : text::lower(url.substr(0, end));
  if (scheme == "rediss" || scheme == "valkeys") refuse("asks for TLS, which kiln lacks (use a local TLS proxy)");
  if (scheme != "redis" && scheme != "valkey") refuse("does not start with redis://");
  return url.substr(end + 3);
}

}  // namespace

RemoteAddress RemoteAddress::parse(std::string_view url) {
  RemoteAddress address;
  std::string_view rest = after_scheme(text::trim(url));

  // The last '@', so that a password works as typed whatever signs it holds.
  if (const auto at = rest.rfind('@'); at != npos) {
    const std::string_view login = rest.substr(0, at);
    const auto colon = login.find(':');
    if (colon != npos) address.user = percent_decoded(login.substr(0, colon));
    address.password = percent_decoded(colon == npos ? login : login.substr(colon + 1));
    rest.remove_prefix(at + 1);
  }
  if (const auto slash = rest.find('/'); slash != npos) {
    const auto database = slash + 1 == rest.size() ? 0U : text::parse_number<unsigned>(rest.substr(slash + 1));
    if (!database) refuse("has a database that is not a number");
    address.database = *database;
    rest = rest.substr(0, slash);
  }
  if (const auto colon = rest.rfind(':'); colon != npos && !rest.ends_with(']')) {
    address.port = text::parse_number<std::uint16_t>(rest.substr(colon + 1)).value_or(0);
    if (address.port == 0) refuse("has a port that is not a number from 1 to 65535");
    rest = rest.substr(0, colon);
  }
  const bool bracketed = rest.starts_with('[') && rest.ends_with(']');
  address.host = text::lower(bracketed ? rest.substr(1, rest.size() - 2) : rest);
  const char* allowed = bracketed ? "0123456789abcdef:." : "0123456789abcdefghijklmnopqrstuvwxyz.-_";
  if (address.host.empty() || address.host.find_first_not_of(allowed) != npos) refuse("names no valid host");
  return address;
}

std::string RemoteAddress::display() const {
  return text::cat("redis://", host.find(':') == npos ? host : text::cat('[', host, ']'), ':', port,
                   database == 0 ? "" : text::cat('/', database));
}

}  // namespace kiln::cache
