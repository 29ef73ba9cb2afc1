// Seeded property tests of the stored formats.
#include <random>

#include "cache/artifact/artifact_format.hpp"
#include "cache/store/envelope.hpp"
#include "fuzz/targets.hpp"
#include "support/sandbox.hpp"
#include "util/fields.hpp"
#include "util/url.hpp"

namespace preheat {
namespace {

std::string random_text(std::mt19937& random) {
  constexpr std::string_view alphabet("a 1:\n\0\xff-", 8);
  std::string text(random() % 12, ' ');
  for (char& c : text) c = alphabet[random() % alphabet.size()];
  return text;
}

std::string mutate(std::string text, std::mt19937& random) {
  const std::size_t at = random() % text.size();
  switch (random() % 4) {
    case 0:
      return text.substr(0, at);
    case 1:
      return text.insert(at, random() % 2 == 0 ? "99999999999999999999" : random_text(random));
    case 2:
      return text.erase(at, 1 + (random() % 4));
    default:
      text[at] = static_cast<char>(text[at] ^ (1 << (random() % 8)));
      return text;
  }
}

TEST(Formats, AnArtifactComesBackAsItWas) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    Artifact::Contents contents{.code = "x" + random_text(random),
                                .emit = Emit::ptx,
                                .arch = "sm_100f",
                                .cuda_version = round,
                                .kernels = {},
                                .log = random_text(random)};
    for (auto left = random() % 4; left > 0; --left) {
      const auto number = static_cast<std::uint32_t>(random());
      const Parameter parameter{
          random_text(random), static_cast<TypeKind>(number % 8), number, static_cast<TypeKind>(number % 7), ~number,
          number % 2 == 0};
      contents.kernels[random_text(random)] = {random_text(random), random() % 2 == 0,
                                               std::vector(random() % 3, parameter)};
    }
    const std::string unknown = Fields().add("from a later release", random_text(random)).text();
    const Artifact::Contents back = decode_artifact(unwrap("k", wrap("k", unknown + encode_artifact(contents))));
    EXPECT_EQ(
        std::tie(back.code, back.emit, back.arch, back.cuda_version, back.kernels, back.log),
        std::tie(contents.code, contents.emit, contents.arch, contents.cuda_version, contents.kernels, contents.log));
  }
}

TEST(Formats, AnEnvelopeNoticesEveryChange) {
  std::mt19937 random(2);
  const std::string wrapped = wrap("key", fuzz_targets().at("artifact").seed);
  for (int round = 0; round < 2000; ++round) {
    const std::string changed = mutate(wrapped, random);
    if (changed == wrapped) continue;
    EXPECT_THROW(unwrap("key", changed), Error);
  }
  EXPECT_THAT(error_of([&] { unwrap("ke", wrapped); }).message(), HasSubstr("another key"));
}

TEST(Formats, EachParserTakesItsSeedAndRefusesWhatIsMalformedWithAnError) {
  std::mt19937 random(3);
  for (const auto& [name, target] : fuzz_targets()) {
    target.parse(target.seed);
    int refused = 0;
    for (int round = 0; round < 1500; ++round) {
      try {
        target.parse(mutate(target.seed, random));
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 0) << name;
  }
}

TEST(Formats, AUrlShowsNoSecret) {
  const Url url = Url::parse("HTTPS://me:s@c%2Fr%3ft@[::1]:8443/cache/?token=secret", "it");
  EXPECT_EQ(url.shown(), "https://[::1]:8443/cache");
  EXPECT_EQ(std::tie(url.user, url.password, url.query), std::tuple("me", "s@c/r?t", "token=secret"));
  for (const char* bad : {"ftp://:secret@host", "redis://:secret@", "redis://:secret@host:0", "redis://me:secret",
                          "http://a/secret@b", "http://a/x#secret", "secret"}) {
    EXPECT_THAT(error_of([&] { Url::parse(bad, "it"); }).message(), Not(HasSubstr("secret")));
  }
}

}  // namespace
}  // namespace preheat
