#include "cache/remote.hpp"

#include <array>
#include <memory>
#include <utility>

#include "cache/fields.hpp"
#include "platform/socket.hpp"
#include "platform/text.hpp"

namespace kiln::cache {
namespace {

constexpr std::size_t max_value_bytes = 64 << 20;
constexpr std::size_t max_entries_per_key = 16;
constexpr std::size_t receive_bytes = 64 << 10;

std::string value_name(const Key& key) { return text::cat("kiln:v1:", key.hex()); }

// A server's error may quote the command, and so the password. Only its first word is looked at.
std::string explain_error(std::string_view command, std::string_view error) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> reasons{{
      {"NOAUTH", "it wants a password"},
      {"WRONGPASS", "the user or the password is wrong"},
      {"NOPERM", "this user is not allowed to"},
      {"READONLY", "it is a read-only replica"},
      {"OOM", "it is full"},
      {"LOADING", "it is still starting"},
      {"MOVED", "it is part of a cluster, which kiln cannot use"},
  }};
  for (const auto& [code, reason] : reasons) {
    if (error.starts_with(code)) return text::cat("it refused ", command, ": ", reason);
  }
  return text::cat("it refused ", command);
}

// The commands here need only three kinds of reply, so the protocol is a few lines. hiredis has no build for MinGW.
class Session {
 public:
  Session(const RemoteAddress& address, std::chrono::milliseconds patience)
      : connection_(address.host, address.port, patience) {
    if (!address.user.empty()) {
      call({"AUTH", address.user, address.password});
    } else if (!address.password.empty()) {
      call({"AUTH", address.password});
    }
    if (address.database != 0) call({"SELECT", text::cat(address.database)});
  }

  /// The reply's text; empty if there is no such value.
  std::string call(std::initializer_list<std::string_view> words) {
    std::string command = text::cat('*', words.size(), line_end);
    for (const std::string_view word : words) command += text::cat('$', word.size(), line_end, word, line_end);
    connection_.send(command);

    // "+text", "-error", or "$length" and then that many bytes.
    std::string reply;
    receive_more(reply);
    const char kind = reply[0];
    require(kind == '+' || kind == '-' || kind == '$');
    while (reply.find(line_end) == std::string::npos) {
      require(reply.size() < receive_bytes);
      receive_more(reply);
    }
    const std::string line = reply.substr(1, reply.find(line_end) - 1);
    if (kind == '-') throw RemoteRefusal(explain_error(*words.begin(), line));
    if (kind == '+' || line == "-1") return kind == '+' ? line : "";

    const auto length = text::parse_number<std::size_t>(line);
    require(length.has_value());
    if (*length > max_value_bytes) throw std::runtime_error("its reply is too long");
    const std::size_t start = 1 + line.size() + line_end.size();
    while (reply.size() < start + *length + line_end.size()) receive_more(reply);
    return reply.substr(start, *length);
  }

 private:
  static constexpr std::string_view line_end = "\r\n";

  static void require(bool holds) {
    if (!holds) throw std::runtime_error("it does not answer as Redis does");
  }

  void receive_more(std::string& reply) { reply += connection_.receive(buffer_); }

  std::string buffer_ = std::string(receive_bytes, '\0');
  platform::Connection connection_;
};

Remote::Fetched unpack(const Key& key, std::string_view value) {
  Remote::Fetched fetched;
  for (std::size_t count = 0; count < max_entries_per_key; ++count) {
    const auto field = take_field(value);
    if (!field) break;
    if (auto entry = decode(key, *field)) {
      fetched.entries.push_back(std::move(*entry));
    } else {
      fetched.damaged = true;
    }
  }
  if (!value.empty()) fetched.damaged = true;
  return fetched;
}

}  // namespace

Remote::Fetched Remote::fetch(const Key& key) const {
  return unpack(key, Session(address_, patience_).call({"GET", value_name(key)}));
}

// If two hosts add different entries to one key at the same instant, one is lost, which costs a compile.
void Remote::publish(const Key& key, const Entry& entry) const {
  std::string value;
  append_field(value, encode(key, entry));
  if (value.size() > max_value_bytes) return;

  Session session(address_, patience_);
  std::size_t count = 1;
  for (const Entry& other : unpack(key, session.call({"GET", value_name(key)})).entries) {
    if (other.attributes == entry.attributes) continue;
    const std::string encoded = encode(key, other);
    if (++count > max_entries_per_key || value.size() + length_bytes + encoded.size() > max_value_bytes) break;
    append_field(value, encoded);
  }
  session.call({"SET", value_name(key), value});
}

}  // namespace kiln::cache
