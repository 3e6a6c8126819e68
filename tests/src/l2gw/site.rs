//! One pod in miniature: a host with Open vSwitch and the real agent, and a VM plugged into it.

use std::{
    env, fs,
    net::IpAddr,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Output},
    sync::Arc,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;
use trefoil_l2gw_drivers::{Driver, Drivers};
use trefoil_l2gw_protocol::{JoinToken, Mac, ObservedLinks, RemoteMac, WireGuardPeer};
use uuid::Uuid;

use super::ip;
use crate::programs::program;

pub(super) const MTU: u32 = 1400;
pub(super) const PURGE: &str =
    "nsenter --net=/run/netns/$HOST $AGENT purge --state-dir state --ovsdb unix:db.sock";
/// Puts a port in the VM's VLAN. Unlike an access port, it also passes a tenant's own tags.
pub(super) const IN_VLAN: &str = "tag=1 vlan_mode=dot1q-tunnel trunks=[]";
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Site {
    pub(super) number: u8,
    pub(super) gateway: Arc<dyn Driver>,
    /// The start of its namespaces' names.
    name: String,
    dir: TempDir,
    agent: Option<Child>,
    ovsdb: Option<Child>,
    vswitchd: Option<Child>,
    northbound: Option<Child>,
}

impl Site {
    /// Builds the site on the bridge `wan` of the current namespace, and starts its agent.
    pub(super) async fn new(number: u8) -> Self {
        // Until the agent has printed its token.
        let gateway =
            Drivers::new(PATIENCE).agent("http://127.0.0.1:1", &"none".into(), None).unwrap();
        let name = format!("l2gw-test-{:08x}", Uuid::new_v4().as_fields().0);
        let dir = tempfile::tempdir().unwrap();
        let mut site = Self {
            number,
            gateway,
            name,
            dir,
            agent: None,
            ovsdb: None,
            vswitchd: None,
            northbound: None,
        };
        site.run(&format!(
            "ovsdb-tool create conf.db /usr/share/openvswitch/vswitch.ovsschema
            ip netns add $HOST; ip netns add $VM
            ip link add site{number} up master wan type veth peer name wan netns $HOST
            ip -n $HOST link set wan up
            ip -n $HOST address add 192.0.2.{number}/24 dev wan
            ip -n $HOST address add 2001:db8::{number}/64 dev wan nodad
            ip -n $HOST link add tap up type veth peer name eth0 netns $VM
            ip netns exec $HOST sysctl -qw net.ipv6.conf.tap.disable_ipv6=1
            ip netns exec $VM sysctl -qw net.ipv6.conf.eth0.addr_gen_mode=1
            ip netns exec $VM ethtool -K eth0 tx off
            ip -n $VM link set eth0 mtu {MTU}"
        ));
        site.become_vm(number);
        site.start_ovsdb().await;
        site.start_vswitchd();
        site.run(&format!(
            "ovs-vsctl --timeout=60 add-br br-int -- set bridge br-int datapath_type={} \\
                -- add-port br-int tap {IN_VLAN}",
            datapath()
        ));
        site.spawn_agent("--repair-seconds 3600");
        site.wait_for("grep ^trefoil1 agent.log").await;
        site.gateway = site.joined_by(site.token());
        site
    }

    pub(super) fn token(&self) -> JoinToken {
        self.run("cat state/join-token").parse().unwrap()
    }

    pub(super) fn joined_by(
        &self,
        JoinToken { url, credential, ca_certificate, .. }: JoinToken,
    ) -> Arc<dyn Driver> {
        Drivers::new(PATIENCE).agent(&url, &credential.into(), ca_certificate.as_deref()).unwrap()
    }

    /// What other gateways must be told to encrypt to it.
    pub(super) async fn as_peer(&self) -> WireGuardPeer {
        let ObservedLinks { public_key, port, .. } = self.gateway.links().await.unwrap();
        WireGuardPeer { public_key, endpoint: (self.tunnel_ip(), port).into() }
    }

    /// Ends whatever outlives the agent on its host, as a reboot would.
    pub(super) fn kill_wireguard(&self) {
        let _ = self
            .shell("for id in $(ip netns pids $HOST); do grep -qx trefoil-wg /proc/$id/comm && kill -9 $id || :; done")
            .output();
    }

    pub(super) fn tunnel_ip(&self) -> IpAddr {
        ip(&format!("192.0.2.{}", self.number))
    }

    /// Does for the gateway's port what Neutron's Open vSwitch agent would.
    pub(super) async fn wire(&self, vni: u32) {
        self.wait_for(&format!("ovs-vsctl get interface tfo{vni} external_ids:attached-mac")).await;
        self.run(&format!("ovs-vsctl --timeout=60 set port tfo{vni} {IN_VLAN}"));
    }

    /// Gives the VM the MAC and the addresses of VM number `vm`.
    pub(super) fn become_vm(&self, vm: u8) {
        self.run(&format!(
            "ip -n $VM address flush dev eth0
            ip -n $VM link set eth0 address {} up
            ip -n $VM address add 10.0.0.{vm}/24 dev eth0
            ip -n $VM address add fd00::{vm}/64 dev eth0 nodad",
            self.port_of(vm).mac
        ));
    }

    /// What other sites must be told when VM number `vm` is here.
    pub(super) fn port_of(&self, vm: u8) -> RemoteMac {
        let ips = [ip(&format!("10.0.0.{vm}")), ip(&format!("fd00::{vm}"))].into();
        RemoteMac { mac: Mac([0xfa, 0x16, 0x3e, 0, 0, vm]), ips, peer: self.tunnel_ip() }
    }

