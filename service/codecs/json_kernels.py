"""Kernels that read a JSON list of flat objects, all with the same keys in the same order.

They encode only cells with one obvious reading, and note where the others lie, for a real parser.
The text is a stranger's, so every read of it is checked against its end.
"""

import numpy as np

from pet.compiled import U, allocating_kernel, inlined, kernel

KEY = -1  # the owner of the features' names among the words; a category's owner is its feature
OWNER, CODE, START, SIZE = range(4)  # of a word; one with no size is an empty slot
IS_NUMERIC, TAKES_NULL, LOW, HIGH = range(4)  # a feature's rules
QUOTE, BACKSLASH, COMMA, COLON, MINUS, POINT, ZERO = b'"\\,:-.0'
OPEN, CLOSE, OPEN_LIST, CLOSE_LIST = b"{}[]"
_SPACES = sum(1 << byte for byte in b" \t\r\n")
_NULL = tuple(b"null")
_POWERS = 10.0 ** np.arange(16)  # 15 digits over one of these is rounded just once
_NUMBER, _MISSING, _OTHER = range(3)
_NOT_OURS = 0, 0, 0, False, False


@inlined
def _byte(text: np.ndarray, at: int) -> int:
    return np.int64(text[U(at)]) if at < len(text) else 0  # type: ignore[return-value]


@inlined
def _skip_spaces(text: np.ndarray, at: int) -> int:
    while _byte(text, at) <= 32 and (_SPACES >> _byte(text, at)) & 1:
        at += 1
    return at


@inlined
def _same(text: np.ndarray, at: int, other: np.ndarray, start: int, size: int) -> bool:
    if at + size > len(text):
        return False
    if size < 8:
        differs = 0
        for i in range(size):
            differs |= text[U(at + i)] ^ other[U(start + i)]
        return differs == 0
    for i in range(0, size - 8, 8):
        if _eight(text, at + i) != _eight(other, start + i):
            return False
    return _eight(text, at + size - 8) == _eight(other, start + size - 8)


@inlined
def _eight(text: np.ndarray, at: int) -> int:
    """Eight bytes as one number, which compiles to a single load."""
    bits = U(0)
    for i in range(8):
        bits |= U(text[U(at) + U(i)]) << U(8 * i)
    return bits


@inlined
def _string(text: np.ndarray, at: int) -> tuple[int, int, bool]:
    """The end of the string at `at` (0 if it has none), its hash, and whether it is plain ASCII."""
    hashed = 0
    is_plain = True
    at = at + 1
    while _byte(text, at) != QUOTE:
        byte = _byte(text, at)
        if U(byte - 32) >= U(96) or byte == BACKSLASH:
            if byte < 32:
                return 0, 0, False
            is_plain = False
            at = at + (byte == BACKSLASH)
        hashed = 33 * hashed + byte
        at = at + 1
    return at + 1, hashed, is_plain


@inlined
def _first_slot(words: np.ndarray, owner: int, hashed: int) -> int:
    return ((hashed + owner) * 0x2545F4914F6CDD1D >> 32) & (len(words) - 1)


@kernel
def place_words(words: np.ndarray, letters: np.ndarray, listed: np.ndarray) -> None:
    """Fill the hash table `words`, whose length is a power of two."""
    for word in listed:
        slot = _first_slot(words, word[OWNER], _string(letters, word[START])[1])
        while words[slot, SIZE]:
            slot = (slot + 1) & (len(words) - 1)
        for part in range(4):
            words[slot, part] = word[part]


@inlined
def _code(
    text: np.ndarray,
    at: int,
    end: int,
    hashed: int,
    owner: int,
    words: np.ndarray,
    letters: np.ndarray,
) -> int:
    """A known word's code, or -1."""
    slot = U(_first_slot(words, owner, hashed))
    while words[slot, SIZE]:
        size = words[slot, SIZE]
        is_alike = size == end - at and words[slot, OWNER] == owner
        if is_alike and _same(text, at, letters, words[slot, START], size):
            return words[slot, CODE]
        slot = (slot + U(1)) & U(len(words) - 1)
    return -1


@inlined
def _digits(text: np.ndarray, at: int, whole: int) -> tuple[int, int]:
    while U(_byte(text, at) - ZERO) < U(10):
        whole = 10 * whole + _byte(text, at) - ZERO
        at = at + 1
    return at, whole


@inlined
def _bare_value(text: np.ndarray, start: int) -> tuple[int, int, float]:
    """The end, kind and number of a value without quotes. The end is 0 for a list or an object."""
    first = start + (_byte(text, start) == MINUS)
    at, whole = _digits(text, first, 0)
    n_digits = at - first
    places = 0
    is_plain = n_digits == 1 or (n_digits > 1 and _byte(text, first) != ZERO)
    if _byte(text, at) == POINT:
        at, whole = _digits(text, at + 1, whole)
        places = at - first - n_digits - 1
        is_plain &= places > 0
    end = at
    while _byte(text, end) > 32 and _byte(text, end) != COMMA and _byte(text, end) != CLOSE:
        if _byte(text, end) in (OPEN, OPEN_LIST, CLOSE_LIST, QUOTE):
            return 0, _OTHER, 0.0
        end += 1
    if is_plain and end == at and n_digits + places < len(_POWERS) and (whole or first == start):
        number = whole / _POWERS[U(places)] if places else float(whole)
        return end, _NUMBER, number if first == start else -number
    is_null = end - start == 4
    for i in range(4):
        is_null &= _byte(text, start + i) == _NULL[i]
    return end if end > start else 0, _MISSING if is_null else _OTHER, 0.0


