#include "tests/bench/tasks.h"

#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <cstdio>

#include "tests/guest/harness/process.h"

namespace capfence::test {

struct Tasks::Mailbox {
  sem_t asked{};
  sem_t changed{};  // The task has answered, or some child has ended.
  Action action = nullptr;
  Address peer;
  std::atomic<int> answer;
};

namespace {

constexpr int kUnanswered = -1;

std::atomic<sem_t*> awaited;

void WakeTheWaiter(int /*signal*/) {
  if (sem_t* semaphore = awaited) sem_post(semaphore);
}

long DoNothing(Address /*peer*/) { return 0; }

}  // namespace

Tasks::Tasks(size_t count) : pids_(count) {
  void* memory = mmap(nullptr, count * sizeof(Mailbox), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Checked(memory == MAP_FAILED ? -1 : 0, "map the mailboxes");
  mailboxes_ = {static_cast<Mailbox*>(memory), count};
  struct sigaction action{};
  action.sa_handler = WakeTheWaiter;
  action.sa_flags = SA_RESTART;
  Checked(sigaction(SIGCHLD, &action, nullptr), "handle SIGCHLD");
}

Tasks::~Tasks() {
  std::signal(SIGCHLD, SIG_DFL);
  awaited = nullptr;
  std::erase(pids_, 0);
  for (const pid_t pid : pids_) kill(pid, SIGKILL);
  for (const pid_t pid : pids_) waitpid(pid, nullptr, 0);
  munmap(mailboxes_.data(), mailboxes_.size_bytes());
}

void Tasks::Start(size_t task, const std::function<void()>& confine) {
  Mailbox& mailbox = *new (&mailboxes_[task]) Mailbox();
  sem_init(&mailbox.asked, 1, 0);
  sem_init(&mailbox.changed, 1, 0);
  pids_[task] = Checked(fork(), "fork");
  if (pids_[task] == 0) Serve(task, confine);
  if (Run(task, DoNothing) != 0) throw std::runtime_error("a task died as it started");
}

void Tasks::Serve(size_t task, const std::function<void()>& confine) {
  Mailbox& mailbox = mailboxes_[task];
  try {
    close_range(STDERR_FILENO + 1, ~0U, 0);
    Checked(prctl(PR_SET_PDEATHSIG, SIGKILL), "follow the parent");
    Checked(prctl(PR_SET_DUMPABLE, 0), "forbid core dumps");
    confine();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench: %s\n", error.what());
    _exit(1);
  }
  while (true) {
    if (sem_wait(&mailbox.asked) != 0) continue;
    mailbox.answer = mailbox.action(mailbox.peer) < 0 ? errno : 0;
    sem_post(&mailbox.changed);
  }
}

std::optional<int> Tasks::Run(size_t task, Action action, Address peer) {
  if (!IsRunning(task)) return std::nullopt;
  Mailbox& mailbox = mailboxes_[task];
  mailbox.action = action;
  mailbox.peer = peer;
  mailbox.answer = kUnanswered;
  awaited = &mailbox.changed;
  sem_post(&mailbox.asked);
  int status = 0;
  while (Checked(waitpid(pids_[task], &status, WNOHANG), "look for a death") == 0) {
    sem_wait(&mailbox.changed);
    if (mailbox.answer != kUnanswered) return mailbox.answer.load();
  }
  pids_[task] = 0;
  ++deaths_[WIFSIGNALED(status) ? WTERMSIG(status) : 0];
  return std::nullopt;
}

void Tasks::CallTheRoll() {
  for (size_t task = 0; task < pids_.size(); ++task) Run(task, DoNothing);
}

}  // namespace capfence::test
