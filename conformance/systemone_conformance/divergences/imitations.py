"""What the pinned server does where it means to do as Python does. Used only to recognise its divergences."""

import io
import json
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import SupportsIndex

from systemone_reference.model import Inputs
from systemone_reference.template import environment, tojson
from systemone_reference.values import Json

from .variations import deep


def grisu_digits(number: float) -> tuple[int, int]:
    """This is Loitsch's Grisu2 for a positive double: (digits, power of ten).

    It works in 64 bits and stays one unit inside the rounding interval, so it sometimes misses the
    shortest spelling.
    """
    exact = Fraction(number)
    below, ulp = Fraction(math.nextafter(number, 0)), Fraction(math.ulp(number))
    upper, lower = exact + ulp / 2, (exact + below) / 2
    exponent = upper.numerator.bit_length() - upper.denominator.bit_length() - 63

    # The power of ten, from a table in steps of 8, that brings the binary exponent to -60 or just above.
    wanted = int((-61 - exponent) * 78913 / 2**18) + (-61 - exponent > 0)
    power = -300 + (300 + wanted + 7) // 8 * 8
    shift = math.floor(power * math.log2(10)) - 63
    factor = round(Fraction(10) ** power / Fraction(2) ** shift)
    low, middle, high = (
        (int(value / Fraction(2) ** exponent) * factor + 2**63) >> 64 for value in (lower, exact, upper)
    )
    low, high, one = low + 1, high - 1, 2 ** -(exponent + shift + 64)

    place = len(str(high // one))
    while True:
        place -= 1
        step = one * Fraction(10) ** place
        digits = int(high / step)
        if digits * step >= low:
            break
    while (digits - 1) * step >= low and abs((digits - 1) * step - middle) < abs(digits * step - middle):
        digits -= 1
    return digits, place - power


def library_float(number: float) -> str:
    """This writes a float as the server's JSON library does.

    >>> library_float(77.132714), library_float(1e15), library_float(1e23), library_float(-0.5)
    ('77.13271400000001', '1e+15', '9.999999999999999e+22', '-0.5')
    """
    if number == 0:
        return repr(number)
    digits, power = grisu_digits(abs(number))
    return _lay_out(Decimal(f"{'-' * (number < 0)}{digits}e{power}"), plain_digits=15)


def printf_float(number: float) -> str:
    """This takes the first precision at which printf's rounding reads back the same.

    >>> printf_float(5.960464477539063e-08)
    '5.9604644775390625e-08'
    """
    spellings = (f"{number:.{precision}e}" for precision in range(17))
    return _lay_out(Decimal(next(text for text in spellings if float(text) == number)), plain_digits=16)


def _lay_out(number: Decimal, plain_digits: int) -> str:
    if -5 < number.adjusted() < plain_digits:
        text = f"{number:f}"
        return text if "." in text else text + ".0"
    return f"{number.scaleb(-number.adjusted()):f}e{number.adjusted():+03}"


class ByteString(str):
    """This string's length, slices, case and whitespace are those of its UTF-8 bytes."""

    def __len__(self) -> int:
        return len(self.encode(errors="surrogatepass"))

    def __getitem__(self, key: SupportsIndex | slice) -> str:
        return self.encode()[key].decode(errors="replace") if isinstance(key, slice) else super().__getitem__(key)

    def __str__(self) -> str:
        return self

    def upper(self) -> str:
        return self.encode().upper().decode()

    def strip(self, chars: str | None = None) -> str:
        return super().strip(chars or " \t\n\r\v\f")


def as_jinja_prints(value: Json) -> Json:
    """This is what {{ value }} gives."""
    if isinstance(value, float):
        text = f"{value:f}".rstrip("0")
        return text + "0" if text.endswith(".") else text
    if isinstance(value, list):
        return "".join(str(as_jinja_prints(item)) for item in value)
    return "" if value is None or isinstance(value, dict) else value


@lru_cache
def template_with(source: str, quirk: str) -> Callable[[Inputs], str]:
    """This renders the template on a Jinja that has one quirk: "print", "bytes" or "del"."""

    def raw_del(value: Json, **style: Json) -> str:
        return tojson(value, **style).replace(json.dumps("\x7f")[1:-1], "\x7f")

    jinja = environment(limited=True)
    if quirk == "print":
        jinja.finalize = as_jinja_prints
    if quirk == "del":
        jinja.filters["tojson"] = raw_del
    as_bytes = deep(lambda value: ByteString(value) if isinstance(value, str) else value)
    template = jinja.from_string(source)
    return lambda inputs: template.render(as_bytes(inputs) if quirk == "bytes" else inputs)


def as_stored(picture: bytes, padded: bool = False) -> bytes:
    """These are the pixels without the camera's notes, and if `padded`, in the middle of a black square."""
    from PIL import Image  # slow to import, and most runs see no picture

    image, file = Image.open(io.BytesIO(picture)), io.BytesIO()
    width, height = (max(image.size),) * 2 if padded else image.size
    canvas = Image.new("RGB", (width, height))
    canvas.paste(image, ((width - image.width) // 2, (height - image.height) // 2))
    canvas.save(file, "PNG")
    return file.getvalue()
