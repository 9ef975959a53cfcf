"""Writes random protobuf text for a schema, in every spelling that the format has."""

import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass

# FieldDescriptorProto.Type
DOUBLE, FLOAT, BOOL, STRING, MESSAGE, BYTES, ENUM = 1, 2, 8, 9, 11, 12, 14
INTEGER_RANGES = {
    **dict.fromkeys((5, 15, 17), (-(2**31), 2**31 - 1)),
    **dict.fromkeys((3, 16, 18), (-(2**63), 2**63 - 1)),
    **dict.fromkeys((7, 13), (0, 2**32 - 1)),
    **dict.fromkeys((4, 6), (0, 2**64 - 1)),
}
BLANKS = [" "] * 8 + ["\n", "\r\n", "\t", "\v", "\f", "  ", "# a { 'comment' é\n", "#\n"]
FLOATS = "0 0. .0 0f 1F 1.f .5e1 1e+2 1E-2f 0e0 1e999 1e-999 5e-324 1e-45 16777217 3.4028234e38"
FLOATS += " 1e39 18446744073709551616 9007199254740993 inf INF Infinity nan NaN"
CHARACTERS = [*"abfxXuU0189 /#{}<>[]:,;\t\r\x01\x1b\x7féß日😀\u202e\x85"]
CHARACTERS += ["\\" + letter for letter in "abfnrtv?\\'\""]
JUNK = [*"{}<>[]:;,-.\"'\\#=/+0189xef_ \n\0\x1bé", "0x", "1e", "//", "true", "\\u", "\\x", "[]"]


@dataclass
class Field:
    name: str
    kind: int
    repeated: bool
    type_name: str
    oneof: int | None


def read_varint(data: Iterator[int], first: int) -> int:
    return first if first < 0x80 else first - 0x80 + (read_varint(data, next(data)) << 7)


class Record:
    """A packed message that holds only varints and strings, as a descriptor does."""

    def __init__(self, packed: bytes) -> None:
        self.numbers: dict[int, int] = {}
        self.strings: list[tuple[int, bytes]] = []
        data = iter(packed)
        for first in data:
            tag, value = read_varint(data, first), read_varint(data, next(data))
            if tag & 7 == 2:
                self.strings.append((tag >> 3, bytes(next(data) for _ in range(value))))
            else:
                self.numbers[tag >> 3] = value

    def text(self, number: int) -> str:
        return dict(self.strings).get(number, b"").decode()

    def children(self, number: int) -> list["Record"]:
        return [Record(value) for key, value in self.strings if key == number]


class Schema:
    """The messages and enums of a FileDescriptorSet, by full name."""

    def __init__(self, descriptor_set: bytes) -> None:
        self.messages: dict[str, list[Field]] = {}
        self.enums: dict[str, list[tuple[str, int]]] = {}
        for file in Record(descriptor_set).children(1):
            self.add("." + file.text(2), file.children(4), file.children(5))

    def add(self, scope: str, messages: list[Record], enums: list[Record]) -> None:
        for enum in enums:
            self.enums[f"{scope}.{enum.text(1)}"] = [
                (value.text(1), (value.numbers[2] + 2**63) % 2**64 - 2**63)
                for value in enum.children(2)
            ]
        for message in messages:
            name = f"{scope}.{message.text(1)}"
            self.messages[name] = [
                Field(f.text(1), f.numbers[5], f.numbers[4] == 3, f.text(6), f.numbers.get(9))
                for f in message.children(2)
            ]
            self.add(name, message.children(3), message.children(4))


