#include "compile/diagnosis.hpp"

#include <algorithm>
#include <array>

#include "compile/compiler_core.hpp"
#include "compile/nvcc/tools.hpp"
#include "compile/worker/launcher.hpp"
#include "cuda/binary/ptx.hpp"
#include "cuda/toolchain/target.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"
#include "util/wrapper_script.hpp"

namespace preheat {
namespace {

constexpr const char* trial_kernel = "__global__ void kernel(int* out) { *out = 1; }";

/// Runs each check in turn. One that throws becomes a finding, and the rest go on.
class Doctor {
 public:
  explicit Doctor(const Config& config) : config_(config), core_(config) {}

  std::vector<Finding> examine() {
    const bool compiles = attempt("nvrtc", Health::broken, [&] { check_nvrtc(); });
    if (compiles) {
      attempt("nvjitlink", Health::limited, [&] { check_linker(); });
      check_headers();
      attempt("nvcc", Health::limited, [&] { check_nvcc(); });
      attempt("pch", Health::limited, [&] { check_pch(); });
    }
    findings_.push_back({"workers", Health::ok,
                         fmt::format("up to {}, for {} cores and {} of memory", config_.jobs, config_.resources.cores,
                                     format_bytes(config_.resources.memory))});
    attempt("gpu", Health::limited, [&] { check_devices(); });
    list_others();
    return std::move(findings_);
  }

 private:
  template <class Check>
  bool attempt(const char* subject, Health otherwise, Check check) {
    try {
      check();
      return true;
    } catch (const Error& error) {
      findings_.push_back({subject, otherwise, error.message()});
      return false;
    }
  }

  [[nodiscard]] Request request_for(const std::string& source) const {
    Request request{.source = source, .name = "doctor.cu"};
    request.options.arch =
        fmt::format("sm_{}", std::ranges::count(info_.capabilities, 80) != 0 ? 80 : info_.capabilities.back());
    return request;
  }

  void compile(const std::string& source) {
    core_.compile_bypassing_stores(request_for("#pragma nv_no_pch\n" + source));
  }

  /// Links a kernel as a request would, and returns the error, or an empty string if there is none.
  std::string try_link() {
    Request request = request_for(trial_kernel);
    request.options.lto = true;
    try {
      core_.compile_bypassing_stores(request);
      return {};
    } catch (const Error& error) {
      return error.message();
    }
  }

  [[nodiscard]] std::string install_advice() const {
    const auto wheels = cuda_.missing_wheels(true);
    if (wheels.empty()) return "reinstall " + cuda_.root.native();
    if (cuda_.layout == "pip") return "pip install '" + join(wheels, "' '") + "'";
    return fmt::format("complete the {} at {} with what these wheels hold: {}",
                       cuda_.layout == "conda" ? "conda environment" : "toolkit", cuda_.root.native(),
                       join(wheels, ", "));
  }

  void check_nvrtc() {
    cuda_ = core_.services.tools().toolchain.cuda;
    info_ = core_.backends.nvrtc().pch_store().plain_workers(compiler_environment())->info(wait_options_);
    compile(trial_kernel);
    findings_.push_back(
        {"nvrtc",
         Health::ok,
         fmt::format("NVRTC {} at {} ({} layout) compiles for sm_{} to sm_{}", format_cuda_version(info_.cuda_version),
                     cuda_.nvrtc.native(), cuda_.layout, info_.capabilities.front(), info_.capabilities.back()),
         {},
         cuda_.nvrtc});
  }

  void check_linker() {
    Finding finding{"nvjitlink", Health::limited, "not found beside NVRTC", install_advice()};
    if (!cuda_.mismatches.empty()) finding.detail += "; cannot use " + join(cuda_.mismatches, " or ");
    if (!cuda_.nvjitlink.empty()) {
      const LinkerReport linker = query_linker(find_worker(config_), cuda_.nvjitlink, {config_.timeout});
      finding.detail =
          fmt::format("nvJitLink {} at {}", format_cuda_version(linker.cuda_version), cuda_.nvjitlink.native());
      finding.remedy = "install nvJitLink " + format_cuda_version(std::max(info_.cuda_version, 12030));
      if (!linker.error.empty()) {
        finding.detail = linker.error;
      } else if (linker.cuda_version != 0 && linker.cuda_version < info_.cuda_version) {
        finding.detail += " is older than NVRTC, and cannot link its LTO-IR";
      } else if (std::string error = try_link(); !error.empty()) {
        finding.detail = std::move(error);
      } else {
        finding = {finding.subject, Health::ok, finding.detail + " links"};
      }
    }
    finding.path = cuda_.nvjitlink;
    findings_.push_back(std::move(finding));
  }

