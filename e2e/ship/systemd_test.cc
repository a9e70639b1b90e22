// The Debian package in a virtual machine with real systemd. tools/release-check makes
// $MOORING_VM_ROOT, a Debian system with a kernel, and $MOORING_OLD_DEB, the package of 0.1.0.

#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "base/pki/keys.h"
#include "e2e/harness/node.h"
#include "e2e/ship/shell.h"
#include "gtest/gtest.h"

namespace mooring::e2e {
namespace {

const bool kConfigured =
    ConfigureCluster({.controller_manager_flags = {"--controllers=bootstrapsigner"}});

// The guest gives a root shell to whoever connects to port 7000, and has a "kubelet" that holds the
// kubelet's port and is slow to let go of it. $0 is the root, and $1 and $2 are the packages.
constexpr char kPrepareDisk[] = R"sh(
cp -a --no-preserve=ownership $0 root
cp $1 root/old.deb
cp -L $2 root/new.deb
echo vm >root/etc/hostname
printf '127.0.0.1 localhost\n10.0.2.2 api.test\n10.0.2.15 vm\n' >root/etc/hosts
printf '[Match]\nName=e*\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n' >root/etc/systemd/network/lan.network
cd root/etc/systemd/system
printf '[Socket]\nListenStream=7000\nAccept=yes\n[Install]\nWantedBy=sockets.target\n' >shell.socket
printf '[Service]\nExecStart=-/bin/bash\nStandardInput=socket\nKillMode=process\n' >shell@.service
cat >kubelet.service <<'END'
[Service]
ExecStart=/usr/bin/systemd-socket-activate --listen=0.0.0.0:10250 --accept /bin/true
ExecStop=/bin/sleep 3
Restart=always
[Install]
WantedBy=multi-user.target
END
cd ../../../..
systemctl --root=root enable shell.socket systemd-networkd.service kubelet.service
/usr/sbin/mke2fs -q -t ext4 -d root disk 2G
cp root/boot/vmlinuz-* kernel
cp root/boot/initrd.img-* initrd
rm -rf root)sh";

class Systemd : public testing::Test {
 protected:
  void SetUp() override {
    Shell(directory_, absl::Substitute(kPrepareDisk, std::getenv("MOORING_VM_ROOT"),
                                       std::getenv("MOORING_OLD_DEB"), DataPath("mooring.deb")));
    // The guest reaches only this namespace, in which 10.0.2.2 leads to the loopback address.
    qemu_ = Must(Process::Start(
        {.argv = {"qemu-system-x86_64", "-accel", "tcg", "-m", "1024", "-nographic", "-kernel",
                  "kernel", "-initrd", "initrd", "-append", "root=/dev/vda rw console=ttyS0 quiet",
                  "-drive", "file=disk,format=raw,if=virtio", "-nic",
                  absl::StrCat("user,model=virtio-net-pci,hostfwd=tcp:127.0.0.1:", port_,
                               "-:7000")},
         .directory = directory_}));
    AwaitBoot();
  }
  void TearDown() override {
    if (HasFailure() && qemu_)
      std::cerr << cluster::Tail(qemu_->out() + qemu_->err(), 20)
                << Try("journalctl -u mooring -n 60 --no-pager");
  }

  // Returns what the script prints in the guest, and then a last line with its exit code.
  std::string Try(const std::string& script, int seconds = 240) const {
    return Must(cluster::Run({.argv = {"timeout", absl::StrCat(seconds), "bash", "-c",
                                       absl::StrCat("exec 3<>/dev/tcp/127.0.0.1/", port_,
                                                    "; cat >&3; cat <&3")},
                              .input = absl::StrCat("(set -e\n", script,
                                                    "\n) </dev/null; echo code=$?; exit\n")},
                             absl::Minutes(5)))
        .out;
  }
  std::string Guest(const std::string& script) const {
    const std::string output = Try(script);
    EXPECT_TRUE(absl::EndsWith(output, "code=0\n")) << script << "\n" << output;
    return output.substr(0, output.rfind("code="));
  }
  std::string Property(const std::string& unit, const std::string& name) const {
    return Guest(absl::StrCat("systemctl show ", unit, " --value -p ", name));
  }

  void AwaitBoot() {
    std::string id;
    Await(
        "the guest",
        [&] {
          id = Try("cat /proc/sys/kernel/random/boot_id", 5);
          return absl::EndsWith(id, "code=0\n") && id != boot_id_;
        },
        absl::Minutes(5));
    boot_id_ = id;
    Try("systemctl is-system-running --wait");
  }

  void AwaitHealthy() const {
    Await(
        "a healthy node", [&] { return absl::EndsWith(Try("mooring status"), "code=0\n"); },
        absl::Minutes(3));
  }

