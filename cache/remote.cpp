#include "cache/remote.hpp"

#include <hiredis/hiredis.h>

#include <array>
#include <memory>
#include <utility>

#include "cache/fields.hpp"
#include "platform/socket.hpp"
#include "platform/text.hpp"

namespace kiln::cache {
namespace {

constexpr std::size_t max_value_bytes = 64 << 20;
constexpr std::size_t max_reply_bytes = max_value_bytes + 64;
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

// hiredis speaks the protocol, but not on its own socket: that raises SIGPIPE, and its time-out starts afresh with
// each byte that a slow server sends.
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
    send(words);
    const Reply reply = receive();
    const std::string_view body = reply->str != nullptr ? std::string_view(reply->str, reply->len) : "";
    if (reply->type == REDIS_REPLY_ERROR) throw RemoteRefusal(explain_error(*words.begin(), body));
    return std::string(body);
  }

 private:
  using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

  void send(std::initializer_list<std::string_view> words) {
    std::vector<const char*> starts;
    std::vector<std::size_t> lengths;
    for (const std::string_view word : words) {
      starts.push_back(word.data());
      lengths.push_back(word.size());
    }
    char* command = nullptr;
    const auto length = redisFormatCommandArgv(&command, static_cast<int>(words.size()), starts.data(), lengths.data());
    if (length < 0) throw std::bad_alloc();
    const std::unique_ptr<char, void (*)(char*)> owner(command, redisFreeCommand);
    connection_.send({command, static_cast<std::size_t>(length)});
  }

  Reply receive() {
    const std::unique_ptr<redisReader, void (*)(redisReader*)> reader(redisReaderCreate(), redisReaderFree);
    if (!reader) throw std::bad_alloc();
    std::string buffer(receive_bytes, '\0');
    void* reply = nullptr;
    for (std::size_t received = 0; reply == nullptr;) {
      const std::string_view bytes = connection_.receive(buffer);
      // No command here is answered with an array, for which hiredis would allocate whatever size is claimed.
      const bool expected = received > 0 || bytes[0] == '$' || bytes[0] == '+' || bytes[0] == '-';
      received += bytes.size();
      if (received > max_reply_bytes) throw std::runtime_error("its reply is too long");
      if (!expected || redisReaderFeed(reader.get(), bytes.data(), bytes.size()) != REDIS_OK ||
          redisReaderGetReply(reader.get(), &reply) != REDIS_OK) {
        throw std::runtime_error("it does not answer as Redis does");
      }
    }
    return {static_cast<redisReply*>(reply), freeReplyObject};
  }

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