@inlined
def _read_keys(
    text: np.ndarray, at: int, words: np.ndarray, letters: np.ndarray, keys: np.ndarray
) -> int:
    """Count the first row's keys, or give 0. If `keys` has room, each gets its feature, and the
    start and size of the text from the value before it to its own."""
    n_keys = 0
    before = at
    mark = OPEN
    while _byte(text, at) == mark:
        at = _skip_spaces(text, at + 1)
        end, hashed, _ = _string(text, at)
        colon = _skip_spaces(text, end)
        if _byte(text, at) != QUOTE or not end or _byte(text, colon) != COLON:
            return 0
        value = _skip_spaces(text, colon + 1)
        if n_keys < len(keys):
            keys[n_keys, CODE] = _code(text, at, end, hashed, KEY, words, letters)
            keys[n_keys, START] = before
            keys[n_keys, SIZE] = value - before
        is_text = _byte(text, value) == QUOTE
        before = _string(text, value)[0] if is_text else _bare_value(text, value)[0]
        if not before:
            return 0
        n_keys = n_keys + 1
        at = _skip_spaces(text, before)
        mark = COMMA
    return n_keys


@allocating_kernel
def read_rows(
    text: np.ndarray,
    at: int,
    words: np.ndarray,
    letters: np.ndarray,
    rules: np.ndarray,
    matrix: np.ndarray,
    starts: np.ndarray,
) -> tuple[int, int, int, bool, bool]:
    """Read the rows from the `{` at `at` into `matrix`, (features, as many rows as could be there).

    `starts` has room for every value that could be there, and gets the place of each, row by row.
    The first row's is negated for a key whose values need a parser. Returns the place of the
    closing bracket (0 if the list is not of our kind), the numbers of rows and of keys, whether
    any key needs a parser, and whether any feature is null.
    """
    keys = np.empty((len(rules), 4), np.int64)
    seen = np.zeros(len(rules), np.bool_)
    n_keys = _read_keys(text, at, words, letters, keys)
    if n_keys > len(keys):
        keys = np.empty((n_keys, 4), np.int64)
        _read_keys(text, at, words, letters, keys)
    n_found = 0
    is_any_left = False
    has_gaps = False
    for key in range(n_keys):
        feature = keys[key, CODE]
        if feature >= 0 and not seen[feature]:
            seen[feature] = True
            n_found = n_found + 1
    if not n_keys or n_found < len(rules):
        return _NOT_OURS
    for row in range(min(len(starts) // n_keys, matrix.shape[1])):
        for key in range(n_keys):
            feature = keys[U(key), CODE]
            size = keys[U(key), SIZE]
            if not _same(text, at, text, keys[U(key), START], size):
                return _NOT_OURS
            start = at + size
            starts[U(row * n_keys + key)] = start
            if _byte(text, start) == QUOTE:
                at, hashed, is_read = _string(text, start)
                if feature >= 0 and at:
                    code = _code(text, start, at, hashed, feature, words, letters)
                    matrix[U(feature), U(row)] = code
                    is_read = code >= 0
            else:
                at, kind, number = _bare_value(text, start)
                is_read = kind != _OTHER
                if feature >= 0:
                    own = U(feature)
                    if kind == _MISSING:
                        number = np.nan
                        is_read = rules[own, TAKES_NULL] != 0
                        has_gaps = True
                    else:
                        is_read &= rules[own, IS_NUMERIC] != 0
                        is_read &= rules[own, LOW] <= number <= rules[own, HIGH]
                        # What float32 holds exactly may have been rounded to it.
                        eighths = 8 * number
                        is_read &= np.float32(number) != number or eighths == np.floor(eighths)
                    matrix[own, U(row)] = number
            if not at:
                return _NOT_OURS
            if not is_read:
                starts[U(key)] = -abs(starts[U(key)])
                is_any_left = True
        at = _skip_spaces(text, at)
        if _byte(text, at) != CLOSE:
            break
        at = _skip_spaces(text, at + 1)
        if _byte(text, at) == CLOSE_LIST:
            return at, row + 1, n_keys, is_any_left, has_gaps
        if _byte(text, at) != COMMA:
            break
        at = _skip_spaces(text, at + 1)
    return _NOT_OURS


@allocating_kernel
def list_of(text: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The text of a list of the values that `read_rows` found at these places."""
    ends = np.empty(len(starts), np.int64)
    for i, start in enumerate(starts):
        at: int = np.int64(start)  # type: ignore[assignment]
        ends[i] = _string(text, at)[0] if _byte(text, at) == QUOTE else _bare_value(text, at)[0]
    listed = np.empty((ends - starts).sum() + len(starts) + 1, np.uint8)
    size = 0
    for i, start in enumerate(starts):
        listed[size] = COMMA if i else OPEN_LIST
        for at in range(start, ends[i]):
            size += 1
            listed[U(size)] = text[U(at)]
        size += 1
    listed[size] = CLOSE_LIST
    return listed
