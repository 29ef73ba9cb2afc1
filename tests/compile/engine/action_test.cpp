// The engine with actions that it has never heard of, and with an outside producer.
#include <atomic>
#include <stdexcept>

#include "compile/compiler_core.hpp"
#include "compile/internal_compiler.hpp"
#include "support/cache_sandbox.hpp"

namespace preheat {
namespace {

/// A toy back end whose source is a script. "A+B" joins the results of A and B, ">A" hands over to A, and "~A" waits
/// once. Any other source gives itself, in brackets.
class ToyAction final : public Action {
 public:
  ToyAction(Request request, std::atomic<int>& runs) : Action(std::move(request)), runs_(runs) {}

  [[nodiscard]] std::vector<Request> dependencies() const override {
    const std::string& source = request().source;
    const std::size_t plus = source.find('+');
    if (plus == std::string::npos) return {};
    return {toy(source.substr(0, plus)), toy(source.substr(plus + 1))};
  }

  BuildKey build_key(DependencyResults /*inputs*/) override {
    return {[this] { return Fields().add("toy", request().source); }, Emit::ptx};
  }

  RunOutcome run(DependencyResults inputs, Report& /*report*/, const WaitOptions& /*wait_options*/) override {
    const std::string& source = request().source;
    if (inputs.empty() && source.starts_with('>'))
      return Handover{std::make_unique<ToyAction>(toy(source.substr(1)), runs_), "it said so"};
    if (source.starts_with('~') && !std::exchange(has_waited_, true)) return Wait{Wait::For::pch, source};
    if (source == "bad") throw Error(ErrorKind::compile, "a bad toy");
    ++runs_;
    std::string code = inputs.empty() ? "[" + source + "]" : "";
    for (const DependencyResult& input : inputs) code += input.artifact.code();
    return Output{{.code = code, .emit = Emit::ptx, .arch = "sm_90", .producer = "toy"}};
  }

  static Request toy(std::string source) { return {.source = std::move(source), .options = {.arch = "sm_90"}}; }

 private:
  std::atomic<int>& runs_;
  bool has_waited_ = false;
};

class Actions : public CacheSandbox {
 protected:
  /// Runs a script with a new engine, as a new process would.
  Artifact play(const std::string& script) {
    const Config config(settings);
    CompilerCore core(config);
    const ActionFactory factory = [&](Request each) { return std::make_unique<ToyAction>(std::move(each), runs); };
    return core.engine.submit({ToyAction::toy(script)}, CompilerCore::begin_submission(1), factory).front().get();
  }

  std::atomic<int> runs{0};
};

TEST_F(Actions, ANewKindIsCachedAndSoIsEachDependency) {
  EXPECT_EQ(play("a+b").code(), "[a][b]");
  EXPECT_EQ(runs, 3);
  EXPECT_EQ(play("a+b").record().origin, Origin::disk);
  EXPECT_EQ(play("b+c").code(), "[b][c]");
  EXPECT_EQ(runs, 5);
  EXPECT_EQ(error_of([&] { play("a+bad"); }).message(), "a bad toy");
}

TEST_F(Actions, AHandoverStartsAgainAtTheCachesAndAWaitIsTimed) {
  play("a");
  const Artifact handed = play(">a");
  EXPECT_EQ(handed.code(), "[a]");
  EXPECT_EQ(handed.record().origin, Origin::disk);
  EXPECT_EQ(handed.record().backend_reason, "it said so");
  EXPECT_TRUE(play("~a").record().ms.contains("pch_wait"));
  EXPECT_EQ(runs, 2);
}

TEST_F(Actions, AProducerIsCachedThrowsItsOwnExceptionAndExplainsNoSource) {
  const auto produce = [&](const std::string& key, const std::function<std::string()>& function) {
    return InternalCompiler(Compiler(settings)).produce_ptx("toy", "sm_90", Fields().add("kernel", key), function);
  };
  EXPECT_EQ(produce("one", [] { return "first"; }), "first");
  EXPECT_EQ(produce("one", [] { return "second"; }), "first");
  EXPECT_THROW(produce("two", []() -> std::string { throw std::range_error("its own"); }), std::range_error);
  EXPECT_EQ(InternalCompiler(Compiler(settings)).explain(storing("VALUE")).reason, "the cache is empty");
}

}  // namespace
}  // namespace preheat
