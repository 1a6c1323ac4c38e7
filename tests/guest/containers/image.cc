#include "tests/guest/containers/image.h"

#include <boost/json/serialize.hpp>
#include <filesystem>

namespace capfence::test {
namespace {

namespace fs = std::filesystem;

// Moves the file among the blobs, and gives its descriptor.
Fields AddBlob(const fs::path& layout, const fs::path& file, const std::string& type) {
  const std::string digest = OutputOf({"sha256sum", file}).substr(0, 64);
  const uint64_t size = fs::file_size(file);
  fs::rename(file, layout / "blobs/sha256" / digest);
  return {{"mediaType", "application/vnd.oci.image." + type},
          {"digest", "sha256:" + digest},
          {"size", size}};
}

Fields AddJson(const fs::path& layout, const Fields& content, const std::string& type) {
  WriteFile(layout / "new", boost::json::serialize(content));
  return AddBlob(layout, layout / "new", type + ".v1+json");
}

std::string PathOf(const Fields& descriptor) {
  return "blobs/sha256/" + Json(descriptor).Text("digest").substr(7);
}

}  // namespace

void MakeRoot(const std::string& folder) {
  const fs::path root = folder;
  for (const char* name : {"bin", "etc", "tmp", "home"}) fs::create_directories(root / name);
  fs::permissions(root, fs::perms::others_read | fs::perms::others_exec, fs::perm_options::add);
  fs::copy_file("/usr/bin/busybox", root / "bin/busybox");
  for (const char* name : {"sh",       "cat",   "chmod", "cp",    "env",   "grep",    "httpd",
                           "id",       "ln",    "ls",    "mkdir", "mount", "mv",      "nc",
                           "nslookup", "sleep", "touch", "true",  "tty",   "unshare", "wget"})
    fs::create_symlink("busybox", root / "bin" / name);
  for (const std::string name : {"lib", "lib64"}) fs::create_symlink("usr/" + name, root / name);
  WriteFile(root / "etc/passwd", "root:x:0:0::/home:/bin/sh\n");
}

std::string MakeImageArchive(const std::string& name, const Fields& annotations) {
  const fs::path folder = MakeTemporaryDirectory();
  const fs::path layout = folder / "layout";
  fs::create_directories(layout / "blobs/sha256");
  MakeRoot(folder / "root");
  OutputOf({"tar", "-C", folder / "root", "-cf", folder / "layer", "."});
  const Fields layer = AddBlob(layout, folder / "layer", "layer.v1.tar");
  const Fields settings = {
      {"Env", List({"PATH=/bin"})}, {"Cmd", List({"sleep", "1000"})}, {"Labels", annotations}};
  const Fields config =
      AddJson(layout,
              {{"architecture", "amd64"},
               {"os", "linux"},
               {"config", settings},
               {"rootfs", {{"type", "layers"}, {"diff_ids", List({Json(layer).Text("digest")})}}}},
              "config");
  Fields manifest = AddJson(layout,
                            {{"schemaVersion", 2},
                             {"mediaType", "application/vnd.oci.image.manifest.v1+json"},
                             {"config", config},
                             {"layers", boost::json::array(1, layer)},
                             {"annotations", annotations}},
                            "manifest");
  manifest["annotations"] =
      Fields{{"io.containerd.image.name", name}, {"org.opencontainers.image.ref.name", name}};
  const Fields index = {{"schemaVersion", 2}, {"manifests", boost::json::array(1, manifest)}};
  const Fields for_docker = {
      {"Config", PathOf(config)}, {"RepoTags", List({name})}, {"Layers", List({PathOf(layer)})}};
  WriteFile(layout / "index.json", boost::json::serialize(index));
  WriteFile(layout / "manifest.json", "[" + boost::json::serialize(for_docker) + "]");
  WriteFile(layout / "oci-layout", R"({"imageLayoutVersion": "1.0.0"})");
  OutputOf({"tar", "-C", layout, "-cf", folder / "image.tar", "blobs", "index.json",
            "manifest.json", "oci-layout"});
  return folder / "image.tar";
}

}  // namespace capfence::test
