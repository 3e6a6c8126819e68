# shellcheck shell=bash
# What both parts use to run their checks and report them to the host.

introduce() {
    echo "== $1: Linux $(uname -r), $(systemctl --version | head -n 1)," \
        "Open vSwitch $(dpkg-query --show --showformat='${Version}' openvswitch-switch)"
}

report() {
    echo "$*"
    echo "$*" >>/exchange/results
}

# check NAME COMMAND...: runs the command until its first error, and shows its output if there is one.
# Sets $verdict. Do not call it in a condition, where bash would ignore the errors.
check() {
    local log=/tmp/check.log
    set +e
    (set -ex; "${@:2}") >$log 2>&1
    verdict=$?
    set -e
    { echo "== $1"; cat $log; } >>/exchange/checks.log
    if ((verdict == 0)); then
        report "ok $1"
    else
        tail -n 40 $log
        report "FAILED $1"
    fi
}

# A warning or an oops taints it.
the_kernel_has_not_complained() {
    dmesg --level=emerg,alert,crit,err,warn
    (($(</proc/sys/kernel/tainted) == 0))
}
