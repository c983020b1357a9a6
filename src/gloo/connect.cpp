#include "gloo/connect.hpp"

#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "fasttts/gradients/detail/folder_exchange.hpp"

namespace fasttts::detail {
namespace {

/// Gloo's ranks set their keys in the same order, so each `set` can be one exchange.
class ExchangeStore final : public gloo::rendezvous::Store {
 public:
  explicit ExchangeStore(Exchange exchange) : exchange_(std::move(exchange)) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    for (const std::string& entry : exchange_(key + '\n' + std::string(data.begin(), data.end()))) {
      const std::size_t end = entry.find('\n');
      const std::string value = entry.substr(end + 1);
      entries_[entry.substr(0, end)].assign(value.begin(), value.end());
    }
  }
  std::vector<char> get(const std::string& key) override { return entries_.at(key); }

  using Store::wait;
  void wait(const std::vector<std::string>& /*keys*/) override {}  // They all came with `set`.

 private:
  Exchange exchange_;
  std::map<std::string, std::vector<char>> entries_;
};

gloo::transport::tcp::attr address_for(Exchange& exchange, const std::string& interface) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::vector<std::string> hosts = exchange(host.data());
  const bool is_local = std::all_of(hosts.begin(), hosts.end(),
                                    [&](const std::string& other) { return other == hosts[0]; });

  gloo::transport::tcp::attr address;
  const char* named = std::getenv("GLOO_SOCKET_IFNAME");
  address.iface = interface.empty() && named != nullptr ? named : interface;
  if (address.iface.empty()) address.hostname = is_local ? "127.0.0.1" : host.data();
  Check("gloo_communicator")
      .that(address.iface.empty() || if_nametoindex(address.iface.c_str()) != 0,
            "this machine has no network interface \"", address.iface, "\"");
  return address;
}

}  // namespace

std::shared_ptr<gloo::Context> connect_gloo(const Rendezvous& rendezvous,
                                            const std::string& interface) try {
  Exchange exchange = exchange_of(Check("gloo_communicator"), rendezvous);
  auto device = gloo::transport::tcp::CreateDevice(address_for(exchange, interface));
  auto context =
      std::make_shared<gloo::rendezvous::Context>(rendezvous.ranks.rank, rendezvous.ranks.size);
  context->setTimeout(rendezvous.timeout);
  const auto store = std::make_shared<ExchangeStore>(std::move(exchange));
#ifdef GLOO_SHARED_STORE  // Since April 2025 the context keeps its store.
  context->connectFullMesh(store, device);
#else
  context->connectFullMesh(*store, device);
#endif
  return context;
} catch (const Error&) {
  throw;
} catch (const std::exception& error) {
  fail<DeviceError>("gloo_communicator", "cannot connect: ", error.what());
}

}  // namespace fasttts::detail
