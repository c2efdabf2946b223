"""Finding a key that comes twice, at 13 bytes a key. It is known by 80 bits of its hash."""

from xxhash import xxh3_128_digest

from .rows import RowFile

_HASH_BYTES = 8
_PLACE_BYTES = 5
_FIRST_KEYS = 100_000
_KEY_IN_PATH = "/\0."  # Without their keys, the paths of neighbours are mostly the same.


class KeyPlaces:
    """Where each key was first met. Early ones are kept whole, which is quicker."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._buckets: dict[bytes, bytearray] = {}
        self._places = RowFile()
        self._latest: str | None = None
        self._number = b""

    def add(self, key: str, place: str) -> str | None:
        """If the key has been added before, the place that was given then."""
        if key in self._first:
            return self._first[key]
        if len(self._first) < _FIRST_KEYS:
            self._first[key] = place
            return None
        place = place.replace(f"/{key}.", _KEY_IN_PATH)
        digest = xxh3_128_digest(key.encode(errors="surrogatepass"))
        name, mark = digest[:2], digest[-_HASH_BYTES:]
        if (bucket := self._buckets.get(name)) is None:
            bucket = self._buckets[name] = bytearray()
        elif (start := bucket.find(mark)) >= 0:
            number = bucket[start + _HASH_BYTES : start + _HASH_BYTES + _PLACE_BYTES]
            first = self._places[int.from_bytes(number)].decode(errors="surrogatepass")
            return first.replace(_KEY_IN_PATH, f"/{key}.")
        if place != self._latest:
            self._latest, self._number = place, len(self._places).to_bytes(_PLACE_BYTES)
            self._places.append(place.encode(errors="surrogatepass"))
        bucket += mark + self._number
        return None
