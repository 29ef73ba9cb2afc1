#include "frontends/cli/jobs_file.hpp"

#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "compile/request/request.hpp"
#include "cuda/toolchain/options.hpp"
#include "frontends/cli/commands.hpp"
#include "frontends/cli/job_texts.hpp"
#include "util/config.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"
#include "util/text.hpp"

namespace preheat::cli {
namespace {

using nlohmann::json;

/// Each job holds its own copy of its source, and all jobs are in memory at once, so their sum needs a bound.
constexpr std::uint64_t max_batch_source_bytes = std::uint64_t{4} << 30;

std::string text_of(const json& value, std::string_view field) {
  if (!value.is_string()) reject("\"{}\" is {}; expected a string", field, value.dump());
  auto text = value.get<std::string>();
  if (text.find('\0') != std::string::npos) reject("\"{}\" holds a NUL", field);
  return text;
}

std::vector<std::string> texts_of(const json& value, std::string_view field) {
  if (value.is_string()) return {text_of(value, field)};
  if (!value.is_array()) reject("\"{}\" is {}; expected a list of strings", field, value.dump());
  std::vector<std::string> texts;
  for (const json& item : value) texts.push_back(text_of(item, field));
  return texts;
}

/// Reads "flags", which is a list of words, or one string that is split as a shell would split it.
std::vector<std::string> flags_of(const json& value) {
  return value.is_string() ? split_command_line(text_of(value, "flags")) : texts_of(value, "flags");
}

void add_defines(Options& options, const json& value) {
  if (!value.is_object()) reject(R"("defines" is {}; expected an object, such as {{"N": 4}})", value.dump());
  for (const auto& [name, text] : value.items()) {
    if (text.is_structured())
      reject("the macro {} is {}; expected a string, a number, true or false", name, text.dump());
    if (text.is_null()) {
      options.defines[name] = "1";
    } else {
      options.defines[name] = text.is_string() ? text.get<std::string>() : text.dump();
    }
  }
}

/// Parses one job. It rejects a repeated key, of which the JSON library would silently keep one value.
json parse_line(std::string_view line) {
  std::vector<std::set<std::string>> keys;  // The keys seen so far in each object that is still open.
  const auto check = [&](int depth, json::parse_event_t event, const json& parsed) {
    if (depth > 8) reject("this line is nested too deeply");
    if (event == json::parse_event_t::object_start) keys.emplace_back();
    if (event == json::parse_event_t::object_end) keys.pop_back();
    if (event == json::parse_event_t::key && !keys.back().insert(parsed.get<std::string>()).second) {
      reject("{} is given twice", parsed.dump());
    }
    return true;
  };
  try {
    json value = json::parse(line, check);
    if (!value.is_object()) reject(R"(expected one JSON object on each line, such as {{"file": "kernel.cu"}})");
    return value;
  } catch (const json::exception& error) {
    const std::string_view what = error.what();
    reject("expected one JSON object on each line: {}",
           what.substr(what.find(": ") == std::string_view::npos ? 0 : what.find(": ") + 2));
  }
}

/// Turns the texts of one file's jobs into requests. It reads each source once, and remembers the outputs so far, so
/// that no job overwrites another's output or source.
class JobReader {
 public:
  explicit JobReader(const CommonFlags& common)
      : path_(common.file), base_(fs::path(path_).parent_path()), common_(common) {}

  void read(std::string_view line, JobLine& job) {
    Request& request = job.request = common_.pattern;
    std::vector<fs::path> include_dirs;
    const json fields = parse_line(line);
    for (const auto& [field, value] : fields.items()) {
      if (!value.is_null()) read_field(field, value, job, include_dirs);
    }
    auto& folders = request.options.include_dirs;
    folders.insert(folders.begin(), include_dirs.begin(), include_dirs.end());
    if (job.subject.file.empty()) reject("\"file\" is missing");
    if (!common_.emit_given && fields.value("emit", json()).is_null()) infer_emit(request, job.subject.output);
    claim_output(job.subject);
    request.name = job.subject.file;
    request.source = source_of(job.subject.file);
  }

