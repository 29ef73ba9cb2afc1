#include "frontends/python/values.hpp"

#include "compile/request/request.hpp"
#include "util/config.hpp"

namespace preheat::python {
namespace {

// Each `visit_fields` lists a struct's fields once, for both `Reader` and `Writer`, and returns the name of its
// dataclass. The three wrappers below mark the fields whose C++ type does not say how to convert them.

/// A number of bytes, which may be given as text such as "2GiB".
struct Size {
  std::optional<std::uint64_t>& bytes;
};
/// Macros, whose values may be dtypes, numbers or None as well as text.
struct Defines {
  std::map<std::string, std::string>& macros;
};
/// A string that always goes back to Python as `bytes`, although it may be given as a `str`.
struct Binary {
  std::string& bytes;
};

const char* visit_fields(Options& options, auto field) {
  field("arch", options.arch);
  field("defines", Defines{options.defines});
  field("include_dirs", options.include_dirs);
  field("std", options.std);
  field("debug", options.debug);
  field("line_info", options.line_info);
  field("fast_math", options.fast_math);
  field("relocatable", options.relocatable);
  field("default_device", options.default_device);
  field("max_registers", options.max_registers);
  field("flags", options.flags);
  field("lto", options.lto);
  field("link_flags", options.link_flags);
  field("long_int64", options.long_int64);
  return "Options";
}

const char* visit_fields(Input& input, auto field) {
  field("name", input.name);
  field("bytes", Binary{input.bytes});
  return "Input";
}

const char* visit_fields(Request& request, auto field) {
  field("source", request.source);
  field("name", request.name);
  field("headers", request.headers);
  field("kernels", request.kernels);
  field("options", request.options);
  field("emit", request.emit);
  field("directory", request.directory);
  field("reuse_preamble", request.reuse_preamble);
  field("timeout", request.timeout);
  field("inputs", request.inputs);
  field("facts", request.facts);
  field("backend", request.backend);
  field("generated", request.generated);
  return "Request";
}

const char* visit_fields(Settings& settings, auto field) {
  field("cache_dir", settings.cache_dir);
  field("cache_size", Size{settings.cache_size});
  field("pch", settings.pch);
  field("pch_heap_size", Size{settings.pch_heap_size});
  field("jobs", settings.jobs);
  field("timeout", settings.timeout);
  field("worker_memory", Size{settings.worker_memory});
  field("trace", settings.trace);
  field("cuda_root", settings.cuda_root);
  field("cutlass_root", settings.cutlass_root);
  field("worker", settings.worker);
  field("nvcc", settings.nvcc);
  field("nvdisasm", settings.nvdisasm);
  field("cache", settings.cache);
  field("packs", settings.packs);
  field("pack_mode", settings.pack_mode);
  field("remote", settings.remote);
  field("remote_token", settings.remote_token);
  field("remote_ca", settings.remote_ca);
  field("remote_read_only", settings.remote_read_only);
  field("remote_timeout", settings.remote_timeout);
  return "Settings";
}

template <class T>
concept HasFields =
    std::same_as<T, Options> || std::same_as<T, Input> || std::same_as<T, Request> || std::same_as<T, Settings>;

template <HasFields T>
nb::object class_of(T& value) {
  return nb::module_::import_("preheat._values").attr(visit_fields(value, [](const char*, const auto&) {}));
}

[[noreturn]] void wrong_type(nb::handle value, std::string_view what, std::string_view expected) {
  reject("{} must be {}, and is {}", what, expected, describe_object(value));
}

/// Reads one Python value into a field of any type. `what` names it in errors.
struct Reader {
  nb::handle value;
  std::string_view what;

  template <class T>
  [[nodiscard]] T cast(std::string_view expected) const {
    T result{};
    if (!nb::try_cast(value, result)) wrong_type(value, what, expected);
    return result;
  }
  [[nodiscard]] std::string text() const { return cast<std::string>("a str"); }

