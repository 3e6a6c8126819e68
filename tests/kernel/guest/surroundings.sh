# shellcheck shell=bash
# What an operator has before installing trefoil. The guest itself is a host of Pod1, and namespace
# `far` one of Pod2. The pods' APIs are simulated, and a namespace stands in for each server.

export OS_PASSWORD=trefoil-demo
api=https://guest:19999

# eventually COMMAND...: for at most a minute.
eventually() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.5
    done
}

start_pods() {
    systemd-run --unit=pods --property=StandardOutput=file:/run/keystone-url \
        sh -c "sleep infinity | $TREFOIL_TEST_BINARIES/trefoil-podsim 2"
    eventually test -s /run/keystone-url
}

# certify NAME SUBJECT_ALT_NAME: writes NAME.pem and NAME.key.
certify() {
    local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc)
    [[ -e ca.pem ]] || "${new[@]}" -subj /CN=ca -keyout ca.key -out ca.pem
    "${new[@]}" -subj /CN=trefoil -keyout "$1.key" -out "$1.pem" -CA ca.pem -CAkey ca.key \
        -addext "subjectAltName=$2" -addext basicConstraints=CA:FALSE
}

# vsctl near|far ARGUMENT...
vsctl() {
    local socket=/run/openvswitch/db.sock
    [[ $1 == near ]] || socket=/run/far/db.sock
    ovs-vsctl --timeout=60 --db=unix:$socket "${@:2}"
}

# on_far UNIT COMMAND...: unlike `ip netns exec`, nsenter leaves the mounts shared.
on_far() {
    systemd-run --unit="$1" --setenv=OVS_RUNDIR=/run/far nsenter --net=/run/netns/far "${@:2}"
}

connect_hosts() {
    # The hybrid firewall loads it, and it then applies to the bridges of every namespace.
    modprobe br_netfilter
    ip netns add far
    ip link add wan up type veth peer name wan netns far
    ip address add 192.0.2.11/24 dev wan
    ip -n far address add 192.0.2.12/24 dev wan
    ip -n far link set wan up

    mkdir -p /run/far
    [[ -e far.db ]] || ovsdb-tool create far.db /usr/share/openvswitch/vswitch.ovsschema
    on_far far-ovsdb ovsdb-server "$PWD/far.db" --remote=punix:db.sock
    eventually vsctl far --no-wait init
    on_far far-vswitchd ovs-vswitchd
    for host in near far; do
        # A pod's own tunnels have UDP port 4789.
        vsctl $host --may-exist add-br br-int -- --may-exist add-br br-tun -- --may-exist add-port \
            br-tun vxlan -- set interface vxlan type=vxlan options:remote_ip=flow options:key=flow
    done
}

start_far_agent() {
    on_far far-agent trefoil-l2gw --listen 192.0.2.12:9797 --credential-file "$PWD/far.credential" \
        --tls-cert "$PWD/far.pem" --tls-key "$PWD/far.key" --wireguard userspace \
        --state-dir "$PWD/far-state" --ovsdb unix:/run/far/db.sock
}

log_in_as_tenant() {
    local in_default='"name": "demo", "domain": {"id": "default"}'
    curl --fail --silent --output /dev/null --write-out 'X-Auth-Token: %header{x-subject-token}\n' \
        "$(</run/keystone-url)/auth/tokens" --json "{\"auth\": {
            \"identity\": {\"methods\": [\"password\"],
                \"password\": {\"user\": {$in_default, \"password\": \"$OS_PASSWORD\"}}},
            \"scope\": {\"project\": {$in_default}}}}" >token
}

# as_tenant PATH [BODY]
as_tenant() {
    curl --fail-with-body --silent --show-error --cacert ca.pem --header @token "$api/$1" ${2:+--json "$2"}
}

# boot NAME ZONE NETWORK: notes the server's port in NAME.json.
boot() {
    local id
    id=$(as_tenant compute/v2.1/servers "{\"server\": {\"name\": \"$1\", \"availability_zone\": \"$2\",
        \"flavorRef\": \"1\", \"imageRef\": \"11111111-1111-4111-8111-111111111111\",
        \"networks\": [{\"uuid\": \"$3\"}]}}" | tee /dev/stderr | jq -er .server.id)
    as_tenant "network/v2.0/ports?device_id=$id" | jq -e '.ports[0]' >"$1.json"
}

address_of() {
    jq -er '.fixed_ips[0].ip_address' "$1.json"
}

# plug SERVER near|far: its device keeps its offloads, as a real guest's does.
plug() {
    local host=1
    [[ $2 == near ]] || host=far
    ip netns add "$1"
    ip -n "$1" link add eth0 address "$(jq -r .mac_address "$1.json")" mtu 1390 up \
        type veth peer name "tap-$1" netns $host
    ip -n "$1" address add "$(address_of "$1")/24" dev eth0
    if [[ $2 == near ]]; then ip link set "tap-$1" up; else ip -n far link set "tap-$1" up; fi
    vsctl "$2" --may-exist add-port br-int "tap-$1" tag=1
}

# wire near|far: does to the gateway's port what Neutron's Open vSwitch agent would.
wire() {
    local port
    port=$(vsctl "$1" list-ports br-int | grep ^tfo) &&
        vsctl "$1" get interface "$port" external_ids:attached-mac &&
        vsctl "$1" set port "$port" tag=1 -- clear port "$port" vlan_mode trunks
}

describe_namespaces() {
    local path
    for path in /proc/1/ns/net /run/netns/*; do
        echo "== $path"
        nsenter --net="$path" sh -c 'ip -stats -details address; ip neighbour; bridge fdb
            nft list ruleset; ovs-dpctl --names dump-flows'
    done
    vsctl near show
    vsctl far show
}
