// A thin wrapper of the parts of SQLite that packs need. Every call holds `process_mutex`, so that a forked child never
// inherits one of SQLite's own mutexes in the locked state.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

struct sqlite3;
struct sqlite3_stmt;

namespace preheat {

struct Blob {
  std::string_view bytes;
};

/// A connection to an SQLite database. Every failure is thrown as an `Error` with SQLite's message.
class Database {
 public:
  using Value = std::variant<std::int64_t, std::string_view, Blob>;

  /// A cursor over the rows of a query. It starts before the first row, and `next` returns false after the last.
  class Rows {
   public:
    bool next();
    [[nodiscard]] std::string text(int column) const;
    [[nodiscard]] std::int64_t number(int column) const;

   private:
    friend class Database;
    explicit Rows(sqlite3_stmt* statement);
    std::unique_ptr<sqlite3_stmt, void (*)(sqlite3_stmt*)> statement_;
  };

  /// Opens an untrusted file for reading. SQLite is told that it is immutable, so it needs no lock and no journal, and
  /// works in a read-only directory.
  static Database read(const std::string& absolute_path);
  /// Opens untrusted bytes for reading, without copying them. They must outlive the database.
  static Database read_memory(std::string_view bytes);
  static Database create(const std::string& absolute_path);

  /// Prepares `sql` with a value for each "?". Texts and blobs are not copied, so they must outlive the rows.
  [[nodiscard]] Rows query(std::string_view sql, const std::vector<Value>& values = {}) const;
  void execute(std::string_view sql, const std::vector<Value>& values = {}) const { query(sql, values).next(); }

 private:
  Database(const std::string& name, int flags);
  /// Applies SQLite's advice for untrusted files: it turns off views and triggers, limits sizes, and checks pages.
  void harden() const;

  std::unique_ptr<sqlite3, void (*)(sqlite3*)> handle_;
};

}  // namespace preheat