  void into(std::string& field) const { field = read_bytes(value, what); }
  void into(Binary field) const { into(field.bytes); }
  void into(fs::path& field) const { field = read_path(value, what); }
  void into(bool& field) const { field = cast<bool>("True or False"); }
  void into(int& field) const { field = cast<int>("an int of up to 32 bits"); }
  void into(Seconds& field) const { field = Seconds(cast<double>("a number of seconds")); }
  void into(Emit& field) const { field = parse_emit(text(), what); }
  void into(Backend& field) const { field = parse_backend(text(), what); }
  void into(PchMode& field) const { field = parse_pch_mode(text(), what); }
  void into(PackMode& field) const { field = parse_pack_mode(text(), what); }
  void into(Defines field) const { field.macros = read_defines(value, what); }
  void into(Size field) const {
    if (value.is_none()) return;
    field.bytes = nb::isinstance<nb::str>(value) ? parse_size(text(), what)
                                                 : cast<std::uint64_t>("a number of bytes, or text such as '2GiB'");
  }
  void into(std::map<std::string, std::string>& field) const {
    if (!nb::hasattr(value, "items")) wrong_type(value, what, "a dict");
    for (const nb::handle item : value.attr("items")()) {
      const std::string part = fmt::format("each name and text of {}", what);
      field[read_bytes(item[0], part)] = read_bytes(item[1], part);
    }
  }
  template <class T>
  void into(std::optional<T>& field) const {
    if (!value.is_none()) into(field.emplace());
  }
  template <class T>
  void into(std::vector<T>& field) const {
    if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) wrong_type(value, what, "a list");
    for (const nb::handle item : value) Reader{item, fmt::format("each of {}", what)}.into(field.emplace_back());
  }
  template <HasFields T>
  void into(T& field) const {
    const nb::object type = class_of(field);
    if (!nb::isinstance(value, type))
      wrong_type(value, what, fmt::format("a preheat.{}", text_of(type.attr("__name__"))));
    visit_fields(field, [&](const char* name, auto&& member) { Reader{nb::getattr(value, name), name}.into(member); });
  }
};

/// Converts a field of any type into a Python value.
struct Writer {
  static nb::object of(const std::string& field) {
    const bool binary = field.find('\0') != std::string::npos;
    return binary ? to_bytes(field)
                  : steal_or_throw(PyUnicode_DecodeUTF8(field.data(), std::ssize(field), "surrogateescape"));
  }
  static nb::object of(Binary field) { return to_bytes(field.bytes); }
  static nb::object of(const fs::path& field) { return of(field.native()); }
  static nb::object of(std::integral auto field) { return nb::cast(field); }
  static nb::object of(Seconds field) { return nb::cast(field.count()); }
  template <class Enum>
    requires std::is_enum_v<Enum>
  static nb::object of(Enum field) {
    return to_str(to_string(field));
  }
  static nb::object of(Size field) { return of(field.bytes); }
  static nb::object of(Defines field) { return of(field.macros); }
  static nb::object of(const std::map<std::string, std::string>& field) {
    nb::dict result;
    for (const auto& [name, text] : field) result[of(name)] = of(text);
    return result;
  }
  template <class T>
  static nb::object of(const std::optional<T>& field) {
    return field ? of(*field) : nb::none();
  }
  template <class T>
  static nb::object of(const std::vector<T>& field) {
    nb::list result;
    for (const T& item : field) result.append(of(item));
    return result;
  }
  template <HasFields T>
  static nb::object of(T field) {
    nb::dict members;
    visit_fields(field, [&](const char* name, const auto& member) { members[name] = of(member); });
    return class_of(field)(**members);
  }
};

}  // namespace

Request read_request(nb::handle request) {
  Request result;
  Reader{request, "a request"}.into(result);
  return result;
}

Settings read_settings(nb::handle settings) {
  Settings result;
  Reader{settings, "settings"}.into(result);
  return result;
}

nb::object to_python(const Request& request) { return Writer::of(request); }

nb::object to_python(const Settings& settings) { return Writer::of(settings); }

fs::path read_path(nb::handle path, std::string_view what) {
  if (!nb::isinstance<nb::str>(path) && !nb::isinstance<nb::bytes>(path) && !nb::hasattr(path, "__fspath__"))
    wrong_type(path, what, "a path");
  std::string text = read_bytes(path, what);
  if (text.find('\0') != std::string::npos) reject("{} holds a NUL", what);
  return text;
}

std::map<std::string, std::string> read_defines(nb::handle defines, std::string_view what) {
  if (!nb::hasattr(defines, "items")) wrong_type(defines, what, "a dict");
  std::map<std::string, std::string> macros;
  Reader{nb::module_::import_("preheat._spelling").attr("spell_defines")(defines), what}.into(macros);
  return macros;
}

std::string read_bytes(nb::handle value, std::string_view what) {
  nb::object plain = nb::hasattr(value, "__fspath__") ? steal_or_throw(PyOS_FSPath(value.ptr())) : nb::borrow(value);
  if (nb::isinstance<nb::str>(plain))
    plain = steal_or_throw(PyUnicode_AsEncodedString(plain.ptr(), "utf-8", "surrogateescape"));
  if (PyObject_CheckBuffer(plain.ptr()) == 0) wrong_type(value, what, "a str or bytes");
  return std::string(view_of(nb::borrow<nb::bytes>(steal_or_throw(PyBytes_FromObject(plain.ptr())))));
}

Compiler read_compiler(nb::handle compiler) {
  if (compiler.is_none()) return Compiler::shared();
  const nb::object native = nb::getattr(compiler, "_native", nb::none());
  if (!nb::isinstance<Compiler>(native)) wrong_type(compiler, "compiler", "a preheat.Compiler");
  return nb::cast<Compiler>(native);
}

}  // namespace preheat::python
