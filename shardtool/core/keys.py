"""Finding a key that comes twice, at 13 bytes a key."""

from xxhash import xxh3_128_digest

from .rows import RowFile

_HASH_BYTES = 8
_PLACE_BYTES = 5


class KeyPlaces:
    """Where each key was first met. A key is known by 80 bits of its hash."""

    def __init__(self) -> None:
        self._buckets: dict[bytes, bytearray] = {}
        self._places = RowFile()
        self._latest: str | None = None
        self._number = b""

    def add(self, key: str, place: str) -> str | None:
        """If the key has been added before, the place that was given then."""
        digest = xxh3_128_digest(key.encode(errors="surrogatepass"))
        name, mark = digest[:2], digest[-_HASH_BYTES:]
        if (bucket := self._buckets.get(name)) is None:
            bucket = self._buckets[name] = bytearray()
        elif (start := bucket.find(mark)) >= 0:
            number = bucket[start + _HASH_BYTES : start + _HASH_BYTES + _PLACE_BYTES]
            return self._places[int.from_bytes(number)].decode(errors="surrogatepass")
        if place != self._latest:
            self._latest, self._number = place, len(self._places).to_bytes(_PLACE_BYTES)
            self._places.append(place.encode(errors="surrogatepass"))
        bucket += mark + self._number
        return None
