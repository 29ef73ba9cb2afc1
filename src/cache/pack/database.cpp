#include "cache/pack/database.hpp"

#include <sqlite3.h>

#include "cache/store/envelope.hpp"
#include "util/fail.hpp"
#include "util/fork.hpp"

namespace preheat {
namespace {

void check(sqlite3* database, int status) {
  if (status != SQLITE_OK) fail(ErrorKind::system, "{}", sqlite3_errmsg(database));
}

void close_database(sqlite3* database) {
  const std::scoped_lock lock(process_mutex());
  sqlite3_close_v2(database);
}

void finalise(sqlite3_stmt* statement) {
  const std::scoped_lock lock(process_mutex());
  sqlite3_finalize(statement);
}

std::string file_uri(const std::string& path) {
  std::string uri = "file://";
  for (const char c : path)
    uri += c == '%' || c == '?' || c == '#' ? fmt::format("%{:02x}", static_cast<int>(c)) : std::string(1, c);
  return uri;
}

}  // namespace

Database::Database(const std::string& name, int flags) : handle_(nullptr, close_database) {
  const std::scoped_lock lock(process_mutex());
  sqlite3* opened = nullptr;
  const int status = sqlite3_open_v2(name.c_str(), &opened, flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(opened);
  check(opened, status);
}

Database Database::read(const std::string& absolute_path) {
  Database database(file_uri(absolute_path) + "?immutable=1", SQLITE_OPEN_READONLY);
  database.harden();
  return database;
}

Database Database::read_memory(std::string_view bytes) {
  Database database(":memory:", SQLITE_OPEN_READWRITE);
  const std::scoped_lock lock(process_mutex());
  const auto size = static_cast<sqlite3_int64>(bytes.size());
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  check(database.handle_.get(),
        sqlite3_deserialize(database.handle_.get(), "main", data, size, size, SQLITE_DESERIALIZE_READONLY));
  database.harden();
  return database;
}

Database Database::create(const std::string& absolute_path) {
  return {file_uri(absolute_path), SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE};
}

void Database::harden() const {
  const std::scoped_lock lock(process_mutex());
  sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  for (const int feature :
       {SQLITE_DBCONFIG_TRUSTED_SCHEMA, SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_ENABLE_TRIGGER}) {
    sqlite3_db_config(handle_.get(), feature, 0, nullptr);
  }
  sqlite3_limit(handle_.get(), SQLITE_LIMIT_LENGTH, max_stored_bytes);
  sqlite3_limit(handle_.get(), SQLITE_LIMIT_SQL_LENGTH, 4096);
  execute("PRAGMA cell_size_check = ON");
}

Database::Rows Database::query(std::string_view sql, const std::vector<Value>& values) const {
  const std::scoped_lock lock(process_mutex());
  sqlite3_stmt* statement = nullptr;
  check(handle_.get(),
        sqlite3_prepare_v2(handle_.get(), sql.data(), static_cast<int>(sql.size()), &statement, nullptr));
  Rows rows(statement);
  int index = 0;
  for (const Value& value : values) {
    int status = SQLITE_OK;
    if (const auto* number = std::get_if<std::int64_t>(&value)) {
      status = sqlite3_bind_int64(statement, ++index, *number);
    } else if (const auto* text = std::get_if<std::string_view>(&value)) {
      status = sqlite3_bind_text64(statement, ++index, text->data(), text->size(), SQLITE_STATIC, SQLITE_UTF8);
    } else {
      const std::string_view bytes = std::get<Blob>(value).bytes;
      status = sqlite3_bind_blob64(statement, ++index, bytes.data(), bytes.size(), SQLITE_STATIC);
    }
    check(handle_.get(), status);
  }
  return rows;
}

Database::Rows::Rows(sqlite3_stmt* statement) : statement_(statement, finalise) {}

bool Database::Rows::next() {
  const std::scoped_lock lock(process_mutex());
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) check(sqlite3_db_handle(statement_.get()), status);
  return status == SQLITE_ROW;
}

std::string Database::Rows::text(int column) const {
  const std::scoped_lock lock(process_mutex());
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return bytes != nullptr ? std::string(bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column)))
                          : "";
}

std::int64_t Database::Rows::number(int column) const {
  const std::scoped_lock lock(process_mutex());
  return sqlite3_column_int64(statement_.get(), column);
}

}  // namespace preheat
