#include "tests/bench/peers/probes.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>

#include "base/files.h"
#include "tests/guest/harness/sockets.h"

namespace capfence::test {
namespace {

constexpr int kRepeats = 201;

double Median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

// Only `call` is timed. It gives what its last system call did, and a failure ends the benchmark.
template <typename Call, typename Prepare>
double TimeOf(Call call, Prepare prepare) {
  std::vector<double> samples;
  for (int i = 0; i < kRepeats; ++i) {
    prepare();
    const BootTime start = BootNow();
    const long result = call(i);
    samples.push_back(static_cast<double>(BootNow() - start));
    Checked(result, "make a call that should be allowed");
  }
  return Median(samples);
}

long OpenAndClose(const char* path) {
  const int fd = open(path, O_RDONLY);
  return fd < 0 ? fd : close(fd);
}

using Figures = std::vector<std::pair<std::string, double>>;

Figures TimeCalls(const Load& load) {
  const auto nothing = [] {};
  const double clock = TimeOf([](int) { return 0; }, nothing);
  Figures figures;
  const auto add = [&](const char* work, auto call, auto prepare) {
    figures.emplace_back(work, TimeOf(call, prepare) - clock);
  };
  const char* first = load.file.c_str();
  const char* second = load.other_file.c_str();
  const int file = Checked(open(first, O_RDONLY), "open a file");
  const int udp = Checked(socket(AF_INET, SOCK_DGRAM, 0), "make a socket");
  sockaddr_in peer{AF_INET, htons(kSinkPort), {htonl(INADDR_LOOPBACK)}};
  const auto* address = reinterpret_cast<const sockaddr*>(&peer);
  char byte = 0;
  const auto open_first = [&](int) { return OpenAndClose(first); };
  const auto dial = [&](int) { return connect(udp, address, sizeof(peer)); };

  add("open", open_first, nothing);
  add(
      "open_alternating", [&](int i) { return OpenAndClose(i % 2 == 0 ? first : second); },
      nothing);
  add("pread", [&](int) { return pread(file, &byte, 1, 0); }, nothing);
  add("connect", dial, nothing);
  add("send", [&](int) { return send(udp, &byte, 1, 0); }, nothing);

  // These two take the full decision, and then remember it.
  std::array names = {load.work + "/one", load.work + "/other"};
  WriteFile(names[0], "");
  add("open_cold", open_first, [&] {
    Checked(rename(names[0].c_str(), names[1].c_str()), "rename a file");
    std::swap(names[0], names[1]);
    OpenAndClose(second);  // The first call after a rename does not try to remember.
  });
  Checked(unlink(names[0].c_str()), "remove a file");
  uint32_t host = 0;
  add("connect_cold", dial, [&] { peer.sin_addr.s_addr = htonl(INADDR_LOOPBACK + ++host % 200); });
  return figures;
}

Figures TimePrograms(const Load& load) {
  Checked(chdir(load.work.c_str()), "enter the work tree");
  for (const char* name : {"HOME", "TMPDIR"}) setenv(name, load.work.c_str(), 1);
  return {{"git_status", CpuTimeOf({"git", "status", "--porcelain"}, 5)},
          {"c_build", CpuTimeOf({"make", "-s", "-B", "-C", "c"}, 3)}};
}

void Measure(std::string_view system, const Confine& confine,
             const std::function<Figures()>& time) {
  std::array<int, 2> ends{};
  Checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const Fd results(ends[0]);
  Fd writer(ends[1]);
  const pid_t child = Checked(fork(), "fork");
  if (child == 0) {
    // A pipe is free under every system.
    dup2(writer.get(), STDOUT_FILENO);
    try {
      confine();
      for (const auto& [work, value] : time()) PrintFigure(work, system, value);
      _exit(0);
    } catch (const std::exception& error) {
      std::puts(error.what());
      _exit(1);
    }
  }
  const int status = AwaitExit(child);
  std::string text(4096, '\0');
  writer.Reset(-1);
  text.resize(Checked(read(results.get(), text.data(), text.size()), "read the figures"));
  if (status != 0) throw std::runtime_error(fmt::format("under {}: {}", system, text));
  fmt::print("{}", text);
}

double RunOnce(const Strings& command) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  const pid_t child = Checked(fork(), "fork");
  if (child == 0) {
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    execvp(words[0], words.data());
    _exit(127);
  }
  int status = 0;
  rusage usage{};
  Checked(wait4(child, &status, 0, &usage), "wait for " + command[0]);
  if (status != 0) throw std::runtime_error(fmt::format("{} gave status {}", command[0], status));
  const auto nanoseconds = [](timeval time) {
    return (time.tv_sec * 1'000'000 + time.tv_usec) * 1000;
  };
  return static_cast<double>(nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime));
}

}  // namespace

void PrintFigure(std::string_view work, std::string_view system, double value) {
  fmt::print("figure\t{}\t{}\t{:.0f}\n", work, system, value);
}

void MeasureCalls(const Load& load, std::string_view system, const Confine& confine) {
  const Server sink(SOCK_DGRAM, "127.0.0.1", kSinkPort);
  Measure(system, confine, [&] { return TimeCalls(load); });
}

void MeasurePrograms(const Load& load, std::string_view system, const Confine& confine) {
  Measure(system, confine, [&] { return TimePrograms(load); });
}

double CpuTimeOf(const Strings& command, int runs) {
  RunOnce(command);
  std::vector<double> samples(runs);
  for (double& sample : samples) sample = RunOnce(command);
  return Median(samples);
}

}  // namespace capfence::test
