// Starts and confines a jail's network gateway, and links the jail to it.
#include "jail/base/fd.h"
#include "jail/base/packet.h"
#include "jail/base/title.h"
#include "jail/base/vfork.h"
#include "jail/gateway/gateway.h"
#include "jail/gateway/sockets.h"
#include "jail/kernel/seccomp.h"
#include "jail/kernel/veth.h"
#include "jail/launch/confine.h"
#include "jail/launch/network.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_filtered(const Plan *plan) {
    return plan->config->network == STOCKADE__NETWORK__MODE__FILTERED;
}

// Either way the process is left with the capability that it takes to give up all the others.
static int leave_caller(const PlanIds *ids, Error *err) {
    if (!ids->by_root)
        return unshare(CLONE_NEWUSER) < 0 ? fail_errno(err, "cannot create a user namespace") : 0;
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 ||
        (getgroups(0, NULL) != 0 && setgroups(0, NULL) < 0) ||
        setresgid(ids->host_gid, ids->host_gid, ids->host_gid) < 0 ||
        setresuid(ids->host_uid, ids->host_uid, ids->host_uid) < 0)
        return fail_errno(err, "cannot leave root");
    return 0;
}

static Gateway *build_gateway(const Plan *plan, pid_t supervisor, int orders, int inside,
                              Error *err) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    title_replace("stockade-net");
    if (leave_caller(&plan->ids, err) < 0 || confine_process((int[]){orders, inside}, 2, err) < 0)
        return NULL;
    // After the change of ids, which clears it.
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != supervisor || chdir("/") < 0) {
        error_set_errno(err, "cannot tie it to the launcher");
        return NULL;
    }
    Gateway *gateway = gateway_new(&plan->config->policy, is_filtered(plan), orders, inside, err);
    return gateway && seccomp_apply_gateway(err) == 0 ? gateway : NULL;
}

// Its first packet is empty if it is ready, and otherwise says why it is not.
static _Noreturn void become_gateway(const Plan *plan, pid_t supervisor, int orders, int inside) {
    Error err;
    Gateway *gateway = build_gateway(plan, supervisor, orders, inside, &err);
    if (packet_send(orders, err.text, gateway ? 0 : strlen(err.text), NULL) < 0 || !gateway)
        _exit(EXIT_SETUP_FAILED);
    int status = gateway_serve(gateway);
    // Before _exit(), AddressSanitizer makes a call that the filter refuses, and changes the
    // status.
    for (;;)
        syscall(SYS_exit_group, status < 0 ? EXIT_SETUP_FAILED : status);
}

static int make_pair(int *first, int *second, Error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot create a socket for the network gateway");
    *first = ends[0];
    *second = ends[1];
    return 0;
}

int network_prepare(const Plan *plan, Network *network, Error *err) {
    if (!is_filtered(plan) && !plan->config->policy.publish_count)
        return 0;
    return make_pair(&network->outside, &network->inside, err);
}

static int start_gateway(const Plan *plan, Network *network, Error *err) {
    AUTO_CLOSE int orders = -1;
    if (make_pair(&network->channel.fd, &orders, err) < 0)
        return -1;
    pid_t supervisor = getpid();
    // Without an exit signal, as for init.
    network->gateway = (pid_t)syscall(SYS_clone, CLONE_PIDFD, NULL, &network->pidfd, NULL, NULL);
    if (network->gateway == 0)
        become_gateway(plan, supervisor, orders, network->outside);
    return network->gateway < 0 ? fail_errno(err, "cannot start the network gateway") : 0;
}

int network_enter(const Plan *plan, int inside, Error *err) {
    if (inside < 0)
        return 0;
    if (is_filtered(plan)) {
        CLEANUP(fds_close) Fds own = {{open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC)}, 1};
        if (own.items[0] < 0 || packet_send(inside, NULL, 0, &own) < 0)
            return fail_errno(err, "cannot pass on the jail's network namespace");
    }
    // A server may then listen on 80 or 443. Where /proc/sys is read-only, its bind() says no.
    (void)!fd_write_file(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    return 0;
}

typedef struct {
    const Policy *policy;
    int jail, orders;
    Error *err;
} Linking;

static int link_jail(void *argument) {
    const Linking *linking = argument;
    bool ipv6 = false;
    return veth_build(linking->jail, &ipv6, linking->err) < 0 ||
           gateway_send_sockets(linking->orders, linking->policy, ipv6, linking->err) < 0;
}

static int link_in_child(const Plan *plan, const Network *network, Error *err) {
    AUTO_BUFFER Buffer nothing = {0};
    CLEANUP(fds_close) Fds namespace = {0};
    if (packet_receive(network->outside, &nothing, &namespace) < 0)
        return fail_errno(err, "cannot receive the jail's network namespace");
    if (!namespace.count)
        return fail(err, EPIPE, "the jail's init did not pass on its network namespace");
    Linking linking = {&plan->config->policy, namespace.items[0], network->channel.fd, err};
    error_set(err, EINTR, "the process that links the jail to its network gateway was killed");
    int status = vfork_run(link_jail, &linking);
    if (status < 0)
        return fail_errno(err, "cannot link the jail to its network gateway");
    return status ? -1 : 0;
}

static int publish_ports(const Policy *policy, int orders, Error *err) {
    static const Address loopback = IPV4(127, 0, 0, 1);
    for (size_t i = 0; i < policy->publish_count; i++) {
        uint16_t port = policy->publish[i].host_port;
        int listener = socket_serve(&loopback, port, SOCK_STREAM);
        if (listener < 0 || gateway_order(orders, ORDER_PUBLISH, listener) < 0)
            return fail_errno(err, "cannot publish on 127.0.0.1:%u", port);
    }
    if (policy->publish_count && gateway_order(orders, ORDER_START, -1) < 0)
        return fail_errno(err, "cannot reach the network gateway");
    return 0;
}

static int await_gateway(int channel, Error *err) {
    AUTO_BUFFER Buffer why = {0};
    Fds none;
    int received = packet_receive(channel, &why, &none);
    if (received < 0)
        return fail_errno(err, "cannot read from the network gateway");
    if (!received)
        return fail(err, EPIPE, "the network gateway died as it started");
    return why.length ? fail(err, EIO, "cannot start the network gateway: %s", why.data) : 0;
}

int network_connect(const Plan *plan, Network *network, Error *err) {
    if (network->inside < 0)
        return 0;
    fd_close(&network->inside);
    if (start_gateway(plan, network, err) < 0)
        return -1;
    int status = is_filtered(plan) ? link_in_child(plan, network, err) : 0;
    fd_close(&network->outside);
    if (status == 0)
        status = publish_ports(&plan->config->policy, network->channel.fd, err);
    // If the gateway has failed, that is the cause of any other failure.
    return await_gateway(network->channel.fd, err) < 0 ? -1 : status;
}
