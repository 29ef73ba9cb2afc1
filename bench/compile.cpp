// A long-running process that uses preheat, driven by ours.py. Each line of input is
// "FILE<tab>KERNEL[<tab>NAME<tab>VALUE]...", where a NAME is a macro, "--fact" or "--link". For each line, it compiles
// for sm_90 and prints the milliseconds, the PCH's status, and its own resident memory in bytes.
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <sstream>

#include <preheat/preheat.hpp>

namespace {

long resident_bytes() {
  long size = 0;
  long resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * ::getpagesize();
}

std::string next_field(std::istream& fields) {
  std::string field;
  std::getline(fields, field, '\t');
  return field;
}

}  // namespace

int main() try {
  std::cout << "0 none " << resident_bytes() << '\n' << std::flush;
  const preheat::Compiler compiler({.cache = false});
  for (std::string line; std::getline(std::cin, line);) {
    const auto start = std::chrono::steady_clock::now();
    std::istringstream fields(line);
    preheat::Request request = preheat::Request::from_file(next_field(fields));
    request.kernels = {next_field(fields)};
    request.options.arch = "sm_90";
    for (std::string name; !(name = next_field(fields)).empty();) {
      const std::string value = next_field(fields);
      if (name == "--fact") {
        request.facts.push_back(value);
      } else if (name == "--link") {
        request.options.lto = true;
        request.inputs.push_back(preheat::Input::from_file(value));
      } else {
        request.options.defines[name] = value;
      }
    }
    std::string_view pch = "error";
    try {
      pch = to_string(compiler.compile(request).record().pch.value_or(preheat::PchStatus::off));
    } catch (const preheat::Error& error) {
      if (error.kind() != preheat::ErrorKind::compile) throw;
    }
    const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
    std::cout << elapsed.count() << ' ' << pch << ' ' << resident_bytes() << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
