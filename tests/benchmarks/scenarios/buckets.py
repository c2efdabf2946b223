"""Packing from an S3 server on loopback, with 20 ms added to each request."""

import io
import os
import tarfile

from ..harness import Race, call, shardtool


def races(bench):
    from tests import servers

    with servers.rclone("s3", bench.folder) as port:
        os.environ.update(servers.s3_environment(servers.Proxy(port, delay=0.02).port))
        url = f"s3://{bench.corpus('thousand').name}"
        ours, peer = shardtool("pack", url, "-o", bench.out), call(fetch_in_turn, url, bench.out)
        yield Race("`pack` from a bucket, 1,000 clips", ours, "one file at a time", peer, 10)


def fetch_in_turn(url, out):
    """One request a file, on one connection."""
    import s3fs

    bucket = s3fs.S3FileSystem(max_concurrency=1)
    with tarfile.open(out, "w") as archive:
        for name in bucket.find(url):
            data = bucket.cat_file(name)
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
