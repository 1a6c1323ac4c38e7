#include "runtime/podman_image.h"

#include <boost/algorithm/string/replace.hpp>
#include <boost/json/parse.hpp>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "runtime/spec.h"

namespace capfence::runtime {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

constexpr size_t kMostFileBytes = size_t{256} << 20;

// `folder` is STORE/DRIVER-containers/ID. The id of its image is empty if it has none.
std::optional<std::string> ImageOf(const fs::path& folder) {
  for (const char* name : {"volatile-containers.json", "containers.json"}) {
    json::error_code error;
    const json::value all =
        json::parse(ReadFile(folder.parent_path() / name, kMostFileBytes).value_or(""), error);
    if (!all.is_array()) continue;
    for (const json::value& container : all.get_array()) {
      if (TextIn(container, "id") == folder.filename()) return TextIn(container, "image");
    }
  }
  return std::nullopt;
}

// A manifest is searched as text, since podman's parser takes keys that ours would not.
bool HasOurAnnotation(std::string manifest) {
  for (const char letter : kOurAnnotations)
    boost::ireplace_all(manifest, fmt::format("\\u{:04x}", int{letter}), std::string(1, letter));
  return manifest.find("\"" + std::string(kOurAnnotations)) != std::string::npos;
}

// An image has one for each digest that it was pulled by, with its name in base64. Returns whether
// it found any.
Result<bool> CheckManifests(const fs::path& image) {
  bool found = false;
  std::error_code error;
  for (const fs::directory_entry& file : fs::directory_iterator(image, error)) {
    const std::string name = file.path().filename();
    if (name != "manifest" && !name.starts_with("=bWFuaWZlc3Qt")) continue;
    CF_ASSIGN(std::string manifest, ReadFile(file.path(), kMostFileBytes));
    if (HasOurAnnotation(std::move(manifest))) {
      return Fail(Code::kForbidden,
                  "the image has an annotation that starts with {}, and an image may not choose "
                  "what it is allowed: build it again without that",
                  kOurAnnotations);
    }
    found = true;
  }
  return found;
}

}  // namespace

// With a transient store the bundle is elsewhere, but the root is still three levels down.
Result<> CheckImageChoosesNothing(const std::string& bundle, const std::string& root) {
  constexpr std::string_view kEnding = "-containers";
  const fs::path folder = fs::path(bundle).parent_path();
  std::string images = folder.parent_path().filename();
  if (!images.ends_with(kEnding)) return {};
  images.replace(images.size() - kEnding.size(), kEnding.size(), "-images");
  const std::optional<std::string> image = ImageOf(folder);
  if (image == "") return {};
  for (const fs::path& beneath : {fs::path(bundle), fs::path(root)}) {
    if (!image) break;
    CF_ASSIGN(const bool found,
              CheckManifests(beneath.parent_path().parent_path().parent_path() / images / *image));
    if (found) return {};
  }
  return Fail(
      Code::kForbidden,
      "the image's manifest is not in the container's store, so the annotations might be the "
      "image's: pull it into that store, or leave them out and use `capfence grant`");
}

}  // namespace capfence::runtime
