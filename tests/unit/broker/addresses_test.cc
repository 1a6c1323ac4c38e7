#include <gtest/gtest.h>

#include "kernel/mounts.h"
#include "policy/destination.h"
#include "tests/unit/policy/helpers.h"

namespace capfence::broker {
namespace {

constexpr Class kNet = Class::kNetConnect;

NetScope At(const std::string& address) {
  return std::get<NetScope>(Must(ParseDestination(kNet, address + ":80")));
}

TEST(Classifier, KnowsEachInternalNetworkToItsEdges) {
  for (const char* address : {"0.0.0.0",
                              "0.255.255.255",
                              "10.0.0.0",
                              "10.255.255.255",
                              "100.64.0.0",
                              "100.127.255.255",
                              "127.0.0.1",
                              "127.255.255.255",
                              "169.254.0.0",
                              "169.254.255.255",
                              "172.16.0.0",
                              "172.31.255.255",
                              "192.0.0.8",
                              "192.168.0.0",
                              "192.168.255.255",
                              "198.19.255.255",
                              "224.0.0.1",
                              "255.255.255.255",
                              "[::]",
                              "[::1]",
                              "[::10.0.0.1]",
                              "[::ffff:10.0.0.1]",
                              "[fc00::]",
                              "[fdff::1]",
                              "[fe80::1]",
                              "[febf::1]",
                              "[fec0::1]",
                              "[ff02::1]",
                              "[64:ff9b::127.0.0.1]",
                              "[64:ff9b:1::1]",
                              "[2002:c0a8:1::]",
                              "168.63.129.16",
                              "[::ffff:168.63.129.16]",
                              "[64:ff9b::168.63.129.16]",
                              "192.0.2.0",
                              "192.31.196.1",
                              "192.52.193.1",
                              "192.88.99.255",
                              "192.175.48.1",
                              "198.51.100.1",
                              "203.0.113.255",
                              "[100::1]",
                              "[2001::1]",
                              "[2001:1ff::1]",
                              "[2001:db8::1]",
                              "[2620:4f:8000::1]",
                              "[3fff::1]",
                              "[5f00::1]",
                              "[fbff::1]"}) {
    EXPECT_TRUE(InternalNetworkOf(At(address))) << address;
  }
  for (const char* address : {"1.0.0.0",           "9.255.255.255",       "11.0.0.0",
                              "100.63.255.255",    "100.128.0.0",         "126.255.255.255",
                              "128.0.0.0",         "169.253.255.255",     "169.255.0.0",
                              "172.15.255.255",    "172.32.0.0",          "192.167.255.255",
                              "192.169.0.0",       "223.255.255.255",     "168.63.129.15",
                              "168.63.129.17",     "192.0.3.0",           "203.0.114.0",
                              "[2001:200::1]",     "[2001:db9::1]",       "[3fff:1000::1]",
                              "[::ffff:11.0.0.1]", "[64:ff9b::11.0.0.1]", "[2002:b00:1::]"}) {
    EXPECT_FALSE(InternalNetworkOf(At(address))) << address;
  }
}

TEST(Classifier, OnlyARuleWithinTheNetworkLetsANameLeadThere) {
  const auto may = [](const Texts& allow, const Texts& deny, const char* address) {
    return MayLeadTo(SetOf(kNet, allow, deny), At(address), SetOf(kNet, {"11.0.0.7", "10.1.2.3"}));
  };
  EXPECT_TRUE(may({"*"}, {}, "11.0.0.1"));
  EXPECT_FALSE(may({"*", "11.0.0.0/24"}, {}, "11.0.0.7"));
  EXPECT_TRUE(may({"11.0.0.7:80"}, {}, "11.0.0.7"));
  EXPECT_FALSE(may({"*"}, {"11.0.0.0/24"}, "11.0.0.1"));
  EXPECT_FALSE(may({"*", "168.63.0.0/16"}, {}, "168.63.129.16"));
  EXPECT_FALSE(may({"*", "0.0.0.0/0", "8.0.0.0/6"}, {}, "10.1.2.3"));
  EXPECT_FALSE(may({"[::]/0"}, {}, "[::1]"));
  EXPECT_TRUE(may({"[::1]"}, {}, "[::1]"));
  EXPECT_TRUE(may({"10.0.0.0/8"}, {}, "10.1.2.3"));
  EXPECT_TRUE(may({"10.1.0.0/16:80"}, {}, "10.1.2.3"));
  EXPECT_FALSE(may({"10.1.0.0/16:443", "10.2.0.0/16"}, {}, "10.1.2.3"));
  EXPECT_FALSE(may({"10.0.0.0/8"}, {"10.1.2.3"}, "10.1.2.3"));
}

TEST(Mounts, APathMeansTheSameOnlyWithTheSameMountsAtAndBeneathIt) {
  const MountTable host(
      "21 20 0:5 / /srv/work/cache rw - tmpfs tmpfs rw\n"
      "20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n");
  const MountTable jail(
      "30 29 0:9 / / rw - tmpfs tmpfs rw\n"
      "31 30 8:1 /usr /usr ro - ext4 /dev/sda1 rw\n"
      "32 30 8:1 /srv/work /srv/work rw - ext4 /dev/sda1 rw\n"
      "33 30 8:1 /srv/a\\040b /srv/a\\040b rw - ext4 /dev/sda1 rw\n"
      "34 30 8:1 /opt/x /opt/x rw - ext4 /dev/sda1 rw\n"
      "35 30 8:1 /home /opt rw - ext4 /dev/sda1 rw\n");
  for (const char* path : {"/usr", "/usr/lib", "/srv/work/src", "/srv/a b"}) {
    EXPECT_EQ(host.MeaningOf(path), jail.MeaningOf(path)) << path;
    EXPECT_FALSE(host.MeaningOf(path).empty());
  }
  for (const char* path : {"/", "/etc", "/srv/work", "/srv/work/cache/x", "/opt/x"}) {
    EXPECT_NE(host.MeaningOf(path), jail.MeaningOf(path)) << path;
  }
}

}  // namespace
}  // namespace capfence::broker