  /// Fails each job whose output is another job's source. Call it once all jobs are read.
  void reject_overwritten_sources(std::vector<JobLine>& jobs) const {
    std::set<fs::path> sources;
    for (const auto& source : sources_) sources.insert(real_path(source.first));
    for (JobLine& job : jobs) {
      const std::string& output = job.subject.output;
      if (job.error || output.empty() || !is_file(output) || !sources.contains(real_path(output))) continue;
      job.error = Error(ErrorKind::invalid_argument,
                        fmt::format("the output, {}, would overwrite another job's source", output));
    }
  }

 private:
  void read_field(const std::string& field, const json& value, JobLine& job, std::vector<fs::path>& include_dirs) {
    Request& request = job.request;
    if (field == "file") {
      job.subject.file = resolve(text_of(value, field));
    } else if (field == "output") {
      job.subject.output = resolve(text_of(value, field));
    } else if (field == "kernels") {
      request.kernels = texts_of(value, field);
    } else if (field == "defines") {
      add_defines(request.options, value);
    } else if (field == "include_dirs") {
      for (const std::string& folder : texts_of(value, field)) include_dirs.emplace_back(resolve(folder));
    } else if (field == "arch") {
      request.options.arch = value.is_number_unsigned() ? value.dump() : join(texts_of(value, field), ",");
    } else if (field == "flags") {
      std::ranges::move(flags_of(value), std::back_inserter(request.options.flags));
    } else if (field == "emit") {
      request.emit = parse_emit(text_of(value, field), "\"emit\"");
    } else if (field == "inputs") {
      for (const std::string& input : texts_of(value, field))
        request.inputs.push_back({resolve(input), source_of(resolve(input), true)});
    } else if (field == "facts") {
      request.facts = texts_of(value, field);
    } else if (field == "lto") {
      if (!value.is_boolean()) reject("\"lto\" is {}; expected true or false", value.dump());
      request.options.lto = value.get<bool>();
    } else if (field == "backend") {
      request.backend = parse_backend(text_of(value, field), "\"backend\"");
    } else {
      reject(
          "\"{}\" is not a field; expected file, kernels, defines, include_dirs, arch, emit, output, inputs, facts, "
          "lto, backend or flags",
          field);
    }
  }

  static fs::path real_path(const std::string& path) {
    std::error_code ignored;
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  }

  [[nodiscard]] std::string resolve(const std::string& path) const {
    return path.empty() ? path : (base_ / path).native();
  }

  /// Rejects an output that an earlier job writes too, unless it is a device such as /dev/null.
  void claim_output(const Subject& subject) {
    if (subject.output.empty()) return;
    check_output(subject.output, subject.file);
    check_output(subject.output, path_);
    const auto [earlier, is_new] = outputs_.emplace(real_path(subject.output), subject.line);
    if (!is_new && !earlier->first.native().starts_with("/dev/")) {
      reject("{} is already the output of line {}", subject.output, earlier->second);
    }
  }

  const std::string& source_of(const std::string& file, bool is_input = false) {
    auto found = sources_.find(file);
    if (found == sources_.end())
      found = sources_.emplace(file, is_input ? Input::from_file(file).bytes : Request::from_file(file).source).first;
    source_bytes_ += found->second.size();
    if (source_bytes_ > max_batch_source_bytes)
      reject("the sources so far pass the limit of {} for a batch", format_bytes(max_batch_source_bytes));
    return found->second;
  }

  std::string path_;
  fs::path base_;
  const CommonFlags& common_;
  std::map<std::string, std::string> sources_;  ///< The contents of each file that has been read.
  std::map<fs::path, int> outputs_;             ///< The line of the job that writes each output.
  std::uint64_t source_bytes_ = 0;
};

}  // namespace

std::vector<JobLine> read_jobs(const CommonFlags& common) {
  const std::string& path = common.file;
  const std::string text = decode_text(read_file(path == "-" ? "/dev/stdin" : path, limits::source_bytes), path);
  const std::vector<JobText> lines = split_jobs(text);
  if (lines.size() > limits::batch_requests)
    reject("{} has {} jobs; the limit is {}", path, lines.size(), limits::batch_requests);

  JobReader reader(common);
  std::vector<JobLine> jobs;
  for (const auto& [line_number, line] : lines) {
    JobLine& job = jobs.emplace_back();
    job.subject.line = line_number;
    try {
      reader.read(line, job);
    } catch (const Error& error) {
      job.error = error;
    }
  }
  reader.reject_overwritten_sources(jobs);
  return jobs;
}

}  // namespace preheat::cli