  void check_headers() {
    const auto check = [&](const char* subject, const fs::path& folder, const char* header, const std::string& remedy) {
      if (folder.empty()) {
        findings_.push_back({subject, Health::limited, "not found", remedy});
      } else if (attempt(subject, Health::limited, [&] { compile(fmt::format("#include <{}>\n", header)); })) {
        findings_.push_back(
            {subject, Health::ok, fmt::format("<{}> compiles, from {}", header, folder.native()), {}, folder});
      } else {
        findings_.back().remedy = remedy;
        findings_.back().path = folder;
      }
    };
    check("cuda headers", cuda_.runtime_headers, "cuda_fp16.h", install_advice());
    check("cccl", cuda_.cccl_headers, "cub/warp/warp_reduce.cuh", install_advice());
    check("curand", cuda_.curand_headers, "curand_kernel.h", install_advice());
    check("cutlass", core_.services.tools().toolchain.cutlass_headers, "cute/layout.hpp",
          "pip install --no-deps nvidia-cutlass, or set PREHEAT_CUTLASS_ROOT");
  }

  void check_nvcc() {
    const NvccTools tools = NvccTools::find(config_, core_.services.tools_for_programs().toolchain, {});
    Request request = request_for(trial_kernel);
    request.backend = Backend::nvcc;
    core_.compile_bypassing_stores(request);
    std::string detail =
        fmt::format("{} compiles, with the host compiler {}", tools.nvcc.native(), tools.host_compiler.native());
    // The back end prefers the nvcc that is beside NVRTC, and the drop-in the one that a build would have run.
    const fs::path on_path = past_wrapper_scripts(find_real_nvcc(config_));
    if (std::error_code ignored; !fs::equivalent(on_path, tools.nvcc, ignored))
      detail += fmt::format("; `preheat nvcc` runs {} instead, which is first on PATH", on_path.native());
    findings_.push_back({"nvcc", Health::ok, std::move(detail), {}, tools.nvcc});
  }

  void check_pch() {
    if (!info_.has_pch) {
      findings_.push_back({"pch", Health::limited, "unsupported by this NVRTC", "install NVRTC 12.8 or newer"});
      return;
    }
    if (config_.pch == PchMode::off) {
      findings_.push_back({"pch", Health::limited, "off", "unset PREHEAT_PCH"});
      return;
    }
    PchStore& pch_store = core_.backends.nvrtc().pch_store();
    pch_store.ignore_stored_self_test_failure();
    const PchLocation location = pch_store.location_for({}, compiler_environment());
    if (location.root.empty()) fail(ErrorKind::system, "{}; set PREHEAT_CACHE_DIR or TMPDIR", location.no_pch_reason);
    const SelfTestResult self_test = pch_store.rerun_self_test(location);
    Finding finding{
        "pch",
        self_test.pch_works && self_test.names_complete && location.mode == config_.pch ? Health::ok : Health::limited,
        fmt::format("mode {}, in {}, with a heap of {}; the self-test {}", to_string(location.mode),
                    location.root.native(), format_bytes(config_.pch_heap_size),
                    self_test.detail.empty() ? "passed" : "failed: " + self_test.detail)};
    finding.path = location.root;
    if (location.mode != config_.pch) finding.remedy = "set PREHEAT_CACHE_DIR to a private directory on a local disk";
    if (!self_test.pch_works) finding.remedy = "nothing: preheat does without what failed, and is only slower";
    findings_.push_back(std::move(finding));
  }

  void check_devices() {
    const DeviceReport report = query_devices(find_worker(config_));
    if (report.devices.empty()) {
      findings_.push_back({"gpu", Health::limited, report.error.empty() ? "the driver lists no device" : report.error,
                           "launching needs a GPU and its driver; compiling needs only --arch"});
      return;
    }
    Finding finding{"gpu", Health::ok,
                    fmt::format("the driver serves CUDA {} and PTX ISA {}", format_cuda_version(report.driver_version),
                                format_ptx_isa(ptx_isa_of_cuda(report.driver_version)))};
    for (const DeviceInfo& device : report.devices)
      finding.detail += fmt::format("; {} (sm_{})", device.name, device.capability);
    if (report.driver_version / 1000 < info_.cuda_version / 1000) {
      finding.health = Health::limited;
      finding.remedy =
          fmt::format("it cannot load code from NVRTC {}: update it, or point PREHEAT_CUDA_ROOT at CUDA {}",
                      format_cuda_version(info_.cuda_version), report.driver_version / 1000);
    }
    findings_.push_back(std::move(finding));
  }

  void list_others() {
    if (cuda_.nvrtc.empty()) return;  // The error has listed them.
    for (const fs::path& root : search_roots(config_)) {
      for (const Installation& other : installations_under(root)) {
        std::error_code ignored;
        if (!fs::equivalent(other.nvrtc, cuda_.nvrtc, ignored))
          findings_.push_back({"not used", Health::ok, other.describe()});
      }
    }
  }

  const Config& config_;
  CompilerCore core_;
  WaitOptions wait_options_{Seconds(120)};
  Installation cuda_;
  WorkerInfo info_;
  std::vector<Finding> findings_;
};

}  // namespace

std::string_view to_string(Health health) {
  constexpr std::array names{"ok", "limited", "broken"};
  return names.at(static_cast<std::size_t>(health));
}

std::vector<Finding> diagnose(const Settings& settings) {
  const Config config(settings);
  return Doctor(config).examine();
}

}  // namespace preheat