  // Publishes cluster-info as kubeadm does, and returns the arguments of `mooring join`.
  std::string Invite() const {
    const std::string token = Must(TheCluster().NewToken());
    Patch("/api/v1/namespaces/kube-system/secrets/bootstrap-token-" + token.substr(0, 6),
          R"({"stringData": {"usage-bootstrap-signing": "true"}})");
    const std::string server = absl::StrCat("api.test:", TheCluster().port());
    const std::string kubeconfig = absl::Substitute(
        "apiVersion: v1\nkind: Config\nclusters:\n- name: ''\n  cluster: {server: 'https://$0', "
        "certificate-authority-data: $1}\n",
        server, absl::Base64Escape(ReadFile(TheCluster().ca_file())));
    Kubectl({"-n", "kube-public", "create", "configmap", "cluster-info",
             "--from-literal=kubeconfig=" + kubeconfig});
    Kubectl({"-n", "kube-public", "create", "role", "info", "--verb=get", "--resource=configmaps"});
    Kubectl({"-n", "kube-public", "create", "rolebinding", "info", "--role=info",
             "--user=system:anonymous"});
    return absl::StrCat(
        server, " --token ", token, " --discovery-token-ca-cert-hash sha256:",
        absl::BytesToHexString(base::Sha256(Leaf(TheCluster().ca_file()).public_key)));
  }

  // The disk is too large for the namespace's /run.
  const std::string directory_ = std::getenv("TEST_TMPDIR");
  const int port_ = cluster::NewPort();
  std::string boot_id_;
  std::unique_ptr<Process> qemu_;
};

TEST_F(Systemd, ThePackageFromInstallationToPurge) {
  // Installing starts nothing, and Mooring takes the port from a kubelet at its first attempt.
  Guest("dpkg -i /new.deb");
  EXPECT_EQ(Property("mooring", "ActiveState") + Property("kubelet", "ActiveState"),
            "inactive\nactive\n");
  Guest("mooring join " + Invite());
  Guest("systemctl enable --now mooring");
  AwaitHealthy();
  EXPECT_EQ(Property("mooring", "NRestarts"), "0\n");

  const std::string pid = Property("mooring", "MainPID");
  Guest("systemctl restart kubelet");
  EXPECT_EQ(Property("kubelet", "ActiveState") + Property("mooring", "MainPID"),
            "inactive\n" + pid);

  Try("systemctl reboot");
  AwaitBoot();
  AwaitHealthy();
  EXPECT_EQ(Property("kubelet", "ActiveState") + Property("mooring", "NRestarts"), "inactive\n0\n");

  Guest("systemctl kill --signal=STOP mooring");
  Await(
      "the watchdog", [&] { return Property("mooring", "NRestarts") == "1\n"; }, absl::Minutes(4));
  AwaitHealthy();
  EXPECT_TRUE(Contains(Guest("journalctl -u mooring"), "Watchdog timeout"));

  // policy-rc.d is obeyed, and a configuration that is refused does not fail the installation.
  const std::string before_policy = Property("mooring", "MainPID");
  Guest(
      "printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d; "
      "dpkg -i /new.deb; rm /usr/sbin/policy-rc.d");
  EXPECT_EQ(Property("mooring", "MainPID"), before_policy);
  EXPECT_TRUE(Contains(Guest("echo MOORING_ARGS=--bogus >/etc/default/mooring; dpkg -i /new.deb"),
                       "did not restart"));

  Guest("dpkg --purge mooring");
  EXPECT_EQ(Guest("find /etc /usr /run/mooring* -iname '*mooring*' 2>/dev/null || true"), "");
  Guest("systemctl start kubelet; systemctl is-active kubelet; systemctl disable --now kubelet");

  // The purge has kept the root directory. Its token now sets up 0.1.0, where that looks for one.
  Guest(R"(mkdir /etc/kubernetes
      mv /var/lib/kubelet/ca.crt /etc/kubernetes
      sed s,/var/lib/kubelet,/etc/kubernetes, /var/lib/kubelet/bootstrap-kubeconfig >/etc/kubernetes/bootstrap-kubelet.conf
      rm -r /var/lib/kubelet
      dpkg -i /old.deb
      systemctl enable --now mooring)");
  AwaitHealthy();
  const size_t csrs = Csrs("vm", kClientSigner).size();
  const std::string old_pid = Property("mooring", "MainPID");
  EXPECT_EQ(Guest("mooring --version"), "mooring 0.1.0\n");
  Guest("dpkg -i /new.deb");
  AwaitHealthy();
  EXPECT_NE(Property("mooring", "MainPID"), old_pid);
  EXPECT_EQ(Property("mooring", "UnitFileState") + Property("mooring", "NoNewPrivileges"),
            "enabled\nyes\n");
  EXPECT_FALSE(Contains(
      Get(absl::StrCat(kNodes, "/vm"))["status"]["nodeInfo"]["kubeletVersion"].str(), "0.1.0"));
  EXPECT_EQ(csrs, 2);
  EXPECT_EQ(Csrs("vm", kClientSigner).size(), csrs);
}

}  // namespace
}  // namespace mooring::e2e
