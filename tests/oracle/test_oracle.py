"""Holds the text parser and printer to protoc. ORACLE_SEED and ORACLE_CASES widen the search."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from text_writer import Schema, Writer

HERE = Path(__file__).parent
SCHEMAS = {
    "oracle.Everything": HERE / "oracle.proto",
    "stockade.Config": HERE.parent.parent / "proto" / "stockade.proto",
}
SEED = int(os.environ.get("ORACLE_SEED", "1"))
CASES = int(os.environ.get("ORACLE_CASES", "100"))
# What protoc lets through and stockade refuses on purpose.
STRICTER = re.compile("cannot hold a NUL byte|Unicode ends at")


class Pair:
    """protoc and the driver, for one message type."""

    def __init__(self, message, folder):
        self.message = message
        self.folder = folder

    def protoc(self, option, data=b""):
        schema = SCHEMAS[self.message]
        command = [os.environ["PROTOC"], f"-I{schema.parent}", option, schema.name]
        return subprocess.run(command, input=data, capture_output=True, check=False)

    def encode(self, text):
        return self.protoc(f"--encode={self.message}", text)

    def driver(self, mode, *texts):
        names = [f"{index}.txtpb" for index in range(len(texts))]
        for name, text in zip(names, texts, strict=True):
            (self.folder / name).write_bytes(text)
        command = [os.environ["ORACLE_DRIVER"], self.message, mode, *names]
        return subprocess.run(command, cwd=self.folder, capture_output=True, check=False)

    def writer(self):
        output(self.protoc(f"--descriptor_set_out={self.folder / 'schema'}"))
        return Writer(Schema((self.folder / "schema").read_bytes()), SEED)

    def agree(self, text):
        """Asserts that both take the text to mean the same, and returns whether it is valid."""
        ours, theirs = self.driver("pack", text), self.encode(text)
        if ours.returncode == 0:
            assert (theirs.returncode, theirs.stdout) == (0, ours.stdout), (text, theirs.stderr)
            return True
        error = ours.stderr.decode()
        assert re.fullmatch(r"refused: 0.txtpb:\d+:\d+: .+\n.*\n +\^\n", error), (text, error)
        assert not re.search("[\0-\t\v-\x1f\x7f-\x9f]", error), (text, error)
        assert theirs.returncode == 1 or STRICTER.search(error), (text, error)
        return False


def output(process):
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(params=SCHEMAS)
def pair(request, tmp_path):
    return Pair(request.param, tmp_path)


@pytest.fixture
def everything(tmp_path):
    return Pair("oracle.Everything", tmp_path)


def test_valid_texts_mean_the_same_and_print_back(pair):
    writer = pair.writer()
    for _ in range(CASES // 5):
        text = writer.valid("." + pair.message)
        packed = output(pair.encode(text))
        assert output(pair.driver("pack", text)) == packed, text
        printed = output(pair.driver("print", text))
        assert all(line[:1].isalpha() for line in printed.decode().splitlines()), printed
        assert output(pair.driver("pack", printed)) == packed, printed
        assert output(pair.encode(printed)) == packed, printed


def test_mutated_texts_get_the_same_verdict(pair):
    writer = pair.writer()
    verdicts = {pair.agree(writer.mutated("." + pair.message)) for _ in range(CASES)}
    assert verdicts == {False, True}


def test_merging_texts_is_joining_their_encodings(pair):
    writer, decode = pair.writer(), f"--decode={pair.message}"
    for _ in range(CASES // 20):
        texts = [writer.valid("." + pair.message) for _ in range(3)]
        joined = b"".join(output(pair.encode(text)) for text in texts)
        merged = output(pair.driver("pack", *texts))
        assert output(pair.protoc(decode, merged)) == output(pair.protoc(decode, joined)), texts


@pytest.mark.parametrize(
    "text",
    [
        "",
        "one_int32: -0 one_int64: - # apart\n 1 many_bool: []",
        "many_float: [3.4028235e38, 3.4028234664e38, 3.40282356e38, 3.4028236e38, -nan, -0]",
        r"one_bytes: '\777\400\0\ud83d\U0000de00\U0000d83d\ude00\ud83d' '\ude00'",
        "preset_int32: -7 preset_bool: true preset_string: 'preset' preset_bytes: 'preset'",
        "many_colour: [VERDANT, inf, -0, -0x80000000]",
        "one_everything {" * 32 + "}" * 32,
    ],
)
def test_valid_corners(everything, text):
    assert everything.agree(text.encode())


@pytest.mark.parametrize(
    "text",
    [
        *(f"one_int32: {n}" for n in ["2147483648", "-2147483649", "1.0", "08", "0x", "+1", "1f"]),
        *(f"one_int64: {n}" for n in [2**63, -(2**63) - 1]),
        *(f"one_uint32: {n}" for n in [2**32, "-0"]),
        *(f"one_double: {n}" for n in ["0x1", "01", "1e", "1.2.3", "1ff", "infinit", "."]),
        *(f"one_bool: {n}" for n in ["2", "TRUE", "-0", "'true'"]),
        *(f"one_colour: {n}" for n in ["2", "-RED", "4294967297", "red"]),
        *(f"one_bytes: '{s}'" for s in ["\\", "\\8", "\\x", "\\X1", "\\u123", "\n", "\0"]),
        f"one_uint64: {2**64}",
        "one_int32: 1one_int64: 2",
        "one_int32: 0 one_int32: 0",
        "preset_string: 'preset' preset_string: 'preset'",
        "empty {} empty {}",
        "empty {>",
        "empty {};,",
        "choice_uint64: 1 choice_string: ''",
        "many_int32: [1,]",
        "many_int32 [1]",
        "one_int32: [1]",
        "3: 1",
        "# a NUL: \0",
    ],
)
def test_invalid_corners(everything, text):
    assert not everything.agree(text.encode())


def test_a_later_text_replaces_a_oneof(everything):
    texts = [b"choice_uint64: 99", b"choice_everything { one_int32: 1 }"]
    texts.append(b"choice_everything { one_bool: t }")
    printed = output(everything.driver("print", *texts))
    assert printed == b"choice_everything { one_int32: 1 one_bool: true }\n"


def test_printing_is_canonical(everything):
    text = b"packed_sint32: [-1] empty <> one_colour: VERDANT one_float: .10 one_double: 1e2"
    assert output(everything.driver("print", text)).decode().splitlines() == [
        "one_double: 100",
        "one_float: 0.1",
        "one_colour: GREEN",
        "empty {}",
        "packed_sint32: -1",
    ]


def test_depth_is_limited(everything):
    refusal = everything.driver("pack", b"many_everything{" * 60000)
    assert refusal.returncode == 1
    assert f":1:{33 * 16}: messages are nested more than 32 deep" in refusal.stderr.decode()