    /// Waits until the VM gets answers from VM number `vm`, to packets of `size` bytes.
    pub(super) async fn reaches(&self, vm: u8, size: u32) {
        for (address, headers) in [(format!("10.0.0.{vm}"), 28), (format!("fd00::{vm}"), 48)] {
            let ping = format!("ping -c 1 -W 0.5 -M do -s {} {address}", size - headers);
            self.wait_for(&format!("ip netns exec $VM {ping}")).await;
        }
    }

    /// Sends frames, in hexadecimal, from the VM.
    pub(super) fn send(&self, frames: &[String]) {
        self.run(&format!(
            "ip netns exec $VM python3 -c 'import socket, sys
out = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
for frame in sys.argv[1:]: out.sendto(bytes.fromhex(frame), (\"eth0\", 0))' {}",
            frames.join(" ")
        ));
    }

    pub(super) async fn start_agent(&mut self) {
        self.start_agent_with("--repair-seconds 3600").await;
    }

    pub(super) async fn start_agent_with(&mut self, more: &str) {
        self.spawn_agent(more);
        self.eventually("the agent answers", async || self.gateway.networks().await.is_ok()).await;
    }

    fn spawn_agent(&mut self, more: &str) {
        let options = "--state-dir state --ovsdb unix:db.sock --namespace $PRIVATE";
        let command = format!("$AGENT {options} --listen {}:9000 {more}", self.tunnel_ip());
        self.agent = Some(self.spawn("agent", &command));
    }

    pub(super) fn stop_agent(&mut self, signal: Signal) -> ExitStatus {
        stop(&mut self.agent, signal).expect("the agent is running")
    }

    /// Stops any that is running.
    pub(super) fn start_vswitchd(&mut self) {
        stop(&mut self.vswitchd, Signal::SIGTERM);
        let options = if datapath() == "system" { "" } else { "--disable-system" };
        self.vswitchd = Some(self.spawn("ovs-vswitchd", &format!("ovs-vswitchd {options}")));
    }

    pub(super) async fn start_ovsdb(&mut self) {
        self.ovsdb = Some(self.spawn("ovsdb", "ovsdb-server conf.db --remote=punix:db.sock"));
        self.wait_for("ovs-vsctl --no-wait init").await;
    }

    pub(super) fn stop_ovsdb(&mut self) {
        stop(&mut self.ovsdb, Signal::SIGTERM);
    }

    /// OVN's northbound database alone, also on TCP port 6641 of the host's loopback interface.
    pub(super) async fn start_northbound(&mut self) {
        self.run(
            "ip -n $HOST link set lo up
            test -e nb.db || ovsdb-tool create nb.db /usr/share/ovn/ovn-nb.ovsschema",
        );
        let server = "ovsdb-server nb.db --remote=punix:nb.sock --remote=ptcp:6641:127.0.0.1";
        self.northbound = Some(self.spawn("northbound", server));
        self.wait_for("ovn-nbctl init").await;
    }

    pub(super) fn stop_northbound(&mut self) {
        stop(&mut self.northbound, Signal::SIGTERM);
    }

    pub(super) fn agent_log(&self) -> String {
        fs::read_to_string(self.dir.path().join("agent.log")).unwrap_or_default()
    }

    /// Runs a script that must succeed, in the site's directory. `$HOST`, `$VM` and `$PRIVATE` name
    /// its namespaces, and `$AGENT` the program.
    pub(super) fn run(&self, script: &str) -> String {
        succeed(&mut self.shell(script))
    }

    /// Runs a script that must fail, and returns its complaint.
    pub(super) fn fail(&self, script: &str) -> String {
        let Output { status, stderr, .. } = self.shell(script).output().unwrap();
        assert!(!status.success(), "{script} succeeded");
        String::from_utf8_lossy(&stderr).into_owned()
    }

    pub(super) async fn wait_for(&self, script: &str) {
        self.eventually(script, async || self.shell(script).output().unwrap().status.success())
            .await;
    }

    pub(super) async fn eventually(&self, what: &str, holds: impl AsyncFn() -> bool) {
        let start = Instant::now();
        while !holds().await {
            assert!(start.elapsed() < PATIENCE, "gave up on: {what}\n{}", self.agent_log());
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Unlike `ip netns exec`, `nsenter` leaves the process's mounts shared with ours.
    fn spawn(&self, log: &str, command: &str) -> Child {
        let script = format!("exec nsenter --net=/run/netns/$HOST {command} >> {log}.log 2>&1");
        self.shell(&script).spawn().unwrap()
    }

    fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.dir);
        shell.env("OVS_RUNDIR", self.dir.path()).env("AGENT", agent_program());
        shell.env("OVN_NB_DB", "unix:nb.sock");
        for namespace in ["HOST", "VM", "PRIVATE"] {
            shell.env(namespace, format!("{}-{}", self.name, namespace.to_lowercase()));
        }
        shell
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        for process in [&mut self.agent, &mut self.vswitchd, &mut self.ovsdb, &mut self.northbound]
        {
            stop(process, Signal::SIGKILL);
        }
        self.kill_wireguard();
        let _ =
            self.shell("for name in $PRIVATE $VM $HOST; do ip netns del $name || :; done").output();
    }
}

/// The userspace one unless `TREFOIL_TEST_DATAPATH` is `system`, which needs the kernel's module.
fn datapath() -> String {
    env::var("TREFOIL_TEST_DATAPATH").unwrap_or_else(|_| "netdev".into())
}

pub(super) fn agent_program() -> PathBuf {
    program("trefoil-l2gw")
}

pub(super) fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn stop(process: &mut Option<Child>, signal: Signal) -> Option<ExitStatus> {
    let mut child = process.take()?;
    kill(Pid::from_raw(child.id() as i32), signal).ok()?;
    child.wait().ok()
}
