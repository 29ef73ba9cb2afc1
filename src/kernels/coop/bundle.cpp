// Implements `Bundle`: validate the specs, compile the providers to LTO-IR, lay out their scratch, and write the
// header.
#include <algorithm>
#include <set>

#include <preheat/bundle.hpp>

#include "compile/request/request.hpp"
#include "cuda/toolchain/target.hpp"
#include "kernels/coop/render.hpp"
#include "util/fail.hpp"
#include "util/fields.hpp"
#include "util/hash.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"
#include "util/text.hpp"

namespace preheat {
namespace {

using coop::Spec;

constexpr std::size_t max_bundle_specs = 1000;
/// Items live in registers, and a thread has only 255 of those.
constexpr std::uint64_t max_items_per_thread = 256;

/// Parses the specs, and checks that they agree on the block's shape. A warp's spec that states none takes that of the
/// others, or a block of one warp if no spec states one.
std::vector<Spec> read_specs(const std::vector<std::string>& texts) {
  if (texts.empty() || texts.size() > max_bundle_specs)
    reject("a bundle has from 1 to {} specs, not {}", max_bundle_specs, texts.size());
  std::vector<Spec> specs(texts.begin(), texts.end());
  const auto first = std::ranges::find_if(specs, [](const Spec& spec) { return spec.block().has_value(); });
  const Dim3 block = (first != specs.end() ? first->block() : std::nullopt).value_or(32);
  for (Spec& spec : specs) {
    spec.set_default_block(block);
    if (const std::string own = coop::format_shape(spec.block().value_or(block)); own != coop::format_shape(block)) {
      reject("{} is for a block of {}, and {} for one of {}; a bundle serves one kernel, and so one shape",
             first->qualified_name(), coop::format_shape(block), spec.qualified_name(), own);
    }
  }
  return specs;
}

/// Throws if the spec names a type or an operator that is neither built in nor mentioned in the user's source, which is
/// usually a typing mistake. If the source includes a header, the name may come from there, so the compiler decides.
void check_names(const Spec& spec, std::string_view source) {
  for (const std::string_view option : {"type", "values", "op"}) {
    const bool is_user_defined =
        option == "op" ? spec.has_user_operator() : spec.has(option) && spec.dtype(option) == Dtype::opaque;
    const std::string name = spec.value_of(option);
    if (!is_user_defined || contains(source, "include") || has_identifier(source, name.substr(name.rfind(':') + 1)))
      continue;
    reject("{}: {} is '{}', which is not one of {}, and no source of yours defines it", spec.qualified_name(), option,
           name,
           option == "op" ? join(coop::split_words(spec.primitive().operators), ", ")
                          : "i8 to i64, u8 to u64, f16, bf16, f32 and f64");
  }
}

void check_scratch_fits(std::uint64_t bytes, std::string_view what, const Target& target) {
  if (bytes <= target.max_shared_bytes()) return;
  reject("{} needs at least {} bytes of scratch, and a block on {} has {} of shared memory; use fewer threads or items",
         what, bytes, target.real(), target.max_shared_bytes());
}

/// Sets each provider's offset within the bundle's scratch, and returns the total size.
std::size_t plan_scratch(std::vector<Provider>& providers, ScratchLayout layout) {
  std::size_t end = 0;
  for (Provider& provider : providers) {
    if (layout == ScratchLayout::exclusive && provider.scratch_bytes != 0)
      provider.scratch_offset = (end + provider.scratch_align - 1) / provider.scratch_align * provider.scratch_align;
    end = std::max(end, provider.scratch_offset + provider.scratch_bytes);
  }
  return end;
}

/// Adds the spec's provider, unless an equal one has the same name already. Different providers of one primitive get
/// the default names block_load, block_load_2 and so on.
void add_provider(std::vector<Provider>& providers, const Spec& spec, const BundleOptions& options) {
  if (coop::has_word("scratch Scratch Int block_x block_y block_z", spec.given_name()))
    reject("a provider cannot be named '{}', which the bundle uses itself", spec.given_name());
  std::string stem = spec.qualified_name();
  std::ranges::replace(stem, '.', '_');
  // The symbol has a hash of all that defines the provider, so that a stale header fails to link and cannot call the
  // wrong code.
  Fields made_from;
  made_from.add("spec", spec.text()).add("source", options.source.bytes);
  for (const auto& [macro, value] : options.options.defines) made_from.add("define", macro + "=" + value);
  const std::string hash = made_from.digest();
  Provider added{
      .name = spec.given_name().empty() ? stem : spec.given_name(),
      .spec = spec.text(),
      .symbol = fmt::format("{}_{}_{:.12}", options.name, stem, hash),
      .scratch_bytes = spec.primitive().min_scratch_bytes != nullptr ? spec.primitive().min_scratch_bytes(spec) : 0};
  for (int number = 2;; ++number) {
    const auto existing = std::ranges::find(providers, added.name, &Provider::name);
    if (existing == providers.end()) break;
    if (existing->spec == added.spec) return;
    if (!spec.given_name().empty()) reject("two different providers are named '{}'", added.name);
    added.name = fmt::format("{}_{}", stem, number);
  }
  providers.push_back(std::move(added));
}

/// Returns the request that compiles the providers, and sets `identity` to a digest of their symbols. The request also
/// asks for the size and alignment of each provider's scratch and of each user struct.
Request request_for(const std::vector<Provider>& providers, const BundleOptions& options, std::string& identity) {
  std::map<std::string, Spec> specs;
  for (const Provider& provider : providers) specs.try_emplace(provider.symbol, provider.spec);
  std::set<std::string> facts;
  Fields made_from;
  for (const auto& [symbol, spec] : specs) {
    made_from.add("provider", symbol);
    facts.insert({symbol + std::string(coop::bytes_suffix), symbol + std::string(coop::align_suffix)});
    for (const char* option : {"type", "values"}) {
      if (spec.has(option) && spec.dtype(option) == Dtype::opaque)
        facts.insert({"sizeof(" + spec.cxx_type(option) + ")", "alignof(" + spec.cxx_type(option) + ")"});
    }
  }
  identity = made_from.digest();
  Request request{.source = coop::render_source(specs, options.source.bytes, options.options.defines),
                  .name = options.source.name.empty() ? options.name + ".cu" : options.source.name,
                  .options = options.options,
                  .emit = Emit::ltoir,
                  .reuse_preamble = true,
                  .facts = {facts.begin(), facts.end()},
                  .backend = Backend::nvrtc};
  request.options.defines.clear();
  request.generated[digest(request.source)] = "providers " + identity;
  return request;
}

}  // namespace

struct Bundle::Contents {
  BundleOptions options;
  std::vector<Provider> providers;
  Artifact artifact;
  Dim3 block;
  /// A digest of the specs and the user's source. Packs depend on it, so it must be the same in every release.
  std::string identity;
  std::size_t scratch_bytes = 0;
  std::size_t scratch_align = 1;
  std::string header{};
};

Bundle::Bundle(const std::vector<std::string>& texts, BundleOptions options, const Compiler& compiler) {
  if (!is_identifier(options.name)) reject("a bundle's name is '{}'; expected an identifier", options.name);
  options.source.bytes = decode_text(std::move(options.source.bytes), "the bundle's source");
  options.options = normalise({.options = std::move(options.options)}).options;
  const std::vector<Spec> specs = read_specs(texts);
  std::vector<Provider> providers;
  for (const Spec& spec : specs) {
    check_names(spec, options.source.bytes);
    add_provider(providers, spec, options);
  }
  options.options.arch = single_target(options.options.arch);
  const Target target = Target::parse(options.options.arch.empty() ? compiler.default_arch() : options.options.arch);
  // The scratch is planned twice: with lower bounds now, to fail before a compile, and then with the compiler's sizes.
  const auto plan = [&] {
    for (const Provider& provider : providers) check_scratch_fits(provider.scratch_bytes, provider.spec, target);
    const std::size_t bytes = plan_scratch(providers, options.scratch);
    check_scratch_fits(bytes, "with exclusive scratch, the bundle", target);
    return bytes;
  };
  plan();
  for (const Spec& spec : specs) {
    if (std::max(spec.number("items"), spec.number("runs")) > max_items_per_thread)
      reject("{}: a thread may hold at most {} items", spec.text(), max_items_per_thread);
  }

  std::string identity;
  const Artifact artifact = compiler.compile(request_for(providers, options, identity));
  std::size_t align = 1;
  for (Provider& provider : providers) {
    const auto fact = [&](std::string_view suffix) {
      return static_cast<std::size_t>(artifact.fact(provider.symbol + std::string(suffix)));
    };
    provider.scratch_bytes = fact(coop::bytes_suffix);
    provider.scratch_align = fact(coop::align_suffix);
    align = std::max(align, provider.scratch_align);
  }
  const std::size_t bytes = plan();
  const auto contents = std::make_shared<Contents>(Contents{std::move(options), std::move(providers), artifact,
                                                            specs.front().block().value_or(1), identity, bytes, align});
  contents_ = contents;
  contents->header = coop::render_header(*this, contents->options.name);
}

Request Bundle::attach(Request request) const {
  const BundleOptions& options = contents_->options;
  if (!request.headers.try_emplace(options.name + ".h", header()).second)
    reject("the request has a header {}.h already; give this bundle another name", options.name);
  request.inputs.push_back({options.name + ".ltoir", artifact().code()});
  request.inputs.insert(request.inputs.end(), options.inputs.begin(), options.inputs.end());
  request.options.lto = true;
  if (request.options.arch.empty()) request.options.arch = options.options.arch;

  Fields layout;
  layout.add("providers", contents_->identity).add("scratch", static_cast<std::uint64_t>(options.scratch));
  for (const Provider& provider : providers()) layout.add("name", provider.name + " " + provider.symbol);
  request.generated[digest(header())] = "header of providers " + layout.digest();
  return request;
}

const Artifact& Bundle::artifact() const { return contents_->artifact; }
const std::string& Bundle::header() const { return contents_->header; }
const std::vector<Provider>& Bundle::providers() const { return contents_->providers; }
std::size_t Bundle::scratch_bytes() const { return contents_->scratch_bytes; }
std::size_t Bundle::scratch_align() const { return contents_->scratch_align; }
Dim3 Bundle::block() const { return contents_->block; }

}  // namespace preheat
