"""Reads the symbols that a 64-bit little-endian object file leaves to the linker."""

import struct


def _name(data: bytes, start: int) -> str:
    return data[start : data.index(0, start)].decode()


def _elf(data: bytes) -> set[str]:
    (start,), (size, count) = struct.unpack_from("<Q", data, 0x28), struct.unpack_from("<HH", data, 0x3A)
    sections = [struct.unpack_from("<4xI16xQQI", data, start + size * k) for k in range(count)]
    _, offset, length, names = next(section for section in sections if section[0] == 2)  # SHT_SYMTAB
    symbols = struct.iter_unpack("<I2xH16x", data[offset : offset + length])
    return {_name(data, sections[names][1] + name) for name, section in symbols if name and not section}


def _mach_o(data: bytes) -> set[str]:
    place = 32
    while (command := struct.unpack_from("<II", data, place))[0] != 2:  # LC_SYMTAB
        place += command[1]
    offset, count, names = struct.unpack_from("<III", data, place + 8)
    symbols = struct.iter_unpack("<IB11x", data[offset : offset + 16 * count])
    return {_name(data, names + name).removeprefix("_") for name, kind in symbols if not kind & 0x0E}


def _coff(data: bytes) -> set[str]:
    place, count = struct.unpack_from("<II", data, 8)
    names, found = place + 18 * count, set()
    while place < names:
        short, section, storage, extra = struct.unpack_from("<8s4xh2xBB", data, place)
        if section == 0 and storage == 2:  # IMAGE_SYM_CLASS_EXTERNAL
            found.add(_name(short + b"\0", 0) if short[0] else _name(data, names + int.from_bytes(short[4:], "little")))
        place += 18 * (1 + extra)
    return found


def undefined_symbols(data: bytes) -> set[str]:
    return {b"\x7fELF": _elf, b"\xcf\xfa\xed\xfe": _mach_o}.get(data[:4], _coff)(data)
