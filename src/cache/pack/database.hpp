// As much of SQLite as packs need. Every call holds `process_mutex`, so that a forked child finds SQLite's locks free.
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

/// Each failure is an `Error` with SQLite's words.
class Database {
 public:
  using Value = std::variant<std::int64_t, std::string_view, Blob>;

  /// The rows of a query; it starts before the first.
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

  // These two distrust what they read, and take no lock on it. `bytes` must outlive the database.
  static Database read(const std::string& absolute_path);
  static Database read_memory(std::string_view bytes);
  static Database create(const std::string& absolute_path);

  /// Texts and blobs must outlive the rows.
  [[nodiscard]] Rows query(std::string_view sql, const std::vector<Value>& values = {}) const;
  void execute(std::string_view sql, const std::vector<Value>& values = {}) const { query(sql, values).next(); }

 private:
  Database(const std::string& name, int flags);
  void distrust() const;

  std::unique_ptr<sqlite3, void (*)(sqlite3*)> handle_;
};

}  // namespace preheat
