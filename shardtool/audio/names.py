"""Which file names mean audio."""

VIDEO_EXTENSIONS = ("mp4", "3gp", "3gpp", "3g2")
"""Phones and recorders save audio under these too."""

AUDIO_EXTENSIONS = (
    *("wav", "flac", "aiff", "aif", "aifc", "sph", "nist", "w64", "rf64", "caf", "au", "snd"),
    *("wave", "wavex", "sox", "voc", "avr", "paf", "pvf", "ircam", "sf", "svx", "8svx", "sds"),
    *("wve", "xi", "mpc2k", "wv", "ape", "shn", "tta"),
    *("opus", "ogg", "oga", "mp3", "mp2", "m4a", "aac", "wma", "webm", "mka", "amr", "ac3"),
    *("m4b", "3ga", "awb", "weba", "spx", *VIDEO_EXTENSIONS),
)
"""Lossless before lossy. Where a sample has several, the earliest here is its audio."""
