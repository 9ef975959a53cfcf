// What the end-to-end tests cannot do from Python. Each verb is described at its function.
#include <errno.h>
#include <seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "jail/base/macros.h"

enum { PROBE_FAILED = 99 };

static long must(long result, const char *what) {
    if (result < 0) {
        fprintf(stderr, "probe: %s: %s\n", what, strerror(errno));
        exit(PROBE_FAILED);
    }
    return result;
}

static long number(const char *text) {
    return (long)strtoull(text, NULL, 0);
}

static int call_number(const char *name) {
    if (name[0] >= '0' && name[0] <= '9')
        return (int)number(name);
    errno = ENOSYS;
    return (int)must(seccomp_syscall_resolve_name(name), name);
}

static int execute(char **command) {
    return (int)must(execvp(command[0], command), command[0]);
}

static int wait_for(pid_t child) {
    int status;
    must(waitpid(child, &status, 0), "waitpid");
    return status;
}

// As fork(), but the child is traced, and stopped until the parent resumes it.
static pid_t fork_traced(long options) {
    pid_t child = (pid_t)must(fork(), "fork");
    if (child == 0) {
        must(ptrace(PTRACE_TRACEME, 0, 0, 0), "ptrace");
        raise(SIGSTOP);
        return 0;
    }
    wait_for(child);
    must(ptrace(PTRACE_SETOPTIONS, child, 0, options | PTRACE_O_EXITKILL), "ptrace");
    return child;
}

static void trap_call(int call) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), // seccomp_data.nr
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT(code), code};
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
    must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "seccomp");
}

// verdict CALL [ARG...]: prints what the inherited seccomp filter does with a call: "allowed", an
// errno name or a signal name. A refusal outranks a second filter's trap, and the trap ends the
// caller, so the call never runs and an EPERM cannot come from a missing capability instead.
static int verdict(char **args) {
    int call = call_number(*args++);
    long a[6] = {0};
    for (size_t i = 0; i < COUNT(a) && args[i]; i++)
        a[i] = number(args[i]);
    pid_t child = fork_traced(PTRACE_O_TRACESECCOMP);
    if (child == 0) {
        trap_call(call);
        syscall(call, a[0], a[1], a[2], a[3], a[4], a[5]);
        _exit(errno);
    }
    must(ptrace(PTRACE_CONT, child, 0, 0), "ptrace");
    int status = wait_for(child);
    if (WIFEXITED(status))
        puts(strerrorname_np(WEXITSTATUS(status)));
    else if (status >> 16 == PTRACE_EVENT_SECCOMP)
        puts("allowed");
    else
        printf("SIG%s\n", sigabbrev_np(WIFSTOPPED(status) ? WSTOPSIG(status) : WTERMSIG(status)));
    return 0;
}

// deny CALL ERRNO FLAGS COMMAND...: runs COMMAND as a container would, with CALL failing whenever
// its first argument has all of FLAGS.
static int deny(char **args) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    scmp_datum_t flags = (scmp_datum_t)number(args[2]);
    must(seccomp_rule_add(filter, SCMP_ACT_ERRNO(number(args[1])), call_number(args[0]), flags != 0,
                          SCMP_A0(SCMP_CMP_MASKED_EQ, flags, flags)),
         "seccomp_rule_add");
    must(seccomp_load(filter), "seccomp_load");
    return execute(args + 3);
}

// listen COMMAND...: runs COMMAND under a filter that has the one listener, as WSL2 can.
static int hold_listener(char **args) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (geteuid() != 0)
        must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
    must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                 &(struct sock_fprog){1, &allow}),
         "seccomp");
    pid_t child = (pid_t)must(fork(), "fork");
    return child == 0 ? execute(args) : WEXITSTATUS(wait_for(child));
}

static int reap_all(void) {
    int count = 0;
    while (waitpid(-1, NULL, __WALL) > 0)
        count++;
    return count;
}

// orphans COMMAND...: prints how many processes, dead or alive, COMMAND left behind.
static int orphans(char **args) {
    must(prctl(PR_SET_CHILD_SUBREAPER, 1), "subreaper");
    pid_t child = (pid_t)must(fork(), "fork");
    if (child == 0)
        return execute(args);
    wait_for(child);
    printf("%d\n", reap_all());
    return 0;
}

static bool is_at_clone(pid_t child) {
    struct __ptrace_syscall_info info = {0};
    must(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof(info), &info), "ptrace");
    return info.op == PTRACE_SYSCALL_INFO_ENTRY &&
           (info.entry.nr == SYS_clone || info.entry.nr == SYS_clone3);
}

// kill-at N COMMAND...: kills COMMAND at the Nth entry to or return from a system call, counted
// from its first clone, then waits until all that it started has ended.
static int kill_at(char **args) {
    must(prctl(PR_SET_CHILD_SUBREAPER, 1), "subreaper");
    pid_t child = fork_traced(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC);
    if (child == 0)
        return execute(args + 1);
    for (long steps = 0; steps < number(args[0]);) {
        must(ptrace(PTRACE_SYSCALL, child, 0, 0), "the command ended early");
        if (WIFSTOPPED(wait_for(child)) && (steps > 0 || is_at_clone(child)))
            steps++;
    }
    must(kill(child, SIGKILL), "kill");
    reap_all();
    return 0;
}

// i386: calls getpid through the 32-bit ABI, where the machine has one that 64-bit code can reach.
static int call_i386(char **args) {
    (void)args;
    long result = 20;
#ifdef __x86_64__
    __asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
#endif
    return result == getpid() ? 0 : PROBE_FAILED;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        int least_args;
        int (*run)(char **args);
    } verbs[] = {
        {"verdict", 1, verdict}, {"deny", 4, deny},      {"orphans", 1, orphans},
        {"kill-at", 2, kill_at}, {"i386", 0, call_i386}, {"listen", 1, hold_listener},
    };
    for (size_t i = 0; i < COUNT(verbs); i++)
        if (argc >= 2 + verbs[i].least_args && strcmp(argv[1], verbs[i].name) == 0)
            return verbs[i].run(argv + 2);
    fputs("probe: unknown verb or too few arguments\n", stderr);
    return PROBE_FAILED;
}
