#include "jail/supervisor/ring.h"
#include "jail/supervisor/send_queue.h"
#include "jail/wire/protocol.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

// The error's code, or 0 if the bytes are a Kill.
static int unpack_kill(const char *bytes) {
    Error err;
    AUTO_ARENA Arena arena = {0};
    AUTO_BUFFER Buffer packed = {0};
    buffer_add_text(&packed, bytes);
    return protocol_unpack(&arena, &stockade__kill__descriptor, &packed, &err) ? 0 : err.code;
}

static void decoding_is_strict(void **state) {
    (void)state;
    assert_int_equal(unpack_kill("\x08\x01\x10\x0f"), 0);
    assert_int_equal(unpack_kill("\x08\x01\x18\x01"), ENOTSUP);
    assert_int_equal(unpack_kill("\x08\x01\x08\x02"), EBADMSG);
    assert_int_equal(unpack_kill("\x08\x80"), EBADMSG);
    assert_int_equal(unpack_kill("\x08\xff\xff\xff\xff\x7f"), EBADMSG);
}

static void a_ring_keeps_its_last_bytes_and_their_streams(void **state) {
    (void)state;
    enum { PIECE = 1001, PIECES = 3000 };
    Ring ring = {0};
    char piece[PIECE];
    for (int i = 0; i < PIECES; i++)
        ring_add(&ring, memset(piece, i % 256, PIECE), PIECE, i % 3 == 1);
    assert_int_equal(ring_start(&ring), PIECE * PIECES - PROTOCOL_RING);
    for (uint64_t offset = ring_start(&ring); offset < ring.end;) {
        RingPiece read = ring_read(&ring, offset, 1500);
        assert_in_range(read.length, 1, 1500);
        for (size_t i = 0; i < read.length; i++, offset++) {
            assert_int_equal(read.data[i], offset / PIECE % 256);
            assert_int_equal(read.is_stderr, offset / PIECE % 3 == 1);
        }
    }
    ring_free(&ring);
}

static void a_long_packet_from_the_jail_is_refused(void **state) {
    (void)state;
    enum { LONG = 40000 };
    int ends[2];
    AUTO_ARENA Arena arena = {0};
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    Stockade__Event event = STOCKADE__EVENT__INIT;
    event.notice = memset(arena_alloc(&arena, LONG + 1), 'x', LONG);
    assert_int_equal(control_send(ends[0], &event.base, NULL), 0);
    Fds fds;
    ProtobufCMessage *message = NULL;
    assert_int_equal(
        control_receive_from_jail(ends[1], &arena, event.base.descriptor, &message, &fds), -1);
    assert_int_equal(errno, EBADMSG);
    assert_int_equal(fds.count, 0);
    close(ends[0]);
    close(ends[1]);
}

static void a_queued_packet_that_cannot_be_sent_is_reported(void **state) {
    (void)state;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    SendQueue queue = {0};
    Stockade__Request request = STOCKADE__REQUEST__INIT;
    uint32_t sent = 0, tag = 0;
    while (!queue.first)
        assert_int_equal(send_queue_send(&queue, ends[0], &request.base, NULL, ++sent), 0);
    close(ends[1]);
    assert_int_equal(send_queue_flush(&queue, ends[0], &tag), -1);
    assert_int_equal(tag, sent);
    assert_int_equal(queue.bytes, 0);
    close(ends[0]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decoding_is_strict),
        cmocka_unit_test(a_ring_keeps_its_last_bytes_and_their_streams),
        cmocka_unit_test(a_long_packet_from_the_jail_is_refused),
        cmocka_unit_test(a_queued_packet_that_cannot_be_sent_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
