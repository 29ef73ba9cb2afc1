// A remote cache in Redis or Valkey. An entry is the string "preheat:KEY". Its lease is the expiring string
// "preheat:lease:KEY", whose value is the holder's random name, or "waived".
#include <fcntl.h>
#include <hiredis/hiredis.h>

#include <mutex>
#include <vector>

#include "cache/store/envelope.hpp"
#include "cache/store/server.hpp"
#include "util/hash.hpp"
#include "util/strings.hpp"
#include "util/timeline.hpp"

namespace preheat {
namespace {

using Connection = std::unique_ptr<redisContext, void (*)(redisContext*)>;
using Words = std::vector<std::string_view>;
using RedisValue = std::optional<std::string>;

constexpr std::string_view waived = "waived";

class RedisServer : public Server {
 public:
  /// Without a password in the URL, the token is used. Failing that, redis://WORD@HOST means the password WORD.
  explicit RedisServer(const Config& config) : url_(config.remote), timeout_(config.remote_timeout) {
    if (url_.password.empty())
      url_.password = config.remote_token.empty() ? std::exchange(url_.user, {}) : config.remote_token;
  }

  RedisValue get(const std::string& key) override { return run_command({"GET", "preheat:" + key}); }
  void put(const std::string& key, std::string_view bytes) override { run_command({"SET", "preheat:" + key, bytes}); }

  bool take_lease(const std::string& key, std::chrono::milliseconds term) override {
    if (run_command({"SET", lease(key), holder_, "NX", "PX", std::to_string(term.count())})) return true;
    const RedisValue holder = run_command({"GET", lease(key)});
    return holder == waived || holder == holder_;
  }
  // The lease may expire and be taken by another process between the GET and the next command. That costs a duplicate
  // compile at worst, and avoids needing a Lua script on the server.
  void renew_lease(const std::string& key, std::chrono::milliseconds term) override {
    if (run_command({"GET", lease(key)}) == holder_) run_command({"PEXPIRE", lease(key), std::to_string(term.count())});
  }
  void end_lease(const std::string& key) override {
    if (run_command({"GET", lease(key)}) == holder_) run_command({"DEL", lease(key)});
  }
  void waive_lease(const std::string& key, std::chrono::milliseconds term) override {
    run_command({"SET", lease(key), waived, "PX", std::to_string(term.count())});
  }

 private:
  static std::string lease(const std::string& key) { return "preheat:lease:" + key; }

  /// Runs a command on an idle connection or a new one. Returns nothing for a nil reply.
  RedisValue run_command(const Words& words) {
    Connection connection = take_idle();
    const Clock::time_point start = Clock::now();
    RedisValue answer;
    try {
      if (connection) answer = exchange(*connection, words);
    } catch (const Error&) {
      // The server may have closed the connection while it was idle. That fails at once, unlike a time-out, and is
      // worth one more try on a new connection.
      if (connection->err == 0 || Clock::now() - start > timeout_ / 2) throw;
      connection.reset();
    }
    if (!connection) {
      connection = connect();
      answer = exchange(*connection, words);
    }
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(connection));
    return answer;
  }

  Connection take_idle() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return {nullptr, redisFree};
    Connection connection = std::move(idle_.back());
    idle_.pop_back();
    return connection;
  }

  [[nodiscard]] Connection connect() const {
    const auto microseconds = std::chrono::duration_cast<std::chrono::microseconds>(timeout_).count();
    const timeval limit{microseconds / 1'000'000, microseconds % 1'000'000};
    const std::string host = url_.host.starts_with('[') ? url_.host.substr(1, url_.host.size() - 2) : url_.host;
    Connection connection(redisConnectWithTimeout(host.c_str(), url_.port != 0 ? url_.port : 6379, limit), redisFree);
    if (!connection || connection->err != 0)
      fail(ErrorKind::system, "{}", connection ? connection->errstr : "out of memory");
    ::fcntl(connection->fd, F_SETFD, FD_CLOEXEC);
    redisSetTimeout(connection.get(), limit);
    if (!url_.password.empty()) {
      exchange(*connection, url_.user.empty() ? Words{"AUTH", url_.password} : Words{"AUTH", url_.user, url_.password});
    }
    if (!url_.path.empty()) exchange(*connection, {"SELECT", std::string_view(url_.path).substr(1)});
    return connection;
  }

  // Sends a command and reads its reply. This drives hiredis step by step, because `redisCommand` bounds neither the
  // size of a reply nor the total time. It also refuses arrays, for which hiredis would allocate whatever size they
  // claim.
  RedisValue exchange(redisContext& context, const Words& words) const {
    std::vector<const char*> starts;
    std::vector<std::size_t> sizes;
    for (const std::string_view word : words) {
      starts.push_back(word.data());
      sizes.push_back(word.size());
    }
    const Clock::time_point start = Clock::now();
    const auto check = [&](int status) {
      if (status != REDIS_OK && context.err != REDIS_ERR_IO) fail(ErrorKind::system, "{}", context.errstr);
      if (status != REDIS_OK && errno != EAGAIN) fail_errno("the connection broke");
      if (status != REDIS_OK || Clock::now() - start > timeouts_per_exchange * timeout_)
        fail(ErrorKind::system, "it timed out");
    };
    check(redisAppendCommandArgv(&context, static_cast<int>(words.size()), starts.data(), sizes.data()));
    for (int sent = 0; sent == 0;) check(redisBufferWrite(&context, &sent));
    void* raw = nullptr;
    while (raw == nullptr) {
      check(redisBufferRead(&context));
      const redisReader& reader = *context.reader;
      if (reader.len > max_stored_bytes)
        fail(ErrorKind::system, "its reply is larger than {}", format_bytes(max_stored_bytes));
      if (reader.ridx < 0 && reader.pos < reader.len && !contains("$+-:", {&reader.buf[reader.pos], 1})) {
        fail(ErrorKind::system, "it does not answer as Redis does");
      }
      check(redisGetReplyFromReader(&context, &raw));
    }
    const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(raw), freeReplyObject);
    if (reply->type == REDIS_REPLY_NIL) return std::nullopt;
    std::string text(reply->str != nullptr ? reply->str : "", reply->len);
    if (reply->type != REDIS_REPLY_ERROR) return text;
    // Redis's error may quote the command, so for AUTH, which holds the password, only the error's code is reported.
    throw Refusal(fmt::format("{} got {:.200}", words[0], words[0] == "AUTH" ? text.substr(0, text.find(' ')) : text));
  }

  Url url_;
  Seconds timeout_;
  std::string holder_ = random_name();
  std::mutex mutex_;
  std::vector<Connection> idle_;
};

}  // namespace

std::unique_ptr<Server> make_redis_server(const Config& config) { return std::make_unique<RedisServer>(config); }

}  // namespace preheat
