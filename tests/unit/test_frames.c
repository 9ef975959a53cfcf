// The client's reader of a file tool's frames, which come from inside the jail.
#include "jail/base/fd.h"
#include "jail/client/frames.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <unistd.h>

#undef fail // cmocka has its own
#include <cmocka.h>

static void open_channel(int ends[2]) {
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
}

static void frames_may_arrive_a_byte_at_a_time(void **state) {
    (void)state;
    int ends[2];
    Error err;
    FrameReader reader = {0};
    open_channel(ends);
    for (int kind = FRAME_DATA; kind >= FRAME_MESSAGE; kind--) {
        AUTO_BUFFER Buffer frame = {0};
        frame_add(&frame, (FrameKind)kind, "abc", 3);
        for (size_t i = 0; i < frame.length; i++) {
            assert_int_equal(frame_read(&reader, ends[0], &err), 0);
            assert_int_equal(write(ends[1], frame.data + i, 1), 1);
        }
        assert_int_equal(frame_read(&reader, ends[0], &err), kind);
        assert_string_equal(buffer_text(&reader.payload), "abc");
    }
    fd_close(&ends[1]);
    assert_int_equal(frame_read(&reader, ends[0], &err), -1);
    assert_int_equal(err.code, ENOMSG);
    fd_close(&ends[0]);
    buffer_free(&reader.payload);
}

static void a_bad_header_is_refused_before_memory_is_taken(void **state) {
    (void)state;
    const uint32_t headers[][2] = {{FRAME_DATA, CHANNEL_CHUNK + 1},
                                   {FRAME_MESSAGE, (64 << 20) + 1},
                                   {FRAME_MESSAGE, UINT32_MAX},
                                   {FRAME_END, 0},
                                   {0, 0},
                                   {4, 1}};
    for (size_t i = 0; i < COUNT(headers); i++) {
        int ends[2];
        Error err;
        FrameReader reader = {0};
        open_channel(ends);
        assert_int_equal(write(ends[1], headers[i], sizeof headers[i]), sizeof headers[i]);
        assert_int_equal(frame_read(&reader, ends[0], &err), -1);
        assert_int_equal(err.code, EPROTO);
        assert_true(reader.payload.capacity < CHANNEL_CHUNK);
        fd_close(&ends[0]);
        fd_close(&ends[1]);
        buffer_free(&reader.payload);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_may_arrive_a_byte_at_a_time),
        cmocka_unit_test(a_bad_header_is_refused_before_memory_is_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
