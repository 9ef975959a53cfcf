// interleave ROUNDS COUNT WORD... [COUNT WORD...]...
// Runs each command, given as its number of words and the words, once per round, and prints a line
// of nanoseconds per round. Taking turns spreads the machine's drift evenly over the commands.
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_COMMANDS = 16 };

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static long long time_command(char **command, const posix_spawn_file_actions_t *actions) {
    pid_t child;
    int status;
    long long start = now();
    if (posix_spawn(&child, command[0], actions, NULL, command, environ) != 0 ||
        waitpid(child, &status, 0) < 0 || status != 0) {
        fprintf(stderr, "interleave: %s failed\n", command[0]);
        exit(1);
    }
    return now() - start;
}

// Ends each command by overwriting the next one's count. Returns how many there are, or 0.
static int split_commands(int argc, char **argv, char **commands[MAX_COMMANDS]) {
    int count = 0;
    for (long at = 2; at < argc;) {
        long words = strtol(argv[at], NULL, 10);
        if (words < 1 || words >= argc - at || count == MAX_COMMANDS)
            return 0;
        argv[at] = NULL;
        commands[count++] = &argv[at + 1];
        at += words + 1;
    }
    return count;
}

int main(int argc, char **argv) {
    char **commands[MAX_COMMANDS];
    int count = split_commands(argc, argv, commands);
    if (count == 0) {
        fputs("usage: interleave ROUNDS COUNT WORD... [COUNT WORD...]...\n", stderr);
        return 2;
    }
    unsigned short seed[3] = {1, 2, 3};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    for (long round = strtol(argv[1], NULL, 10); round > 0; round--) {
        long long times[MAX_COMMANDS] = {0};
        // The kernel is still tearing down one command's namespaces as the next starts, so the
        // order is shuffled, lest one command always pay for the same other.
        int order[MAX_COMMANDS] = {0};
        for (int i = 0; i < count; i++) {
            int other = (int)(nrand48(seed) % (i + 1));
            order[i] = order[other];
            order[other] = i;
        }
        for (int i = 0; i < count; i++)
            times[order[i]] = time_command(commands[order[i]], &actions);
        for (int i = 0; i < count; i++)
            printf("%lld%c", times[i], i + 1 < count ? ' ' : '\n');
    }
    posix_spawn_file_actions_destroy(&actions);
    return 0;
}
