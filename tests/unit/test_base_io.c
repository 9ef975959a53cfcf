// The helpers that work on descriptors.
#include "jail/base/fd.h"
#include "jail/base/folder.h"
#include "jail/base/loop.h"
#include "jail/base/memory.h"
#include "jail/base/packet.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#undef fail
#include <cmocka.h>

#define AUTO_FDS CLEANUP(fds_close)

static Fds socket_pair(void) {
    Fds pair = {.count = 2};
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair.items), 0);
    return pair;
}

static void reading_stops_past_the_limit(void **state) {
    (void)state;
    AUTO_CLOSE int file = memfd_create("test", MFD_CLOEXEC);
    assert_int_equal(ftruncate(file, 100000), 0);
    AUTO_BUFFER Buffer buffer = {0};
    FdPath path = fd_path(file);
    assert_int_equal(buffer_read_file(&buffer, AT_FDCWD, path.text, 100000), 0);
    assert_int_equal(buffer.length, 100000);
    assert_int_equal(buffer_read_file(&buffer, AT_FDCWD, path.text, 99999), -1);
    assert_int_equal(errno, EFBIG);
}

static void packets_of_any_size_carry_descriptors(void **state) {
    (void)state;
    static const size_t sizes[] = {0, 1, 32768, 32769, PACKET_MAX_SIZE};
    AUTO_FDS Fds pair = socket_pair();
    AUTO_BUFFER Buffer sent = {0}, got = {0};
    memset(buffer_reserve(&sent, PACKET_MAX_SIZE + 1), 'x', PACKET_MAX_SIZE + 1);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        AUTO_FDS Fds fds = {0};
        assert_int_equal(packet_send(pair.items[0], sent.data, sizes[i], &pair), 0);
        assert_int_equal(packet_receive(pair.items[1], &got, &fds), 1);
        assert_int_equal(got.length, sizes[i]);
        assert_int_equal(memcmp(got.data, sent.data, sizes[i]), 0);
        assert_int_equal(fds.count, 2);
        assert_int_equal(fcntl(fds.items[1], F_GETFD), FD_CLOEXEC);
    }
    assert_int_equal(packet_send(pair.items[0], sent.data, PACKET_MAX_SIZE + 1, NULL), -1);
    assert_int_equal(errno, EMSGSIZE);
}

static void the_last_packet_of_a_peer_that_left_arrives(void **state) {
    (void)state;
    AUTO_FDS Fds pair = socket_pair();
    AUTO_BUFFER Buffer got = {0};
    Fds fds;
    assert_int_equal(packet_send(pair.items[1], "unread", 6, NULL), 0);
    assert_int_equal(packet_send(pair.items[0], "last", 4, NULL), 0);
    fd_close(&pair.items[0]);
    assert_int_equal(packet_receive(pair.items[1], &got, &fds), 1);
    assert_string_equal(got.data, "last");
    assert_int_equal(packet_receive(pair.items[1], &got, &fds), 0);
    assert_int_equal(packet_send(pair.items[1], "", 0, NULL), -1);
    assert_int_equal(errno, EPIPE);
}

static void malformed_packets_are_refused(void **state) {
    (void)state;
    AUTO_FDS Fds pair = socket_pair();
    AUTO_BUFFER Buffer got = {0};
    Fds fds;
    for (const char *kind = "f?"; *kind; kind++) {
        assert_int_equal(fd_write_all(pair.items[0], kind, 1), 0);
        assert_int_equal(packet_receive(pair.items[1], &got, &fds), -1);
        assert_int_equal(errno, EBADMSG);
    }
}

typedef struct {
    Watch watch;
    int events, deadlines;
    Loop *loop;
    const Watch *removes;
} Probe;

static void count_call(void *owner, short revents) {
    Probe *probe = owner;
    ++*(revents ? &probe->events : &probe->deadlines);
    if (probe->removes)
        loop_remove(probe->loop, probe->removes);
}

static void add_probe(Loop *loop, Probe *probe, int fd, short events) {
    *probe = (Probe){{fd, events, 0, count_call, probe}, .loop = loop};
    loop_add(loop, &probe->watch);
}

static void only_ready_watches_that_remain_are_called(void **state) {
    (void)state;
    AUTO_FDS Fds pair = socket_pair();
    CLEANUP(loop_free) Loop loop = {0};
    Probe probes[40];
    for (size_t i = 0; i < COUNT(probes); i++)
        add_probe(&loop, &probes[i], pair.items[0], POLLOUT);
    probes[0].removes = &probes[1].watch;
    probes[2].watch.events = POLLIN;
    probes[3].watch.events = 0;
    Error err;
    assert_int_equal(loop_turn(&loop, &err), 0);
    for (size_t i = 0; i < COUNT(probes); i++)
        assert_int_equal(probes[i].events, i == 0 || i > 3);
}

static void a_deadline_fires_once_even_on_a_busy_descriptor(void **state) {
    (void)state;
    AUTO_FDS Fds pair = socket_pair();
    CLEANUP(loop_free) Loop loop = {0};
    Probe probe;
    add_probe(&loop, &probe, pair.items[0], POLLOUT);
    probe.watch.deadline = clock_ms();
    Error err;
    assert_int_equal(loop_turn(&loop, &err), 0);
    assert_int_equal(loop_turn(&loop, &err), 0);
    assert_int_equal(probe.events, 2);
    assert_int_equal(probe.deadlines, 1);
    probe.watch.events = 0;
    probe.watch.deadline = clock_ms() + 2;
    assert_int_equal(loop_turn(&loop, &err), 0);
    assert_int_equal(probe.deadlines, 2);
}

static void folders_are_not_made_through_a_symlink(void **state) {
    (void)state;
    char top[] = "/tmp/stockade-unit-XXXXXX";
    AUTO_ARENA Arena arena = {0};
    AUTO_FREE char *real = realpath(mkdtemp(top), NULL);
    const char *link = arena_printf(&arena, "%s/link", real);
    assert_int_equal(symlink(".", link), 0);
    assert_int_equal(folder_make(arena_printf(&arena, "%s/new", link), 0700), -1);
    assert_int_equal(unlink(link), 0);
    assert_int_equal(rmdir(top), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reading_stops_past_the_limit),
        cmocka_unit_test(folders_are_not_made_through_a_symlink),
        cmocka_unit_test(packets_of_any_size_carry_descriptors),
        cmocka_unit_test(the_last_packet_of_a_peer_that_left_arrives),
        cmocka_unit_test(malformed_packets_are_refused),
        cmocka_unit_test(only_ready_watches_that_remain_are_called),
        cmocka_unit_test(a_deadline_fires_once_even_on_a_busy_descriptor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
