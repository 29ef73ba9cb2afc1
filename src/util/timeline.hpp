#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

namespace preheat {

using Clock = std::chrono::steady_clock;

/// A range in NVIDIA's profilers, for as long as it lives.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name);
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange();

 private:
  void* domain_;
};

/// Where one request's time went. One thread uses it at a time.
class Timeline {
 public:
  struct Span {
    const char* phase;
    Clock::time_point begin;
    Clock::time_point end;
    int thread;  ///< 0 for time that no thread spent: waiting.
  };

  /// Times a phase, for as long as it lives.
  class Phase {
   public:
    Phase(Timeline& timeline, const char* name) : timeline_(timeline), name_(name), range_(name) {}
    Phase(const Phase&) = delete;
    Phase& operator=(const Phase&) = delete;
    ~Phase();

   private:
    Timeline& timeline_;
    const char* name_;
    NvtxRange range_;
    Clock::time_point begin_ = Clock::now();
  };

  /// Counts the time since the last span, or since the start, as `phase`.
  void waited(const char* phase);
  /// Drops all but the first `count` spans, so that the time since counts as the next wait.
  void rewind(std::size_t count) { spans_.resize(count); }

  [[nodiscard]] Clock::time_point start() const { return start_; }
  [[nodiscard]] const std::vector<Span>& spans() const { return spans_; }
  /// Each phase's sum, and the "total" until now.
  [[nodiscard]] std::map<std::string, double> milliseconds() const;

 private:
  Clock::time_point start_ = Clock::now();
  std::vector<Span> spans_;
};

}  // namespace preheat
