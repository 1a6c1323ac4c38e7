#include "daemon/taps.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include "base/text.h"
#include "daemon/tap_ranges.h"

namespace capfence {
namespace {

Error AboutTap(const Tap& tap, Error error) {
  error.detail = fmt::format("tap {}: {}", Quote(tap.device), error.detail);
  return error;
}

Result<> CheckIsTap(const std::optional<NetworkDevice>& device, const Tap& tap) {
  if (!device) {
    return Fail(Code::kNotFound, "there is no such device in {}: make it with `ip tuntap add`{}",
                tap.netns.empty() ? "the daemon's network namespace" : Quote(tap.netns),
                tap.netns.empty() ? ", or give its --netns" : "");
  }
  if (device->is_tap && device->name == tap.device) return {};
  return Fail(Code::kBadRequest,
              "that device is no tap: make one with `ip tuntap add NAME mode tap`");
}

}  // namespace

Taps::Taps(boost::asio::io_context& io, const State& state, const BpfKernel& kernel,
           Brokers& brokers, std::string folder)
    : io_(io),
      state_(state),
      kernel_(kernel),
      brokers_(brokers),
      far_ends_(std::move(folder)),
      veth_name_(fmt::format("capfence-{:04x}", state.store.id() >> 48)),
      table_(kernel.programs(), *state.mirror.maps().host) {
  Recover();
}

// An entry that can't be vouched for goes. Its device's filters then pass nothing.
void Taps::Recover() {
  const std::vector<cf_tap_key> earlier = table_.Keys();
  if (!earlier.empty()) std::ignore = NetworkAt("");
  for (const Sandbox* sandbox : state_.graph.LiveSandboxes()) {
    if (!sandbox->taps.empty()) Settle(sandbox->id);
  }
  for (const cf_tap_key& key : earlier) {
    const auto network = networks_.find(key.network);
    const auto has_key = [&](const auto& named) {
      return key.index != 0 ? named.second.index == key.index : named.first == key.name;
    };
    if (network != networks_.end() && std::ranges::any_of(network->second.bindings, has_key))
      continue;
    if (network == networks_.end() || key.index == 0) {
      table_.Remove(key);
    } else {
      Binding left{.index = static_cast<uint32_t>(key.index)};
      Close(network->second, left);
    }
  }
  far_ends_.RemoveUnless([&](uint64_t cookie) { return networks_.contains(cookie); });
}

Result<> Taps::LoadPrograms() {
  if (programs_) return {};
  CF_ASSIGN(programs_,
            TapPrograms::Load(kernel_.programs(), state_.mirror.maps(), kernel_.pin_dir()));
  return {};
}

Result<Taps::Network*> Taps::NetworkAt(const std::string& netns) {
  std::optional<Netlink> netlink;
  Fd announcements;
  const auto open_sockets = [&]() -> Result<> {
    CF_ASSIGN(netlink, Netlink::Open());
    CF_ASSIGN(announcements, Netlink::Subscribe());
    return {};
  };
  if (netns.empty()) {
    CF_TRY(open_sockets());
  } else {
    const Fd file(open(netns.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (!file || !WithinNetwork(file, open_sockets))
      return Fail(Code::kNotFound, "{} is no network namespace", Quote(netns));
  }
  const uint64_t cookie = netlink->network();
  const auto [found, is_new] = networks_.try_emplace(cookie, Network{*netlink});
  if (is_new) {
    found->second.announcements = WatchInput(io_, std::move(announcements),
                                             std::bind_front(&Taps::OnAnnouncements, this, cookie));
  }
  return &found->second;
}

// The filters send to whatever port the broker has in the host's network.
Result<> Taps::OpenBroker(Network& network) {
  const auto port = static_cast<uint16_t>(state_.mirror.config().proxy_port);
  if (port == 0 || (network.broker && network.broker->port() == port)) return {};
  network.broker.reset();
  CF_ASSIGN(
      network.broker,
      TapBroker::Open({io_, brokers_, *programs_, far_ends_, veth_name_, port}, network.netlink));
  return {};
}

// A new entry comes first, and is closed. The hooks then keep the filters on, or else drop it along
// with the device. So an entry that is still there afterwards has its filters.
Result<> Taps::Filter(Network& network, Binding& binding, const NetworkDevice& device) {
  const cf_tap_key key = TapTable::KeyOf(network.netlink.network(), device.index);
  if (binding.index == device.index && table_.Find(key)) return {};
  if (binding.index != device.index) Close(network, binding);
  CF_TRY(LoadPrograms());
  if (!table_.Find(key)) CF_TRY(table_.Put(key, {}, true));
  binding.index = device.index;
  network.closed.erase(device.index);
  Result<> filtered = programs_->FilterTap(network.netlink, device.index);
  if (!filtered) Close(network, binding);
  return filtered;
}

Result<> Taps::PrepareOne(const Sandbox& sandbox, const Tap& tap) {
  CF_ASSIGN(Network* const network, NetworkAt(tap.netns));
  CF_ASSIGN(const std::optional<NetworkDevice> device, network->netlink.FindDevice(tap.device));
  CF_TRY(CheckIsTap(device, tap));
  const auto earlier = network->bindings.find(tap.device);
  if (earlier == network->bindings.end() && device->has_carrier)
    return Fail(Code::kNameTaken, "a program has it open: bind it before its VMM starts");
  if (earlier != network->bindings.end() &&
      (earlier->second.sandbox != sandbox.id || earlier->second.tap.netns != tap.netns)) {
    return Fail(Code::kNameTaken, "it is bound to sandbox {}",
                state_.graph.sandboxes().at(earlier->second.sandbox).name);
  }
  CF_TRY(DescribeTap(network->netlink, *device, tap));
  Binding& binding =
      network->bindings.try_emplace(tap.device, Binding{sandbox.id, tap}).first->second;
  CF_TRY(table_.Put(TapTable::KeyOf(network->netlink.network(), tap.device), {}, true));
  CF_TRY(Filter(*network, binding, *device));
  return OpenBroker(*network);
}

Result<> Taps::Prepare(const Sandbox& next) {
  Maintain();
  const std::vector<Tap>& now = state_.graph.sandboxes().at(next.id).taps;
  for (const Tap& tap : next.taps) {
    if (std::ranges::count(now, tap) == 0)
      CF_TRY(PrepareOne(next, tap).map_error(std::bind_front(AboutTap, tap)));
  }
  UnbindUnless([&](const Binding& binding) {
    return binding.sandbox != next.id || std::ranges::any_of(next.taps, [&](const Tap& tap) {
             return tap.device == binding.tap.device && tap.netns == binding.tap.netns;
           });
  });
  return {};
}

// If a namespace's file is gone, the namespace that it named is still the tap's.
void Taps::Settle(SandboxId id) {
  const Sandbox* sandbox = state_.graph.LiveSandbox(id);
  std::set<const Binding*> current;
  std::vector<Tap> unreachable;
  for (const Tap& tap : sandbox != nullptr ? sandbox->taps : std::vector<Tap>()) {
    const Result<Network*> network = NetworkAt(tap.netns);
    if (!network) {
      spdlog::warn("{}", AboutTap(tap, network.error()).detail);
      unreachable.push_back(tap);
      continue;
    }
    Binding& binding = (*network)->bindings.try_emplace(tap.device, Binding{id}).first->second;
    if (binding.sandbox != id) continue;
    binding.tap = tap;
    current.insert(&binding);
    RefreshOrWarn(**network, binding);
  }
  UnbindUnless([&](const Binding& binding) {
    return binding.sandbox != id || current.contains(&binding) ||
           std::ranges::count(unreachable, binding.tap) > 0;
  });
  maintained_at_ = 0;
  // Pins can be removed while no sandbox has a task.
  if (const Result<> pinned = programs_ ? programs_->PinAll(kernel_.pin_dir()) : Result<>();
      !pinned)
    spdlog::warn("{}", pinned.error().detail);
}

Result<> Taps::Refresh(Network& network, Binding& binding) {
  const uint64_t cookie = network.netlink.network();
  CF_TRY(table_.Put(TapTable::KeyOf(cookie, binding.tap.device), {}, true));
  CF_ASSIGN(const std::optional<NetworkDevice> device,
            network.netlink.FindDevice(binding.tap.device));
  if (!device) {
    Close(network, binding);
    return {};
  }
  CF_TRY(CheckIsTap(device, binding.tap));
  CF_TRY(Filter(network, binding, *device));
  binding.master = device->master;
  CF_ASSIGN(cf_tap entry, DescribeTap(network.netlink, *device, binding.tap));
  const Result<> has_names = OpenBroker(network);
  if (!has_names) spdlog::warn("guests get no host names: {}", has_names.error().detail);
  entry.handle = cf_handle(binding.sandbox, state_.mirror.SlotOf(binding.sandbox));
  entry.to_broker = network.broker ? network.broker->device() : 0;
  return table_.Put(TapTable::KeyOf(cookie, device->index), entry, false);
}

// Whatever went wrong, nothing may pass on the strength of what was true before.
void Taps::RefreshOrWarn(Network& network, Binding& binding) {
  if (state_.graph.LiveSandbox(binding.sandbox) == nullptr) return;
  const Result<> refreshed = Refresh(network, binding);
  const std::string warning = refreshed ? "" : AboutTap(binding.tap, refreshed.error()).detail;
  if (!refreshed && binding.index != 0)
    std::ignore = table_.Put(TapTable::KeyOf(network.netlink.network(), binding.index), {}, false);
  if (std::exchange(binding.warning, warning) != warning && !refreshed)
    spdlog::warn("{}. Its packets are dropped until that is mended", warning);
}

void Taps::Close(Network& network, Binding& binding) {
  const uint32_t index = std::exchange(binding.index, 0);
  if (index == 0) return;
  const cf_tap_key key = TapTable::KeyOf(network.netlink.network(), index);
  if (!table_.Put(key, {}, false)) table_.Remove(key);
  network.closed.insert(index);
  ReleaseClosed(network);
}

void Taps::ReleaseClosed(Network& network) {
  std::erase_if(network.closed, [&](uint32_t index) {
    const Result<std::optional<NetworkDevice>> device = network.netlink.FindDevice(index);
    const cf_tap_key key = TapTable::KeyOf(network.netlink.network(), index);
    if (!table_.Find(key)) return true;
    if (!device || (*device && (*device)->has_carrier)) return false;
    for (const auto direction : {Netlink::Direction::kIngress, Netlink::Direction::kEgress})
      std::ignore = network.netlink.DetachFilter(index, direction);
    table_.Remove(key);
    return true;
  });
}

void Taps::UnbindUnless(const std::function<bool(const Binding&)>& stays) {
  for (auto& [cookie, network] : networks_) {
    for (auto at = network.bindings.begin(); at != network.bindings.end();) {
      if (stays(at->second)) {
        ++at;
        continue;
      }
      Close(network, at->second);
      table_.Remove(TapTable::KeyOf(cookie, at->first));
      at = network.bindings.erase(at);
    }
  }
}

void Taps::OnAnnouncements(uint64_t cookie, int socket) {
  Network& network = networks_.at(cookie);
  std::set<uint32_t> indexes;
  std::set<std::string, std::less<>> names;
  bool is_all_stale =
      !Netlink::ReadAnnouncements(socket, [&](uint32_t index, std::string_view name) {
        if (index != 0) indexes.insert(index);
        names.emplace(name);
      });
  if (network.broker && names.contains(veth_name_) &&
      !network.netlink.FindDevice(network.broker->device()).value_or(std::nullopt)) {
    network.broker.reset();
    is_all_stale = true;
  }
  for (auto& [name, binding] : network.bindings) {
    if (is_all_stale || names.contains(name) || indexes.contains(binding.index) ||
        indexes.contains(binding.master))
      RefreshOrWarn(network, binding);
  }
}

// A device that is down announces no change of its carrier, so closed ones are looked at each time.
void Taps::Maintain() {
  if (std::exchange(maintained_at_, state_.graph.fence()) != state_.graph.fence()) {
    UnbindUnless([&](const Binding& binding) {
      return state_.graph.LiveSandbox(binding.sandbox) != nullptr;
    });
  }
  for (auto at = networks_.begin(); at != networks_.end();) {
    Network& network = at->second;
    ReleaseClosed(network);
    const bool is_unused = network.bindings.empty() && network.closed.empty();
    if (is_unused) TapBroker::Remove(far_ends_, veth_name_, network.netlink);
    at = is_unused ? networks_.erase(at) : std::next(at);
  }
}

}  // namespace capfence
