#include "jail/kernel/seccomp_fallocate.h"

#include "jail/kernel/seccomp.h"

#include <errno.h>
#include <linux/falloc.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/syscall.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(long) == 8,
               "the filter reads an argument as a low and then a high word");

// The low 16 bits, a type and a number, of XFS's ioctls. Every file system takes the last three.
enum {
    ALLOCSP = 'X' << 8 | 10,
    ALLOCSP64 = 'X' << 8 | 36,
    RESVSP = 'X' << 8 | 40,
    RESVSP64 = 'X' << 8 | 42,
    ZERO_RANGE = 'X' << 8 | 57,
};

enum { TAKES_NO_SPACE = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE };

#define LOAD(field, word)                                                                          \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + sizeof(int) * (word))
// `yes` and `no` are the numbers of instructions to skip.
#define IF(test, value, yes, no) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, yes, no)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

size_t seccomp_fallocate_rules(uint64_t most, bool listens,
                               struct sock_filter steps[FALLOCATE_STEPS]) {
    const struct sock_filter rules[] = {
        LOAD(arch, 0),
        IF(BPF_JEQ, SECCOMP_ARCHITECTURE, 0, 20),
        LOAD(nr, 0),
        IF(BPF_JEQ, SYS_ioctl, 0, 8),
        LOAD(args[1], 0),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xffff),
        IF(BPF_JEQ, ALLOCSP, 4, 0),
        IF(BPF_JEQ, ALLOCSP64, 3, 0),
        IF(BPF_JEQ, RESVSP, 2, 0),
        IF(BPF_JEQ, RESVSP64, 1, 0),
        IF(BPF_JEQ, ZERO_RANGE, 0, 11),
        RETURN(SECCOMP_RET_ERRNO | ENOTTY),

        IF(BPF_JEQ, SYS_fallocate, 0, 9),
        LOAD(args[1], 0),
        IF(BPF_JSET, TAKES_NO_SPACE, 7, 0),
        LOAD(args[3], 1),
        IF(BPF_JGT, (uint32_t)(most >> 32), 3, 0),
        IF(BPF_JEQ, (uint32_t)(most >> 32), 0, 3),
        LOAD(args[3], 0),
        IF(BPF_JGT, (uint32_t)most, 0, 1),
        RETURN(SECCOMP_RET_ERRNO | ENOSPC),
        RETURN(listens ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ERRNO | EOPNOTSUPP),
    };
    _Static_assert(COUNT(rules) == FALLOCATE_STEPS, "the jumps depend on the number of steps");
    memcpy(steps, rules, sizeof rules);
    return FALLOCATE_STEPS;
}
