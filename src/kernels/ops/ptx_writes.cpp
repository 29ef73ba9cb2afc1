#include "kernels/ops/ptx_writes.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "cuda/binary/ptx_tokens.hpp"
#include "util/strings.hpp"

namespace preheat::ops {
namespace {

/// An instruction, with each operand reduced to its first word: "[%rd1+4]" is "%rd1", and "-16" is "-".
struct PtxInstruction {
  std::string_view opcode;  ///< The name with its qualifiers, such as "st.global.f32".
  std::vector<std::string_view> operands{};
  std::size_t results = 1;  ///< How many operands it sets, if it sets any. A vector's registers each count.

  [[nodiscard]] std::string_view name() const { return opcode.substr(0, opcode.find('.')); }
  [[nodiscard]] std::string_view operand(std::size_t i) const { return i < operands.size() ? operands[i] : ""; }
};

/// Returns the instructions that can pass an address on or write through one. A vector's registers each count as an
/// operand.
std::vector<PtxInstruction> read_address_instructions(std::string_view body) {
  constexpr std::array<std::string_view, 18> names{"ld",   "mov", "cvta", "add",      "sub",  "mad",
                                                   "selp", "and", "or",   "xor",      "shfl", "st",
                                                   "atom", "red", "cp",   "multimem", "wmma", "discard"};
  std::vector<PtxInstruction> instructions;
  PtxTokens tokens(body);
  for (std::string_view token = tokens.next(); !token.empty(); token = tokens.next()) {
    PtxInstruction instruction{token};
    if (!contains(token, ".") || std::ranges::count(names, instruction.name()) == 0) continue;
    bool starts_operand = true;
    bool is_in_results = false;
    for (token = tokens.next(); !token.empty() && token != ";"; token = tokens.next()) {
      if (token == ":") {
        // The tokeniser cuts a qualifier such as ".L2::evict_last" apart, and the rest of the opcode with it.
        if (tokens.next() == ":") tokens.next();
      } else if (token == ",") {
        starts_operand = true;
      } else if (token == "{") {
        is_in_results = instruction.operands.empty();
      } else if (token == "}") {
        if (std::exchange(is_in_results, false)) instruction.results = instruction.operands.size();
      } else if (token != "[" && std::exchange(starts_operand, false)) {
        instruction.operands.push_back(token);
      }
    }
    instructions.push_back(std::move(instruction));
  }
  return instructions;
}

/// Maps each register, and each parameter's name, to the parameters whose memory it may point into.
class AddressOrigins {
 public:
  AddressOrigins(const PtxEntry& entry, const std::vector<PtxInstruction>& instructions) {
    for (std::size_t i = 0; i < std::min(entry.parameters.size(), ParameterSet().size()); ++i)
      origins_[entry.parameters[i].name].set(i);
    // A loop may use a register ahead of the instruction that sets it, so repeat until nothing is added.
    for (bool grew = true; std::exchange(grew, false);) {
      for (const PtxInstruction& instruction : instructions) {
        for (std::size_t i = 0; i < instruction.results; ++i) {
          const ParameterSet added = of_result(instruction) & ~of(instruction.operand(i));
          if (added.none()) continue;
          origins_[instruction.operand(i)] |= added;
          grew = true;
        }
      }
    }
  }

  [[nodiscard]] ParameterSet of(std::string_view operand) const {
    const auto found = origins_.find(operand);
    return found == origins_.end() ? ParameterSet() : found->second;
  }

 private:
  /// The low bits of an address and the distance between two addresses are mere numbers, which point nowhere. A shuffle
  /// moves an address in two halves, which `mov` splits and joins. A mask that is no constant is taken to align one.
  [[nodiscard]] ParameterSet of_result(const PtxInstruction& instruction) const {
    const std::string_view name = instruction.name();
    const auto source = [&](std::size_t i) { return of(instruction.operand(instruction.results - 1 + i)); };
    if (name == "shfl" || name == "cvta" || instruction.opcode.starts_with("ld.param")) return source(1);
    if (name == "mov" || name == "add" || name == "selp" || name == "or" || name == "xor") return source(1) | source(2);
    if (name == "mad") return source(3);
    if (name == "sub" && source(2).none()) return source(1);
    if (name == "and" && starts_with_any(instruction.operand(2), {"-", "%"})) return source(1) | source(2);
    return {};
  }

  std::unordered_map<std::string_view, ParameterSet> origins_;
};

}  // namespace

PointerUses find_pointer_uses(const PtxEntry& entry, std::string_view body) {
  const std::vector<PtxInstruction> instructions = read_address_instructions(body);
  const AddressOrigins origins(entry, instructions);
  PointerUses uses;
  for (const PtxInstruction& instruction : instructions) {
    const std::string_view name = instruction.name();
    const auto is = [&](std::string_view prefix) { return instruction.opcode.starts_with(prefix); };
    const bool copies = name == "cp" && !contains(instruction.opcode, "prefetch");
    if (name == "st" || name == "red" || name == "discard" || copies || is("wmma.store") || is("multimem.st") ||
        is("multimem.red"))
      uses.written |= origins.of(instruction.operand(0));
    if (name == "atom") {
      for (const std::string_view operand : instruction.operands) uses.written |= origins.of(operand);
    }
    for (std::size_t i = 1; name == "st" && i < instruction.operands.size(); ++i)
      uses.escaped |= origins.of(instruction.operand(i));
  }
  return uses;
}

}  // namespace preheat::ops
