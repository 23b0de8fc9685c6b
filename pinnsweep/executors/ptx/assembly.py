"""Writes PTX. Arithmetic on a `Register` emits an instruction, and Python's own loops unroll."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

LANES = 32
_BYTES = 4  # of every number in memory


class Code(NamedTuple):
    text: str
    threads: int  # in a block
    shared_bytes: int


@dataclass(frozen=True, eq=False)
class Register:
    """Its operators treat it as a whole number that is not negative."""

    code: Assembler
    name: str

    def __add__(self, other: Whole) -> Register:
        return self.code.value("add.s32", self, other)

    def __sub__(self, other: Whole) -> Register:
        return self.code.value("sub.s32", self, other)

    def __mul__(self, other: Whole) -> Register:
        return self.code.value("mul.lo.s32", self, other)

    def __floordiv__(self, other: Whole) -> Register:
        return self.code.value("div.u32", self, other)

    def __mod__(self, other: Whole) -> Register:
        return self.code.value("rem.u32", self, other)

    def __and__(self, other: Whole) -> Register:
        return self.code.value("and.b32", self, other)

    def __xor__(self, other: Whole) -> Register:
        return self.code.value("xor.b32", self, other)

    def __lt__(self, other: Whole) -> Register:
        return self.code.value("setp.lt.s32", self, other, kind="p")

    def __gt__(self, other: Whole) -> Register:
        return self.code.value("setp.gt.s32", self, other, kind="p")

    __radd__, __rmul__, __rxor__ = __add__, __mul__, __xor__


Whole = Register | int
Number = Register | float


@dataclass(frozen=True)
class Pointer:
    """To 32-bit numbers, in `global` or `shared` memory."""

    space: str
    base: Register
    offset: int = 0

    def __add__(self, numbers: Whole) -> Pointer:
        return replace(self, offset=self.offset + numbers) if isinstance(numbers, int) else self.row(numbers, 1)

    def row(self, index: Register, length: Whole) -> Pointer:
        operation, kind = ("mad.wide.s32", "a") if self.space == "global" else ("mad.lo.s32", "r")
        return replace(self, base=self.base.code.value(operation, index, length * _BYTES, self.base, kind=kind))

    def number(self) -> Register:
        return self.load(1)[0]

    def load(self, count: int) -> list[Register]:
        values = [self.base.code.register() for _ in range(count)]
        self.base.code.emit(f"ld.{self.space}{_vector(count)}.b32", values, self)
        return values

    def store(self, values: Sequence[Number], where: Register | None = None) -> None:
        code = self.base.code
        code.emit(f"st.{self.space}{_vector(len(values))}.b32", self, list(map(code.held, values)), where=where)

    def add(self, values: Sequence[Register], where: Register) -> None:
        """Add to four numbers in global memory, without waiting for them."""
        code = self.base.code
        if code.capability >= 90:
            code.emit("red.global.add.v4.f32", self, values, where=where)
        else:
            for index, value in enumerate(values):
                code.emit("red.global.add.f32", self + index, value, where=where)

    def fetch(self, source: Pointer, where: Register | None = None) -> None:
        """Start to copy four numbers from global memory. They are here after `Assembler.await_fetches`."""
        self.base.code.emit("cp.async.cg.shared.global", self, source, 4 * _BYTES, where=where)


class Assembler:
    def __init__(self, capability: int, pointers: Sequence[str], sizes: Sequence[str]) -> None:
        """The kernel takes the pointers, and then the sizes."""
        self.capability, self._lines, self._count = capability, list[str](), 0
        self._parameters = [*(f".param .u64 {name}" for name in pointers), *(f".param .u32 {name}" for name in sizes)]
        self.pointers = {
            name: Pointer("global", self.value("ld.param.u64", f"[{name}]", kind="a")) for name in pointers
        }
        self.sizes = {name: self.value("ld.param.u32", f"[{name}]") for name in sizes}
        self.thread, self.block = self.value("mov.u32", "%tid.x"), self.value("mov.u32", "%ctaid.x")
        self._shared, self._shared_numbers = Pointer("shared", self.value("mov.u32", "workspace")), 0

    def register(self, kind: str = "r") -> Register:
        """`r` holds 32 bits, `a` an address, and `p` a truth value."""
        self._count += 1
        return Register(self, f"%{kind}{self._count}")

    def emit(self, operation: str, *operands: Any, where: Register | None = None) -> None:
        guard = f"@{where.name} " if where else ""
        self._lines.append(f"{guard}{operation} {', '.join(map(_spelt, operands))};")

    def value(self, operation: str, *operands: Any, kind: str = "r") -> Register:
        self.emit(operation, result := self.register(kind), *operands)
        return result

    def variable(self, start: Number | int) -> Register:
        return self.value("mov.b32", start)

    def held(self, number: Number | int) -> Register:
        return number if isinstance(number, Register) else self.variable(number)

    def shared(self, numbers: int) -> Pointer:
        """Set aside some of the block's shared memory."""
        self._shared_numbers += numbers
        return self._shared + (self._shared_numbers - numbers)

    @contextlib.contextmanager
    def when(self, condition: Register) -> Iterator[None]:
        """All threads of the block must agree on the condition."""
        end = self._label()
        self.emit("bra.uni", end, where=self.value("not.pred", condition, kind="p"))
        yield
        self._lines.append(f"{end}:")

    def range(self, start: Whole, stop: Whole, unrolled: bool = False) -> Iterator[Any]:
        """A loop in the kernel: the body of a `for` over it is written once."""
        if isinstance(start, int) and isinstance(stop, int) and (unrolled or stop - start < 2):
            yield from range(start, stop)
            return
        index, top = self.variable(start), self._label()
        self._lines += [f"{top}:", '.pragma "nounroll";']
        with self.when(index < stop):
            yield index
            self.emit("add.s32", index, index, 1)
            self.emit("bra.uni", top)

    def await_fetches(self) -> None:
        """This thread's own."""
        self.emit("cp.async.wait_all")

    def sync_warp(self) -> None:
        self.emit("bar.warp.sync", -1)

    def sync_block(self) -> None:
        self.emit("bar.sync", 0)

    def finished(self, threads: int) -> Code:
        # The driver compiles PTX for any later card, too.
        target = max(each for each in (75, 80, 90) if each <= self.capability)
        kinds = {"r": "b32", "a": "b64", "p": "pred"}
        lines = [
            f".version 8.1\n.target sm_{target}\n.address_size 64",
            ".extern .shared .align 16 .b8 workspace[];",
            f".visible .entry kernel({', '.join(self._parameters)})\n.maxntid {threads}, 1, 1\n.minnctapersm 1\n{{",
            *(f".reg .{kind} %{letter}<{self._count + 1}>;" for letter, kind in kinds.items()),
            *self._lines,
            "ret;\n}\n",
        ]
        return Code("\n".join(lines), threads, self._shared_numbers * _BYTES)

    def _label(self) -> str:
        self._count += 1
        return f"L{self._count}"


def _vector(count: int) -> str:
    return f".v{count}" if count > 1 else ""


def _spelt(operand: Any) -> str:
    if isinstance(operand, Register):
        return operand.name
    if isinstance(operand, Pointer):
        return f"[{operand.base.name}+{operand.offset * _BYTES}]"
    if isinstance(operand, float):
        with np.errstate(over="ignore"):
            return f"0f{np.float32(operand).view(np.uint32):08X}"
    if isinstance(operand, (list, tuple)):
        return f"{{{', '.join(map(_spelt, operand))}}}" if len(operand) > 1 else _spelt(operand[0])
    return str(operand)