class Writer:
    def __init__(self, schema: Schema, seed: int) -> None:
        self.schema = schema
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def integer(self, value: int) -> list[str]:
        form = self.pick(["{}", "{}", "0x{:x}", "0X00{:X}", "0{:o}"])
        return ["-"] * (value < 0) + [form.format(abs(value))]

    def real(self) -> list[str]:
        (double,) = struct.unpack("d", self.random.randbytes(8))
        (single,) = struct.unpack("f", self.random.randbytes(4))
        usual = f"{self.random.uniform(0, 1000):.{self.random.randrange(20)}f}"
        forms = [repr(abs(double)), repr(abs(single)), usual, self.pick(FLOATS.split())]
        return [*self.pick([[], ["-"]]), self.pick(forms)]

    def escape(self, lowest: int) -> str:
        between = self.random.randint
        byte = self.pick([lowest, between(lowest, 255)])
        return self.pick(
            [
                f"\\{byte:03o}",
                f"\\{byte:o}z",
                f"\\x{byte:02X}",
                f"\\x{byte:x}z",
                f"\\u{between(1, self.pick([0xFF, 0xFFF, 0xFFFF])):04x}",
                f"\\U{between(1, 0x10FFFF):08X}",
                f"\\u{between(0xD800, 0xDBFF):04x}\\u{between(0xDB00, 0xDFFF):04x}",
            ]
        )

    def string(self, lowest: int) -> str:
        quote, other = self.pick(["'\"", "\"'"])
        pieces = [
            self.pick([self.pick([*CHARACTERS, other]), self.escape(lowest)])
            for _ in range(self.random.randrange(6))
        ]
        return quote + "".join(pieces) + quote

    def value(self, field: Field, depth: int) -> list[str]:
        if field.kind == MESSAGE:
            opening, closing = self.pick(["{}", "<>"])
            return [opening, *self.fields(field.type_name, depth + 1), closing]
        if field.kind in (STRING, BYTES):
            return [self.string(int(field.kind == STRING)) for _ in range(self.pick([1, 1, 2, 3]))]
        if field.kind in (DOUBLE, FLOAT):
            return self.real()
        if field.kind == BOOL:
            return [self.pick(["true", "True", "t", "1", "0x1", "false", "False", "f", "0", "00"])]
        if field.kind == ENUM:
            name, number = self.pick(self.schema.enums[field.type_name])
            return self.pick([[name], self.integer(number)])
        low, high = INTEGER_RANGES[field.kind]
        return self.integer(self.pick([low, high, 0, 9, self.random.randint(low, high)]))

    def field(self, field: Field, depth: int) -> list[str]:
        tokens = [field.name, *(self.pick([[], [":"]]) if field.kind == MESSAGE else [":"])]
        if field.repeated and self.pick([False, True]):
            items = [[",", *self.value(field, depth)] for _ in range(self.random.randrange(4))]
            tokens += ["[", *[token for item in items for token in item][1:], "]"]
        else:
            tokens += self.value(field, depth)
        return tokens + self.pick([[], [], [","], [";"]])

    def fields(self, message: str, depth: int, count: int | None = None) -> list[str]:
        fields = self.schema.messages[message]
        tokens: list[str] = []
        used: set[str | int] = set()
        for _ in range(count or self.random.randrange(8 if fields and depth < 4 else 1)):
            field = self.pick(fields)
            key = field.name if field.oneof is None else field.oneof
            if field.repeated or key not in used:
                used.add(key)
                tokens += self.field(field, depth)
        return tokens

    def join(self, tokens: list[str]) -> str:
        text = ""
        for token in tokens:
            apart = text[-1:] in "{}<>[]:;,-'\"" or token in "{}<>[]:;,"
            text += ("" if apart and self.pick([False, True]) else self.pick(BLANKS)) + token
        return text

    def valid(self, message: str) -> bytes:
        return self.join(self.fields(message, 0, 40)).encode()

    def mutated(self, message: str) -> bytes:
        """A short text with one slip, which most often makes it invalid."""
        tokens = self.fields(message, 0, 2)
        at = self.random.randrange(len(tokens))
        token = tokens[at]
        cut = self.random.randrange(len(token))
        stranger = self.pick(self.fields(message, 0, 3))
        tokens[at : at + 1] = self.pick(
            [
                [],
                [token, token],
                [stranger],
                [token, self.pick(JUNK)],
                [token[:cut] + token[cut + 1 :]],
                [token[:cut] + self.pick(JUNK) + token[cut:]],
                [token + self.pick(JUNK)],
            ]
        )
        text = self.join(tokens).encode()
        return self.pick([text] * 7 + [text[: self.random.randrange(len(text) + 1)]])
